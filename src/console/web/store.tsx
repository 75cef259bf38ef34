import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call, useQuery } from "./api.ts";
import { ContentView } from "./content/viewer.tsx";
import { counted, visible } from "./format.ts";
import { here, jsonParam, link, type Params } from "./location.ts";
import { Back, Empty, IconButton, Loaded, SearchBox, Time } from "./parts/basics.tsx";
import { Icon } from "./parts/icon.tsx";
import { List, TwoLines } from "./parts/list.tsx";
import { Tree, type TreeNode } from "./parts/tree.tsx";

const PAGE = 200;

const titleOf = (namespace: readonly string[]): string => visible(namespace.join(" › "));

function labelsIn(text: string | undefined): string[] | undefined {
  const labels = jsonParam(text);
  return Array.isArray(labels) ? labels.map(String) : undefined;
}

function Namespaces({ selected }: { selected: string[] | undefined }): VNode {
  const load = async (parentId: string, loaded: readonly TreeNode[], limit: number) => {
    const prefix = labelsIn(parentId) ?? [];
    const { rows, more } = await call("namespaces", { prefix, offset: loaded.length, limit });
    return { rows: rows.map((row) => ({ ...row, id: JSON.stringify([...prefix, row.label]) })), more };
  };
  return (
    <Tree<TreeNode & { label: string }>
      label="Namespaces"
      rootId="[]"
      selectedId={JSON.stringify(selected)}
      revealed={(selected ?? []).map((_, depth) => JSON.stringify(selected?.slice(0, depth)))}
      load={load}
      href={({ id }) => link("store", { namespace: id })}
      render={({ label }) => (
        <>
          <Icon name="store" />
          <span class="name">{visible(label) || '""'}</span>
        </>
      )}
      whenEmpty={
        <Empty icon="store" title="The store is empty">
          Items from <code>store.put</code> and from store routes appear here.
        </Empty>
      }
    />
  );
}

function Items({ namespace, params }: { namespace: string[]; params: Params }): VNode {
  const { q: query = "", filter = "" } = params;
  const [offset, setOffset] = useState(0);
  return (
    <Loaded query={useQuery("items", { namespace, query, filter, offset, limit: PAGE })}>
      {({ rows, more, total }) => (
        <>
          {rows.length === 0 && <Empty icon="search" title={query || filter ? "No item matches" : "No items"} />}
          <List
            label="Items"
            rows={rows}
            rowHeight={52}
            selected={rows.findIndex((item) => item.key === params.key && JSON.stringify(item.namespace) === params.in)}
            href={(item) => here({ in: JSON.stringify(item.namespace), key: item.key })}
            render={(item) => (
              <TwoLines title={visible(item.key)} aside={titleOf(item.namespace.slice(namespace.length))}>
                <code>{visible(item.preview)}</code>
              </TwoLines>
            )}
          />
          <footer>
            <span>
              {total > PAGE && `${offset + 1}–${offset + rows.length} of `}
              {counted(total, "item")}
            </span>
            {offset > 0 && <IconButton icon="back" label="Previous page" onClick={() => setOffset(offset - PAGE)} />}
            {more && <IconButton icon="chevron" label="Next page" onClick={() => setOffset(offset + PAGE)} />}
          </footer>
        </>
      )}
    </Loaded>
  );
}

function ItemPane({ namespace, itemKey }: { namespace: string[]; itemKey: string }): VNode {
  const query = useQuery("item", { namespace, key: itemKey });
  const { version, updatedAt, expiresAt } = query.data ?? {};
  return (
    <section class="pane">
      <header class="heading">
        <Back href={here({ key: undefined, in: undefined })} />
        <h2>{visible(itemKey)}</h2>
        <p class="meta">
          <span>{titleOf(namespace)}</span>
          {version && <span>version {version}</span>}
          {updatedAt && <Time at={updatedAt} />}
          {expiresAt && <span>expires {new Date(expiresAt).toLocaleString()}</span>}
        </p>
      </header>
      <div class="scroll">
        <Loaded query={query}>{({ content }) => <ContentView content={content} />}</Loaded>
      </div>
    </section>
  );
}

export function StorePage({ params }: { params: Params }): VNode {
  const [namespace, itemNamespace] = [labelsIn(params.namespace), labelsIn(params.in)];
  return (
    <div class="panes">
      <section class="pane side">
        <h2 class="caption">Namespaces</h2>
        <Namespaces selected={namespace} />
      </section>
      {namespace && (
        <section class="pane middle">
          <header class="heading">
            <Back href={link("store")} />
            <h2>{titleOf(namespace) || "All namespaces"}</h2>
          </header>
          <div class="tools stacked">
            <SearchBox param="q" value={params.q} label="Search items" />
            <SearchBox param="filter" value={params.filter} label='Filter: {"confidence": {"$gt": 0.8}}' />
          </div>
          <Items key={JSON.stringify([namespace, params.q, params.filter])} namespace={namespace} params={params} />
        </section>
      )}
      {itemNamespace && params.key ? (
        <ItemPane namespace={itemNamespace} itemKey={params.key} />
      ) : (
        <section class="pane idle">
          <Empty icon="store" title={namespace ? "Choose an item" : "Choose a namespace"}>
            {namespace
              ? "Its value is shown as JSON."
              : "Its items are listed with those of the namespaces beneath it."}
          </Empty>
        </section>
      )}
    </div>
  );
}
