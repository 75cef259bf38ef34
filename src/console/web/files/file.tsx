import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Revision, Who } from "../../protocol.ts";
import { call, useAction, useQuery } from "../api.ts";
import { download, FileContent } from "../content/viewer.tsx";
import { sizeOf, visible } from "../format.ts";
import { useKey } from "../keys.ts";
import { go, here, type Params } from "../location.ts";
import {
  Author,
  Back,
  Badge,
  Empty,
  IconButton,
  Limits,
  Loaded,
  Notice,
  PathName,
  Problem,
  Tabs,
  Time,
  toast,
} from "../parts/basics.tsx";
import { Confirm, type OpenFile } from "./confirm.tsx";
import { Editor } from "./editor.tsx";
import { History } from "./history.tsx";

const TABS = [
  ["preview", "Preview"],
  ["source", "Source"],
  ["edit", "Edit"],
  ["history", "History"],
] as const;

interface Props {
  as: Who;
  path: string;
  params: Params;
}

const tabLink = (tab: string): string => here({ tab, line: undefined, ...(tab === "edit" && { version: undefined }) });

function Summary({ newest, limits }: { newest: Revision | undefined; limits: string[] }): VNode {
  return (
    <p class="meta">
      <Limits limits={limits} />
      {newest && (
        <>
          {newest.deleted ? <Badge word="deleted" /> : <span>{sizeOf(newest.size)}</span>}
          <span>version {newest.version}</span>
          <Time at={newest.at} />
          <Author context={newest.context} />
        </>
      )}
    </p>
  );
}

function Body({ file, newest, params }: { file: OpenFile; newest: Revision | undefined; params: Params }): VNode {
  const { as, path } = file;
  const version = Number(params.version) || file.version;
  if (params.tab === "edit") return <Editor file={file} />;
  if (params.tab === "history" && newest) return <History file={file} params={params} />;
  if (version === null) {
    return (
      <Empty icon="file" title={newest ? "This file is gone" : "No such file for this agent"}>
        {newest ? (
          <a href={tabLink("history")}>Restore it from its history</a>
        ) : (
          <a href={tabLink("edit")}>Create it</a>
        )}
      </Empty>
    );
  }
  return (
    <div class="scroll">
      {version !== file.version && (
        <Notice tone="warn">
          This is version {version}. <a href={here({ version: undefined })}>Show the newest</a>
        </Notice>
      )}
      <FileContent file={{ as, path, version }} asSource={params.tab === "source"} line={Number(params.line) || 0} />
    </div>
  );
}

export function FilePane({ as, path, params }: Props): VNode {
  const query = useQuery("file", { as, path });
  const { newest, limits = [], version = null } = query.data ?? {};
  const file: OpenFile = { as, path, limits, version };
  const [deleting, setDeleting] = useState<number>();
  const downloading = useAction();
  useKey("e", () => go(tabLink("edit")));
  useKey("h", () => go(tabLink("history")));
  useKey("s", () => go(tabLink(params.tab === "source" ? "preview" : "source")));
  const remove = async (ifVersion: number, override: boolean): Promise<void> => {
    await call("delete", { as, path, ifVersion, override });
    toast.set({ text: "Deleted" });
  };
  const save = (): Promise<void> => download({ as, path, version: Number(params.version) || undefined });
  return (
    <section class="pane">
      <header class="heading">
        <Back href={here({ path: undefined })} />
        <h2>
          <PathName path={path} />
        </h2>
        {version !== null && (
          <div class="actions">
            <IconButton icon="download" label="Download" onClick={() => downloading.run(save)} />
            <IconButton icon="trash" label="Delete" onClick={() => setDeleting(version)} />
          </div>
        )}
        {query.data && <Summary newest={newest} limits={limits} />}
      </header>
      <Tabs tabs={TABS} current={params.tab ?? "preview"} href={tabLink} />
      <Problem error={downloading.error} />
      <Loaded query={query}>{() => <Body file={file} newest={newest} params={params} />}</Loaded>
      {deleting && (
        <Confirm
          title="Delete this file?"
          verb="Delete"
          file={file}
          act={(override) => remove(deleting, override)}
          onClose={() => setDeleting(undefined)}
        >
          <p>
            Agents will no longer find <code>{visible(path)}</code>. Its history stays, so it can be restored.
          </p>
        </Confirm>
      )}
    </section>
  );
}
