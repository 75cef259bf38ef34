import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Step, Who } from "../../protocol.ts";
import { useQuery } from "../api.ts";
import { clockTime, folderOf, identityOf, nameOf, visible } from "../format.ts";
import { here, identityParams, link, type Params } from "../location.ts";
import { Back, Empty, Loaded, Tabs, Time } from "../parts/basics.tsx";
import { Icon } from "../parts/icon.tsx";
import { List, TwoLines } from "../parts/list.tsx";
import { RevertDialog } from "./revert.tsx";
import { lookOf, StepPane } from "./step.tsx";

const KINDS: [name: string, label: string, test: (step: Step) => boolean][] = [
  ["all", "All", () => true],
  ["read", "Read", ({ action }) => action === "read"],
  ["changed", "Changed", ({ effect }) => effect !== undefined],
  ["refused", "Refused", ({ action }) => action === "denied"],
];

function StepRow({ step }: { step: Step }): VNode {
  const { verb, icon, tone } = lookOf(step);
  const { source, path = source?.key ?? "", command, version, at } = step;
  const title = (
    <>
      <span class={`verb ${tone}`}>{verb}</span> {visible(command ?? (nameOf(path) || path))}{" "}
      {version && <span class="faint">v{version}</span>}
    </>
  );
  return (
    <>
      <span class={`dot ${tone}`}>
        <Icon name={icon} />
      </span>
      <TwoLines title={title} aside={clockTime(at)}>
        {visible(step.path ? folderOf(path) : (source?.namespace.join(" / ") ?? ""))}
      </TwoLines>
    </>
  );
}

function Timeline({ steps, params }: { steps: Step[]; params: Params }): VNode {
  const groups = useMemo(() => {
    const numbered = steps.map((step, index) => ({ step, number: index + 1 }));
    return KINDS.map(([name, label, test]) => ({ name, label, rows: numbered.filter(({ step }) => test(step)) }));
  }, [steps]);
  const { name: shown = "all", rows = [] } = groups.find(({ name }) => name === params.show) ?? groups[0] ?? {};
  return (
    <>
      <Tabs
        tabs={groups.map(({ name, label, rows }) => [name, `${label} ${rows.length.toLocaleString("en")}`] as const)}
        current={shown}
        href={(name) => here({ show: name })}
      />
      {rows.length === 0 && <Empty icon="runs" title="No such step in this run" />}
      <List
        label="Steps"
        rows={rows}
        rowHeight={52}
        selected={rows.findIndex(({ number }) => number === Number(params.step))}
        href={({ number }) => here({ step: number, tab: undefined })}
        render={({ step }) => <StepRow step={step} />}
      />
    </>
  );
}

export function RunPanes({ runId, params }: { runId: string; params: Params }): VNode {
  const query = useQuery("run", { runId });
  const { steps = [], contexts = [] } = query.data ?? {};
  const [reverting, setReverting] = useState(false);
  const [first, step] = [steps[0], steps[Number(params.step) - 1]];
  const context = contexts[0] ?? {};
  return (
    <>
      <section class="pane middle timeline">
        <header class="heading">
          <Back href={here({ run: undefined, step: undefined })} />
          <h2>{visible(runId)}</h2>
          {steps.some(({ effect }) => effect) && (
            <div class="actions">
              <button type="button" onClick={() => setReverting(true)}>
                <Icon name="undo" /> Revert…
              </button>
            </div>
          )}
          {first && (
            <p class="meta">
              {context.operator && <span>{visible(context.operator)} (operator)</span>}
              <a href={link("files", identityParams(context))}>{identityOf(context)}</a>
              <Time at={first.at} />
            </p>
          )}
        </header>
        <Loaded query={query}>{() => <Timeline steps={steps} params={params} />}</Loaded>
        {reverting && <RevertDialog runId={runId} onClose={() => setReverting(false)} />}
      </section>
      {step ? (
        <StepPane key={params.step} step={step} context={contexts[step.actor] as Who} tab={params.tab} />
      ) : (
        <section class="pane idle">
          <Empty icon="read" title="Choose a step">
            It opens the file exactly as this run read or left it, whatever has happened since.
          </Empty>
        </section>
      )}
    </>
  );
}
