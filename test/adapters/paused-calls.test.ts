// The scripted models number their calls afresh in every reply, as some providers do, so call ids collide throughout.
import { readFileSync } from "node:fs";
import { generateText, stepCountIs } from "ai";
import { aiTools, recordRejections, requestFor } from "cairnfs/ai-sdk";
import { anthropicTools } from "cairnfs/anthropic";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { forgetRequest, requestsOf } from "../../src/ledger/rows/requests.ts";
import { failure, textOf } from "../../src/testing/fixtures.ts";
import { approvalsOf } from "../../src/workspace/about-files.ts";
import { viewOf } from "../../src/workspace/files.ts";
import { aiSdkMessages, aiSdkModel, runAiSdk, runAnthropic, runOpenAi } from "../support/agents.ts";
import { ALICE, threePlaces } from "../support/workspaces.ts";

const [YES, NO] = [{ approved: true }, { approved: false, reason: "No" }];
const append = (name, content = "x") => ["append_file", { file_path: `/memories/${name}`, content }];

async function asking() {
  const { workspace, files } = await threePlaces({ rules: [{ path: "/memories/", access: "ask" }] });
  const statusOf = async ({ id }) => (await workspace.approvals.get(id)).status;
  return {
    workspace,
    files,
    statuses: (...runs) => Promise.all(runs.flatMap(({ requests }) => requests).map(statusOf)),
    names: async () => (await files.ls("/memories")).entries.map(({ path }) => path.replace("/memories/", "")),
  };
}

describe.each(Object.entries({ "AI SDK": runAiSdk, "OpenAI Agents": runOpenAi }))("%s", (_name, run) => {
  test.each([
    ["different changes", [append("a"), append("b")]],
    ["the same change", [append("b"), append("b")]],
  ])("two calls in one turn that make %s each get their own answer", async (_kind, calls) => {
    const { files, statuses, names } = await asking();
    const waiting = await run(files, calls);
    await waiting.resume(files, [NO, YES]);
    expect([await statuses(waiting), await names()]).toEqual([["rejected", "applied"], ["b"]]);
    expect(await textOf(files, "/memories/b")).toBe("x");
  });

  test("two runs of a thread that wait under one call id each show, and get, their own request", async () => {
    const { workspace, files, statuses, names } = await asking();
    const others = workspace.as({ ...ALICE, runId: "other" });
    const [first, second] = [await run(files, [append("a")]), await run(others, [append("b")])];
    expect(await first.lookAgain()).toMatchObject([{ path: "/memories/a" }]);
    await first.resume(files, NO);
    expect(await statuses(first, second)).toEqual(["rejected", "pending"]);
    await second.resume(others, YES);
    expect([await statuses(first, second), await names()]).toEqual([["rejected", "applied"], ["b"]]);
  });

  test("a call that comes again after another with its id is made again", async () => {
    const { files } = await asking();
    for (const content of ["a", "b", "a"]) await (await run(files, [append("log", content)])).resume(files, YES);
    expect(await textOf(files, "/memories/log")).toBe("aba");
  });

  test("a call that was rejected by name through the workspace can be approved when it comes again", async () => {
    const { workspace, files, statuses } = await asking();
    const first = await run(files, [append("a")]);
    await workspace.approvals.reject(first.requests[0].id, { by: "dana" });
    await first.resume(files, NO);
    const second = await run(files, [append("a")]);
    await second.resume(files, YES);
    expect(await statuses(first, second)).toEqual(["rejected", "applied"]);
  });

  test("two tenants with the same user, thread, run and call ids decide apart", async () => {
    const { workspace, statuses } = await asking();
    const [acme, globex] = ["acme", "globex"].map((tenantId) => workspace.as({ ...ALICE, tenantId }));
    const [first, second] = [await run(acme, [append("a")]), await run(globex, [append("a")])];
    await first.resume(acme, NO);
    expect(await statuses(first, second)).toEqual(["rejected", "pending"]);
    await second.resume(globex, YES);
    expect(await statuses(first, second)).toEqual(["rejected", "applied"]);
  });

  test("a waiting call outlasts the removal of an earlier request with its id and arguments", async () => {
    const { files } = await asking();
    await (await run(files, [append("a")])).resume(files, YES);
    const waiting = await run(files, [append("a")]);
    const { ledger } = viewOf(files);
    await forgetRequest(
      ledger,
      (await Array.fromAsync(requestsOf(ledger, {}))).find(({ status }) => status === "applied"),
    );
    await waiting.resume(files, YES);
    expect(await textOf(files, "/memories/a")).toBe("xx");
  });
});

describe("OpenAI Agents", () => {
  test("a rejection that could mean either of two runs decides neither", async () => {
    const { workspace, statuses, names } = await asking();
    const files = workspace.as({ ...ALICE, runId: undefined });
    const waiting = await Promise.all(["a", "b"].map((name) => runOpenAi(files, [append(name)])));
    await waiting[0].resume(files, NO);
    expect(await statuses(...waiting)).toEqual(["pending", "pending"]);
    await waiting[1].resume(files, YES);
    expect(await names()).toEqual(["b"]);
  });

  test("a run that is resumed again does not reject another run's request", async () => {
    const { workspace, files, statuses } = await asking();
    const first = await runOpenAi(files, [append("a")]);
    await first.resume(files, NO);
    const second = await runOpenAi(workspace.as({ ...ALICE, runId: "other" }), [append("b")]);
    await first.resume(files, NO);
    expect(await statuses(first, second)).toEqual(["rejected", "pending"]);
  });

  test("a call that is left unanswered at one resume keeps the request that was shown", async () => {
    const { workspace, files, statuses } = await asking();
    const waiting = await runOpenAi(files, [append("a"), append("b")]);
    await workspace.approvals.approve(waiting.requests[1].id, { by: "dana" });
    await waiting.resume(files, [YES, undefined]);
    await waiting.resume(files, YES);
    expect([await statuses(waiting), await textOf(files, "/memories/b")]).toEqual([["applied", "applied"], "x"]);
  });
});

