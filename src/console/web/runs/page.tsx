import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useQuery } from "../api.ts";
import { identityOf, visible } from "../format.ts";
import { here, type Params } from "../location.ts";
import { Empty, Loaded, SearchBox, Tabs, Time } from "../parts/basics.tsx";
import { List, TwoLines } from "../parts/list.tsx";
import { RunPanes } from "./timeline.tsx";

const FIRST_PAGE = 100;

const TABS = [
  ["agents", "Agents"],
  ["operators", "Operators"],
] as const;

export function RunsPage({ params }: { params: Params }): VNode {
  const { run: runId, q: filter = "" } = params;
  const by = params.by === "operators" ? "operators" : "agents";
  const [limit, setLimit] = useState(FIRST_PAGE);
  return (
    <div class="panes">
      <section class="pane side">
        <div class="tools">
          <SearchBox param="q" value={filter} label="Filter by run, tenant, user or thread" />
        </div>
        <Tabs tabs={TABS} current={by} href={(name) => here({ by: name })} />
        <Loaded query={useQuery("runs", { by, filter, limit })}>
          {({ rows, more }) =>
            rows.length === 0 ? (
              <Empty icon="runs" title={filter ? "No run matches" : "No runs yet"}>
                A run appears here once it has read or changed a file.
              </Empty>
            ) : (
              <List
                label="Runs"
                rows={rows}
                rowHeight={52}
                selected={rows.findIndex((run) => run.runId === runId)}
                href={(run) => here({ run: run.runId, step: undefined, tab: undefined })}
                onShow={(_, end) => more && end === rows.length && setLimit(2 * rows.length)}
                render={({ runId, context, startedAt }) => (
                  <TwoLines title={visible(runId)} aside={<Time at={startedAt} />}>
                    {context.operator && `${visible(context.operator)}, as `}
                    {identityOf(context)}
                  </TwoLines>
                )}
              />
            )
          }
        </Loaded>
      </section>
      {runId ? (
        <RunPanes key={runId} runId={runId} params={params} />
      ) : (
        <section class="pane idle">
          <Empty icon="runs" title="Choose a run">
            See what it read, changed and was refused, step by step, and undo it if need be.
          </Empty>
        </section>
      )}
    </div>
  );
}
