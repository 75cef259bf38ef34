import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Child, Layout, SearchMode, Who } from "../../protocol.ts";
import { call, useQuery } from "../api.ts";
import { counted, folderOf, nameOf, visible } from "../format.ts";
import { fileLink, go, here, identityIn, type Params } from "../location.ts";
import { Badge, Dialog, Empty, IconButton, Limits, Loaded, PathName, SearchBox, Tabs } from "../parts/basics.tsx";
import { Icon } from "../parts/icon.tsx";
import { List, TwoLines } from "../parts/list.tsx";
import { Tree, type TreeNode } from "../parts/tree.tsx";
import { FilePane } from "./file.tsx";
import { IdentityBar } from "./identity.tsx";
import { Overview, whereItLands } from "./overview.tsx";

const MODES = [
  ["text", "Text"],
  ["regex", "Regex"],
  ["names", "Names"],
  ["ranked", "Ranked"],
] as const;

const openLink = (path: string, line?: number): string =>
  here({ path, line, tab: line && "source", version: undefined });

const ancestorsOf = (path: string): string[] =>
  Array.from(path.matchAll(/(?<=.)\//g), ({ index }) => path.slice(0, index));

function FileTree({ as, path, layout }: { as: Who; path: string | undefined; layout: Layout | undefined }): VNode {
  const load = async (folder: string, loaded: readonly Child[], limit: number) => {
    const { rows, more } = await call("ls", { as, path: folder, after: loaded.at(-1)?.path, limit });
    return { rows: rows.map((row) => ({ ...row, id: row.path, branches: row.type === "directory" })), more };
  };
  const render = (node: Child & TreeNode): VNode => {
    const route = layout?.routes.find((candidate) => candidate.path === node.path);
    const limits = route?.limits ?? node.limits;
    return (
      <>
        <Icon name={node.branches ? "folder" : "file"} />
        <span class="name" title={visible(route ? whereItLands(route) : node.path)}>
          {visible(nameOf(node.path))}
        </span>
        {route && <Badge word={route.kind} />}
        {limits && <Limits limits={limits} />}
      </>
    );
  };
  return (
    <Tree<Child & TreeNode>
      label="Files"
      rootId="/"
      selectedId={path}
      revealed={ancestorsOf(path ?? "")}
      load={load}
      href={(node) => (node.branches ? undefined : openLink(node.path))}
      render={render}
      whenEmpty={
        <Empty icon="folder" title="No files">
          This agent has written nothing yet.
        </Empty>
      }
    />
  );
}

function Results({ as, query, params }: { as: Who; query: string; params: Params }): VNode {
  const mode: SearchMode = MODES.find(([name]) => name === params.mode)?.[0] ?? "text";
  return (
    <>
      <Tabs tabs={MODES} current={mode} href={(name) => here({ mode: name })} />
      <Loaded query={useQuery("search", { as, query, mode })}>
        {({ rows, more, skipped }) => (
          <>
            {rows.length === 0 && (
              <Empty icon="search" title="Nothing found">
                Only what this agent may see was searched.
              </Empty>
            )}
            <List
              label="Results"
              rows={rows}
              rowHeight={52}
              selected={rows.findIndex(({ path, line }) => path === params.path && line?.toString() === params.line)}
              href={({ path, line }) => openLink(path, line)}
              render={({ path, line, text }) => (
                <TwoLines title={<PathName path={path} />} aside={line && `line ${line}`}>
                  {visible(text?.replace(/\s+/g, " ") ?? folderOf(path))}
                </TwoLines>
              )}
            />
            <footer>
              {more ? `The first ${rows.length} results. Narrow the search.` : counted(rows.length, "result")}
              {skipped > 0 && ` · ${counted(skipped, "file")} not searchable`}
            </footer>
          </>
        )}
      </Loaded>
    </>
  );
}

function NewFile({ as, folder, onClose }: { as: Who; folder: string; onClose(): void }): VNode {
  const [path, setPath] = useState(folder);
  const open = (event: Event): void => {
    event.preventDefault();
    go(fileLink(as, `/${path.trim().replace(/^\/+/, "")}`, { tab: "edit" }));
    onClose();
  };
  return (
    <Dialog title="New file" onClose={onClose}>
      <form onSubmit={open}>
        <label class="field dialog-body">
          Path
          <input autofocus required value={path} onInput={(event) => setPath(event.currentTarget.value)} />
        </label>
        <footer>
          <button type="submit" class="primary">
            Open in the editor
          </button>
        </footer>
      </form>
    </Dialog>
  );
}

export function FilesPage({ params }: { params: Params }): VNode {
  const { path, q: query } = params;
  const as = identityIn(params);
  const identity = JSON.stringify(as);
  const layout = useQuery("layout", { as });
  const [creating, setCreating] = useState(false);
  return (
    <>
      <IdentityBar as={as} />
      <div class="panes">
        <section class="pane side">
          <div class="tools">
            <SearchBox param="q" value={query} label="Search files" />
            <IconButton icon="plus" label="New file" onClick={() => setCreating(true)} />
          </div>
          {query ? (
            <Results as={as} query={query} params={params} />
          ) : (
            <FileTree key={identity} as={as} path={path} layout={layout.data} />
          )}
        </section>
        {path ? (
          <FilePane key={identity + path} as={as} path={path} params={params} />
        ) : (
          <section class="pane idle">
            <Loaded query={layout}>{(data) => <Overview as={as} layout={data} />}</Loaded>
          </section>
        )}
      </div>
      {creating && <NewFile as={as} folder={folderOf(path ?? "/")} onClose={() => setCreating(false)} />}
    </>
  );
}
