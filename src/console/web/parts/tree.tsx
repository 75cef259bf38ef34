import type { ComponentChildren, VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { type ApiError, revision } from "../api.ts";
import { visible } from "../format.ts";
import { useSignal } from "../signal.ts";
import { Problem } from "./basics.tsx";
import { Icon } from "./icon.tsx";
import { List } from "./list.tsx";

const FIRST_PAGE = 1000;
const ROW_HEIGHT = 28;

export interface TreeNode {
  id: string;
  branches: boolean;
}

export interface TreeProps<Node extends TreeNode> {
  label: string;
  rootId: string;
  selectedId: string | undefined;
  /** The branches to open, so that the selected node shows. */
  revealed: readonly string[];
  /** Up to `limit` children that follow those that are loaded. */
  load(parentId: string, loaded: readonly Node[], limit: number): Promise<{ rows: Node[]; more: boolean }>;
  href(node: Node): string | undefined;
  render(node: Node): ComponentChildren;
  whenEmpty: ComponentChildren;
}

interface Branch<Node> {
  nodes: Node[];
  more: boolean;
  error?: ApiError;
  revision: number;
}

/** A node, or the last row of a branch that is loading, empty or has failed. */
interface Row<Node> {
  depth: number;
  parentId: string;
  node?: Node;
}

function flatten<Node extends TreeNode>(
  rootId: string,
  branches: ReadonlyMap<string, Branch<Node>>,
  open: ReadonlySet<string>,
): { rows: Row<Node>[]; shownBranches: string[] } {
  const rows: Row<Node>[] = [];
  const shownBranches: string[] = [];
  const add = (parentId: string, depth: number): void => {
    const branch = branches.get(parentId);
    shownBranches.push(parentId);
    for (const node of branch?.nodes ?? []) {
      rows.push({ depth, parentId, node });
      if (node.branches && open.has(node.id)) add(node.id, depth + 1);
    }
    if (!branch?.nodes.length || branch.more) rows.push({ depth, parentId });
  };
  add(rootId, 0);
  return { rows, shownBranches };
}

/** Loads a branch when it is opened, and more of it when its end comes into view. */
export function Tree<Node extends TreeNode>(props: TreeProps<Node>): VNode {
  const { label, rootId, selectedId, revealed, load, href, render, whenEmpty } = props;
  const current = useSignal(revision);
  const [branches, setBranches] = useState<ReadonlyMap<string, Branch<Node>>>(new Map());
  const [open, setOpen] = useState<ReadonlySet<string>>(new Set(revealed));
  const loading = useRef(new Set<string>()).current;
  const { rows, shownBranches } = useMemo(() => flatten(rootId, branches, open), [rootId, branches, open]);
  const selected = useMemo(() => rows.findIndex(({ node }) => node && node.id === selectedId), [rows, selectedId]);
  const reveal = (ids: readonly string[]): void => setOpen((last) => new Set([...last, ...ids]));

  const fill = async (id: string, kept: readonly Node[]): Promise<void> => {
    if (loading.has(id)) return;
    loading.add(id);
    const before = branches.get(id);
    // Each page doubles what is loaded, so a huge branch takes few requests.
    const branch = await load(id, kept, Math.max(FIRST_PAGE, before?.nodes.length ?? 0)).then(
      ({ rows: added, more }): Branch<Node> => ({ nodes: kept.concat(added), more, revision: current }),
      (error: ApiError): Branch<Node> => ({ nodes: [], more: false, error, revision: current }),
    );
    loading.delete(id);
    setBranches((last) => new Map(last).set(id, branch));
    if (!before && branch.nodes.length === 1) reveal(branch.nodes.map((only) => only.id));
  };
  useEffect(() => {
    for (const id of shownBranches) if (branches.get(id)?.revision !== current) void fill(id, []);
  }, [shownBranches, current]);
  useEffect(() => reveal(revealed), [selectedId]);

  const toggle = (id: string): void =>
    setOpen(new Set(open.has(id) ? [...open].filter((other) => other !== id) : [...open, id]));
  const onKey = (key: string, index: number): number | undefined => {
    const { node, parentId } = rows[index] as Row<Node>;
    if (key !== "ArrowRight" && key !== "ArrowLeft") return undefined;
    if (node?.branches && open.has(node.id) === (key === "ArrowLeft")) toggle(node.id);
    else if (key === "ArrowLeft" && parentId !== rootId) return rows.findIndex((row) => row.node?.id === parentId);
    else if (key === "ArrowRight" && node?.branches) return index + 1;
    return index;
  };
  const loadMore = (first: number, end: number): void => {
    for (const { node, parentId } of rows.slice(first, end)) {
      const branch = node ? undefined : branches.get(parentId);
      if (branch?.more) void fill(parentId, branch.nodes);
    }
  };
  const statusOf = (branch: Branch<Node> | undefined): string =>
    branch?.error ? visible(branch.error.message) : !branch || branch.more ? "Loading…" : "Empty";

  const root = branches.get(rootId);
  if (root?.nodes.length === 0) return root.error ? <Problem error={root.error} /> : <div>{whenEmpty}</div>;
  return (
    <List
      label={label}
      rows={rows}
      rowHeight={ROW_HEIGHT}
      selected={selected}
      href={({ node }) => node && href(node)}
      onOpen={({ node }) => node?.branches && toggle(node.id)}
      onKey={onKey}
      onShow={loadMore}
      render={({ depth, parentId, node }) => (
        <span class="tree-row" style={{ paddingLeft: `${depth * 10}px` }}>
          <span class={node && open.has(node.id) ? "twist open" : "twist"}>
            {node?.branches && <Icon name="chevron" />}
          </span>
          {node ? (
            render(node)
          ) : (
            <span class="name faint" title={statusOf(branches.get(parentId))}>
              {statusOf(branches.get(parentId))}
            </span>
          )}
        </span>
      )}
    />
  );
}
