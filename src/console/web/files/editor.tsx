import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Content } from "../../protocol.ts";
import { call, useAction, useQuery } from "../api.ts";
import { Diff } from "../content/lines.tsx";
import { go, here } from "../location.ts";
import { Empty, Loaded, Notice, Problem, toast } from "../parts/basics.tsx";
import { type OpenFile, useOverride } from "./confirm.tsx";

interface Draft {
  text: string;
  /** The version that it was made from. */
  base: number | null;
}

/** Unsaved text outlives the editor, so that looking at another page loses nothing. */
const drafts = new Map<string, Draft>();
const draftKey = ({ as, path }: OpenFile): string => JSON.stringify([as, path]);

addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());

function Overtaken({ file, base, onAccept }: { file: OpenFile; base: number | null; onAccept(): void }): VNode {
  const { as, path, version } = file;
  const { data: diff } = useQuery("diff", version === null ? undefined : { as, path, from: base ?? 0, to: version });
  return (
    <div class="overtaken">
      <Notice tone="warn">
        Someone {version === null ? "deleted" : "changed"} this file while you were editing. Your text is not saved.{" "}
        <button type="button" class="as-link" onClick={onAccept}>
          Let my text replace their change
        </button>
      </Notice>
      {diff && <Diff diff={diff} />}
    </div>
  );
}

function Form({ file, text: saved }: { file: OpenFile; text: string }): VNode {
  const key = draftKey(file);
  const [draft, setDraft] = useState(drafts.get(key));
  const [override, checkbox] = useOverride(file);
  const area = useRef<HTMLTextAreaElement>(null);
  const action = useAction();
  const { text, base } = draft ?? { text: saved, base: file.version };
  useEffect(() => area.current?.focus(), []);

  const keep = (next: Draft): void => {
    drafts.set(key, next);
    setDraft(next);
  };
  const leave = (): void => {
    drafts.delete(key);
    go(here({ tab: undefined }));
  };
  const isOvertaken = base !== file.version;
  const canSave = !action.busy && !isOvertaken && (draft !== undefined || base === null);
  const save = (): Promise<void> =>
    action.run(async () => {
      const { version } = await call("save", { as: file.as, path: file.path, text, ifVersion: base, override });
      toast.set({ text: `Saved as version ${version}` });
      leave();
    });
  const onKeyDown = (event: KeyboardEvent): void => {
    if (!(event.ctrlKey || event.metaKey) || (event.key !== "s" && event.key !== "Enter")) return;
    event.preventDefault();
    if (canSave) void save();
  };
  return (
    <>
      {isOvertaken && <Overtaken file={file} base={base} onAccept={() => keep({ text, base: file.version })} />}
      {action.error?.code !== "conflict" && <Problem error={action.error} />}
      <textarea
        ref={area}
        class="editor"
        aria-label="File content"
        spellcheck={false}
        value={text}
        onInput={(event) => keep({ text: event.currentTarget.value, base })}
        onKeyDown={onKeyDown}
      />
      <footer class="form-footer">
        {checkbox || <span class="override faint">Saved as a new version, in your name.</span>}
        <button type="button" onClick={leave}>
          {draft ? "Discard" : "Cancel"}
        </button>
        <button type="button" class="primary" disabled={!canSave} onClick={save}>
          Save
        </button>
      </footer>
    </>
  );
}

export function Editor({ file }: { file: OpenFile }): VNode {
  const { as, path, version } = file;
  const needsText = version !== null && !drafts.has(draftKey(file));
  const query = useQuery("content", needsText ? { as, path, version } : undefined);
  return (
    <Loaded<Pick<Content, "text" | "clipped">> query={needsText ? query : { data: { text: "", clipped: false } }}>
      {({ text, clipped }) =>
        text === undefined || clipped ? (
          <Empty icon="edit" title={clipped ? "Too large to edit here" : "Only text can be edited"}>
            Replace it with <code>cairnfs write</code>.
          </Empty>
        ) : (
          <Form file={file} text={text} />
        )
      }
    </Loaded>
  );
}
