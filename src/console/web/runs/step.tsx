import type { VNode } from "preact";
import type { Input, Step, Who } from "../../protocol.ts";
import { useQuery } from "../api.ts";
import { Diff, Source } from "../content/lines.tsx";
import { FileContent } from "../content/viewer.tsx";
import { counted, visible } from "../format.ts";
import { fileLink, here, link } from "../location.ts";
import { Back, Badge, Loaded, Notice, PathName, Tabs, Time, type Tone } from "../parts/basics.tsx";
import type { IconName } from "../parts/icon.tsx";

const LOOKS: Record<string, [verb: string, icon: IconName, tone: Tone]> = {
  read: ["Read", "read", "plain"],
  list: ["Listed", "list", "plain"],
  denied: ["Refused", "refused", "bad"],
  execute: ["Ran", "shell", "plain"],
  requested: ["Asked to change", "wait", "warn"],
  approved: ["Approved", "check", "good"],
  rejected: ["Rejected", "close", "bad"],
  stale: ["Overtaken", "wait", "warn"],
  write: ["Wrote", "edit", "info"],
  edit: ["Edited", "edit", "info"],
  append: ["Appended to", "plus", "info"],
  delete: ["Deleted", "trash", "info"],
  move: ["Moved", "edit", "info"],
  copy: ["Copied", "edit", "info"],
  restore: ["Restored", "undo", "info"],
  revert: ["Reverted", "undo", "info"],
  import: ["Imported", "download", "info"],
};

export function lookOf({ action, created }: Step): { verb: string; icon: IconName; tone: Tone } {
  const [verb, icon, tone] = LOOKS[action] ?? [action, "list", "plain"];
  return { verb: created && action === "write" ? "Created" : verb, icon, tone };
}

type Kept = Omit<Input<"stepDiff">, "created">;

function Changes({ file, created }: { file: Kept; created: boolean }): VNode {
  return (
    <div class="padded">
      <Loaded query={useQuery("stepDiff", { ...file, created })}>{(diff) => <Diff diff={diff} />}</Loaded>
    </div>
  );
}

function ExactVersion({ step, file, tab }: { step: Step; file: Kept; tab: string | undefined }): VNode {
  const tabs: [string, string][] = [];
  if (step.effect) tabs.push(["changes", "Changes"]);
  if (step.effect !== "deleted") tabs.push(["preview", "Preview"], ["source", "Source"]);
  const [current = ""] = tabs.find(([name]) => name === tab) ?? tabs[0] ?? [];
  return (
    <>
      <Tabs tabs={tabs} current={current} href={(name) => here({ tab: name })} />
      <div class="scroll">
        {current === "changes" ? (
          <Changes file={file} created={step.created === true} />
        ) : (
          <FileContent file={file} asSource={current === "source"} />
        )}
      </div>
    </>
  );
}

function Account({ step }: { step: Step }): VNode {
  const { action, operation, listed, command, reason } = step;
  if (command !== undefined) return <Source text={command} />;
  const { verb, tone } = lookOf(step);
  const sentences: Record<string, string> = {
    denied: `The rules refused this ${operation ?? "call"}. Nothing was read or changed.`,
    requested: `This ${operation ?? "change"} needed a person's approval.`,
    list: `${operation} showed ${listed === undefined ? "no content" : counted(listed, "name")}.`,
    stale: "The file changed while the request waited, so it was not applied.",
  };
  return <Notice tone={tone}>{sentences[action] ?? `${verb}${reason ? `: ${visible(reason)}` : "."}`}</Notice>;
}

export function StepPane({ step, context, tab }: { step: Step; context: Who; tab: string | undefined }): VNode {
  const { path, version, source, at, operation, admin, from, to, by, approvalId, revertOf } = step;
  const file = path && version && source ? { as: context, path, version, source } : undefined;
  const { verb, tone } = lookOf(step);
  return (
    <section class="pane step">
      <header class="heading">
        <Back href={here({ step: undefined })} />
        <h2>{path ? <PathName path={path} /> : verb}</h2>
        <p class="meta">
          <span class={`badge ${tone}`}>{step.action === "denied" ? "refused" : step.action}</span>
          {admin && <Badge word="past the rules" />}
          {version && <span>version {version}</span>}
          {file && operation && operation !== "read" && <span>through {operation}</span>}
          <Time at={at} />
          {from && <span>from {visible(from)}</span>}
          {to && <span>to {visible(to)}</span>}
          {by && <span>by {visible(by)}</span>}
          {revertOf && <a href={link("runs", { run: revertOf })}>undoes {visible(revertOf)}</a>}
          {approvalId && <a href={link("approvals", { id: approvalId })}>Open the request</a>}
          {file && <a href={fileLink(context, file.path, { tab: "history", version })}>File history</a>}
        </p>
      </header>
      {file ? <ExactVersion step={step} file={file} tab={tab} /> : <Account step={step} />}
    </section>
  );
}
