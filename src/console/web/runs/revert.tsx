import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Output } from "../../protocol.ts";
import { call, useAction, useQuery } from "../api.ts";
import { Diff, Source } from "../content/lines.tsx";
import { counted, visible } from "../format.ts";
import { Dialog, Loaded, Notice, Problem } from "../parts/basics.tsx";

function Conflicts({ paths }: { paths: string[] }): VNode | null {
  if (paths.length === 0) return null;
  return (
    <>
      <Notice tone="warn">
        {counted(paths.length, "file")} left alone: changed since by someone else, or no longer in reach.
      </Notice>
      <Source text={paths.join("\n")} />
    </>
  );
}

function Preview({ reverted, conflicts }: Output<"previewRevert">): VNode {
  const withoutDiff = reverted.flatMap(({ path, diff }) => (diff === undefined ? path : []));
  return (
    <>
      <p>
        {reverted.length > 0
          ? "These files go back to how the run found them. Each becomes a new version, so no history is lost."
          : conflicts.length > 0
            ? "Nothing can be reverted."
            : "Nothing to revert: every file is already as this run found it."}
      </p>
      <Conflicts paths={conflicts} />
      {reverted.map(({ path, diff }) => diff && <Diff key={path} diff={diff} />)}
      {withoutDiff.length > 0 && <p>{counted(withoutDiff.length, "file")} without a preview:</p>}
      {withoutDiff.length > 0 && <Source text={withoutDiff.join("\n")} />}
    </>
  );
}

export function RevertDialog({ runId, onClose }: { runId: string; onClose(): void }): VNode {
  const [outcome, setOutcome] = useState<Output<"revert">>();
  const preview = useQuery("previewRevert", outcome ? undefined : { runId });
  const { reverted = [], changes = 0 } = preview.data ?? {};
  const action = useAction();
  const revert = (): Promise<void> => action.run(async () => setOutcome(await call("revert", { runId, changes })));
  return (
    <Dialog title={`Revert ${visible(runId)}`} onClose={onClose}>
      <div class="dialog-body">
        {outcome ? (
          <>
            <Notice tone="good">Reverted {counted(outcome.reverted.length, "file")}.</Notice>
            <Conflicts paths={outcome.conflicts} />
          </>
        ) : (
          <Loaded query={preview}>{(data) => <Preview {...data} />}</Loaded>
        )}
      </div>
      <Problem error={action.error} />
      <footer>
        <button type="button" onClick={onClose}>
          {outcome ? "Done" : "Cancel"}
        </button>
        {reverted.length > 0 && (
          <button type="button" class="danger" disabled={action.busy} onClick={revert}>
            Revert {counted(reverted.length, "file")}
          </button>
        )}
      </footer>
    </Dialog>
  );
}
