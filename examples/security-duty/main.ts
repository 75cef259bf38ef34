// An agent handles two customers' alerts. The policy then changes, and a customer asks what happened.
import { Command, MemorySaver } from "@langchain/langgraph";
import { openStore } from "cairnfs";
import { securityDuty } from "cairnfs/console";
import { deepAgentsBackend } from "cairnfs/deepagents";
import { createDeepAgent } from "deepagents";
import { chooseModel } from "../support/model.ts";

// The routes, the rules and the alerts are in src/console/demo/security-duty.ts: `cairnfs console --demo` uses them too.
const { ALERTS, eventFolder, fileAlert, POLICY, policyText, requestFor, securityWorkspace, turnsFor } = securityDuty;

const workspace = securityWorkspace(await openStore(process.argv[2] ?? "memory:"));
const policyOwner = workspace.admin({ userId: "policy-owner" });
await policyOwner.write(POLICY, policyText(0.8));

const agent = createDeepAgent({
  model: await chooseModel(
    Object.fromEntries(ALERTS.map((alert) => [requestFor(alert), [...turnsFor(alert), "Done."]])),
  ),
  backend: deepAgentsBackend(workspace),
  checkpointer: new MemorySaver(),
});

for (const alert of ALERTS) {
  const { tenantId, eventId } = alert;
  await fileAlert(workspace, alert);
  const run = {
    configurable: { thread_id: eventId },
    context: { tenantId, userId: "duty-agent", runId: `run-${eventId}` },
  };
  // The run pauses at the final report. Here the script stands in for the person on duty.
  await agent.invoke({ messages: requestFor(alert) }, run);
  const review = { by: "shift-lead", reason: "Checked against the screenshot" };
  await workspace
    .admin({ tenantId, userId: review.by })
    .write(`${eventFolder(alert)}/human-review.md`, `${review.reason}.\n`);
  await agent.invoke(new Command({ resume: { decisions: [{ type: "approve", ...review }] } }), run);
}

await policyOwner.write(POLICY, policyText(0.5));

// From here on, everything comes from the record.
const [run] = await workspace.journal.runs({ tenantId: "acme", userId: "duty-agent" });
if (!run) throw new Error("The agent touched none of acme's files.");
const { read, changed, denied, approvals } = await workspace.explain(run.runId);
const auditor = workspace.admin({ tenantId: run.context.tenantId, userId: "auditor" });
const seen = async (name: string): Promise<string> => {
  const file = read.find(({ path }) => path.endsWith(name));
  return file ? (await auditor.read(file.path, { version: file.version })).text : "{}";
};
const answer = (question: string, lines: string[]): void =>
  console.log(`${question}\n${lines.map((line) => `  ${line}`).join("\n")}\n`);
const lastLine = (text: string): string | undefined => text.trim().split("\n").at(-1);

const { site, device, eventId } = JSON.parse(await seen("raw-alert.json"));
const policy = await auditor.read(POLICY);
answer("Whose alert was this?", [`tenant ${run.context.tenantId}, site ${site}, device ${device}, event ${eventId}`]);
answer(
  "What did the agent see?",
  read.map(({ path, version }) => `${path} (version ${version})`),
);
answer("Which version of which rule did it rely on?", [
  `${POLICY} version ${read.find(({ path }) => path === POLICY)?.version}: ${lastLine(await seen(POLICY))}`,
  `Today it is version ${policy.version}: ${lastLine(policy.text)}`,
]);
answer(
  "Did a person confirm?",
  approvals.map(({ path, status, by, reason }) => `${path}: ${status}, by ${by} (${reason})`),
);
answer("Can we trace it later?", [
  `${run.runId} changed ${changed.length} files and was refused: ${denied.map(({ operation, path }) => `${operation} ${path}`).join(", ")}`,
  `The record verifies: ${(await workspace.verify()).ok}`,
]);
await workspace.close();
