import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Who } from "../../protocol.ts";
import { useAction } from "../api.ts";
import { type Children, Dialog, Problem } from "../parts/basics.tsx";

export interface OpenFile {
  as: Who;
  path: string;
  limits: string[];
  /** `null` if there is no file now. */
  version: number | null;
}

/** Rules bind the operator too, until they say otherwise for one change. */
export function useOverride({ limits }: OpenFile): [override: boolean, checkbox: VNode | false] {
  const [override, setOverride] = useState(false);
  const checkbox = limits.length > 0 && (
    <label class="override">
      <input type="checkbox" checked={override} onChange={(event) => setOverride(event.currentTarget.checked)} />
      Override the “{limits.join(", ")}” rule
    </label>
  );
  return [override, checkbox];
}

interface Props extends Children {
  title: string;
  verb: string;
  file: OpenFile;
  act(override: boolean): Promise<void>;
  onClose(): void;
}

export function Confirm({ title, verb, file, act, onClose, children }: Props): VNode {
  const action = useAction();
  const [override, checkbox] = useOverride(file);
  const confirm = (): Promise<void> => action.run(() => act(override).then(onClose));
  return (
    <Dialog title={title} onClose={onClose}>
      <div class="dialog-body">{children}</div>
      <Problem error={action.error} />
      <footer>
        {checkbox}
        <button type="button" onClick={onClose}>
          Cancel
        </button>
        <button type="button" class="primary" disabled={action.busy} onClick={confirm}>
          {verb}
        </button>
      </footer>
    </Dialog>
  );
}
