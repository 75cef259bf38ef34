import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Revision } from "../../protocol.ts";
import { call, useQuery } from "../api.ts";
import { Diff } from "../content/lines.tsx";
import { visible } from "../format.ts";
import { go, here, type Params } from "../location.ts";
import { Author, Loaded, Time, toast } from "../parts/basics.tsx";
import { Icon } from "../parts/icon.tsx";
import { List, TwoLines } from "../parts/list.tsx";
import { Confirm, type OpenFile } from "./confirm.tsx";

const FIRST_PAGE = 200;

function Changes({ file: { as, path }, from, to }: { file: OpenFile; from?: number; to: number }): VNode {
  return <Loaded query={useQuery("diff", { as, path, from, to })}>{(diff) => <Diff diff={diff} />}</Loaded>;
}

function Version({ file, revision }: { file: OpenFile; revision: Revision }): VNode {
  const { version, context, deleted, by, reason, revertOf } = revision;
  // Held from the moment of asking, so that a later change is not overwritten unseen.
  const [restoringOver, setRestoringOver] = useState<OpenFile>();
  const restore = async ({ as, path, version: ifVersion }: OpenFile, override: boolean): Promise<void> => {
    const restored = await call("restore", { as, path, version, ifVersion, override });
    toast.set({ text: `Restored as version ${restored.version}` });
    go(here({ version: undefined }));
  };
  return (
    <div class="scroll padded">
      <div class="version-bar">
        <p>
          <b>Version {version}</b> <Author context={context} />
          {revertOf ? `, undoing ${visible(revertOf)}` : by && `, approved by ${visible(by)}`}
          {reason && `: ${visible(reason)}`}
        </p>
        {!deleted && (
          <a class="button" href={here({ tab: "preview", version })}>
            View
          </a>
        )}
        {!deleted && version !== file.version && (
          <button type="button" onClick={() => setRestoringOver(file)}>
            <Icon name="undo" /> Restore
          </button>
        )}
      </div>
      <Changes file={file} to={version} />
      {restoringOver && (
        <Confirm
          title={`Restore version ${version}?`}
          verb="Restore"
          file={file}
          act={(override) => restore(restoringOver, override)}
          onClose={() => setRestoringOver(undefined)}
        >
          <p>This becomes a new version. No history is lost.</p>
          <Changes file={file} from={restoringOver.version ?? 0} to={version} />
        </Confirm>
      )}
    </div>
  );
}

export function History({ file, params }: { file: OpenFile; params: Params }): VNode {
  const wanted = Number(params.version) || undefined;
  const [limit, setLimit] = useState(FIRST_PAGE + (wanted ? Math.max((file.version ?? 0) - wanted, 0) : 0));
  return (
    <Loaded query={useQuery("history", { as: file.as, path: file.path, limit })}>
      {({ rows, more }) => {
        const selected = wanted ? rows.findIndex(({ version }) => version === wanted) : 0;
        const revision = rows[selected];
        return (
          <div class="history">
            <List
              label="Versions"
              rows={rows}
              rowHeight={52}
              selected={selected}
              href={({ version }) => here({ version })}
              onShow={(_, end) => more && end === rows.length && setLimit(2 * rows.length)}
              render={({ version, action, at, context }) => (
                <TwoLines title={`v${version} · ${action}`} aside={<Time at={at} />}>
                  {visible(context.operator ?? context.runId ?? "outside any run")}
                </TwoLines>
              )}
            />
            {revision ? (
              <Version key={revision.version} file={file} revision={revision} />
            ) : (
              <p class="loading">Version {wanted} is not among these.</p>
            )}
          </div>
        );
      }}
    </Loaded>
  );
}