describe("AI SDK", () => {
  /** One run with no `prepareStep`. `answered` gives the conversation with its answer at the end. */
  async function converse(files, calls, messages = [{ role: "user", content: "go" }]) {
    const result = await generateText({
      model: aiSdkModel(calls),
      messages,
      tools: aiTools(files),
      stopWhen: stepCountIs(3),
    });
    const part = result.content.find(({ type }) => type === "tool-approval-request");
    const history = [...messages, ...aiSdkMessages(result)];
    const answered = (answer) => [
      ...history,
      { role: "tool", content: [{ type: "tool-approval-response", approvalId: part.approvalId, ...answer }] },
    ];
    return { part, history, answered };
  }
  const allStatuses = async (files) => (await approvalsOf(files).list({ status: "all" })).map(({ status }) => status);

  test.each([YES, NO])("an answer that is sent again does not decide a later request: %o", async (answer) => {
    const { files, statuses } = await asking();
    const first = await runAiSdk(files, [append("a")]);
    await first.resume(files, answer);
    const second = await runAiSdk(files, [append("a")]);
    await first.resume(files, answer);
    expect(await statuses(second)).toEqual(["pending"]);
  });

  test("an answer decides the request that its question showed, though the same call has been made since", async () => {
    const { workspace, files, statuses } = await asking();
    const first = await converse(files, [append("a")]);
    const shown = await requestFor(files, first.part);
    const second = await runAiSdk(files, [append("a")]);
    expect(await requestFor(files, first.part)).toEqual(shown);
    await converse(files, [], first.answered(YES));
    expect([(await workspace.approvals.get(shown.id)).status, ...(await statuses(second))]).toEqual([
      "applied",
      "pending",
    ]);
  });

  test("a new call is not answered by a request that was applied while its run was never resumed", async () => {
    const { workspace, files } = await asking();
    const abandoned = await runAiSdk(files, [append("a")]);
    await workspace.approvals.approve(abandoned.requests[0].id, { by: "dana" });
    await (await runAiSdk(files, [append("a")])).resume(files, YES);
    expect(await textOf(files, "/memories/a")).toBe("xx");
  });

  test("without recordRejections, the model's next call records a rejection", async () => {
    const { files } = await asking();
    const { history } = await converse(files, [], (await converse(files, [append("a")])).answered(NO));
    await converse(files, [["ls", {}]], [...history, { role: "user", content: "And now?" }]);
    expect(await approvalsOf(files).list({ status: "all" })).toMatchObject([{ status: "rejected", reason: "No" }]);
  });

  test("an old rejection in the conversation does not reject the same call when it comes again", async () => {
    const { files } = await asking();
    const { history } = await converse(files, [], (await converse(files, [append("a")])).answered(NO));
    const again = await converse(files, [append("a"), ["ls", {}]], [...history, { role: "user", content: "Do" }]);
    for (const messages of [history, again.history]) await recordRejections(files, messages);
    expect((await allStatuses(files)).sort()).toEqual(["pending", "rejected"]);
  });

  test("an approval holds when the stored conversation returns the arguments in another order", async () => {
    const { files } = await asking();
    const { answered } = await converse(files, [append("a")]);
    const reversed = (key, value) => (key === "input" ? Object.fromEntries(Object.entries(value).reverse()) : value);
    await converse(files, [], JSON.parse(JSON.stringify(answered(YES), reversed)));
    expect(await allStatuses(files)).toEqual(["applied"]);
  });

  test("requestFor refuses a bare id", async () => {
    await failure(requestFor((await asking()).files, { toolCallId: "call_0" }), "invalid_argument");
  });

  test("an image brings no warning from the SDK", async () => {
    const { workspace, files } = await asking();
    await workspace
      .admin(ALICE)
      .write("/memories/a.png", readFileSync(new URL("../support/screenshot.png", import.meta.url)));
    const warnings = [];
    vi.stubGlobal("AI_SDK_LOG_WARNINGS", (logged) => warnings.push(...logged.warnings));
    onTestFinished(() => void vi.unstubAllGlobals());
    const { results } = await runAiSdk(files, [["read_file", { file_path: "/memories/a.png" }]]);
    expect([results[0][1].mediaType, warnings.filter(({ type }) => type === "deprecated")]).toEqual(["image/png", []]);
  });
});

test("Anthropic: two calls in one turn that make the same change each get their own answer", async () => {
  const { workspace, files } = await asking();
  const asked = [];
  async function askPerson({ id }) {
    const isSecond = asked.push(id) === 2;
    await vi.waitUntil(() => asked.length === 2);
    return { approved: isSecond, by: "dana" };
  }
  await runAnthropic(anthropicTools(files, { askPerson }), [append("a"), append("a")]);
  const decided = await Promise.all(asked.map((id) => workspace.approvals.get(id)));
  expect(decided).toMatchObject([{ status: "rejected" }, { status: "applied" }]);
});
