// Each framework's real agent loop, with a scripted model. A turn is a list of parallel calls: [name, input].
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Anthropic from "@anthropic-ai/sdk";
import { Command, MemorySaver } from "@langchain/langgraph";
import { Agent, Runner, RunState, setTracingDisabled } from "@openai/agents";
import * as scripted from "@openai/agents/testing";
import { generateText, stepCountIs } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import * as aiSdk from "cairnfs/ai-sdk";
import { langChainTools } from "cairnfs/langchain";
import * as openai from "cairnfs/openai-agents";
import { createAgent } from "langchain";
import { onTestFinished } from "vitest";
import { ScriptedModel } from "../../examples/support/scripted-model.ts";
import { approvalsOf } from "../../src/workspace/about-files.ts";

setTracingDisabled(true);

const throughJson = (value) => JSON.parse(JSON.stringify(value));

// Each of the next three runs one turn, and gives the results that the model got and the requests that wait.
// `resume(files, {approved, reason})` answers them all with a new agent, from saved state alone.
// The first two also take a list with an answer for each, and `lookAgain()` fetches their requests anew.

const answerAt = (answers, index) => (Array.isArray(answers) ? answers[index] : answers);

/** Makes the calls after a user's message, and ends the run after their results. */
export function aiSdkModel(calls) {
  const reply = (content, unified) => ({
    content,
    finishReason: { unified },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  });
  const toolCalls = calls.map(([toolName, input], index) => ({
    type: "tool-call",
    toolCallId: `call_${index}`,
    toolName,
    input: JSON.stringify(input),
  }));
  return new MockLanguageModelV3({
    doGenerate: async ({ prompt }) =>
      prompt.at(-1).role === "user" ? reply(toolCalls, "tool-calls") : reply([{ type: "text", text: "done" }], "stop"),
  });
}

/** Version 7 keeps only the last step's messages in `response`. */
export const aiSdkMessages = (result) => result.responseMessages ?? result.response.messages;

export async function runAiSdk(files, calls, options, earlier = [{ role: "user", content: "go" }]) {
  const model = aiSdkModel(calls);
  const result = await generateText({
    model,
    messages: earlier,
    tools: aiSdk.aiTools(files, options),
    stopWhen: stepCountIs(3),
    async prepareStep({ messages }) {
      await aiSdk.recordRejections(files, messages);
      return {};
    },
  });
  const last = model.doGenerateCalls.at(-1).prompt.at(-1);
  const outputs = last.role === "tool" ? last.content.map((part) => part.output) : [];
  const waiting = result.content.filter((part) => part.type === "tool-approval-request");
  const lookAgain = () => Promise.all(waiting.map(({ toolCall }) => aiSdk.requestFor(files, toolCall)));
  return {
    results: outputs.map(({ value, reason }) => value ?? reason),
    requests: await lookAgain(),
    lookAgain,
    resume(others, answers) {
      const content = waiting.map(({ approvalId }, index) => ({
        type: "tool-approval-response",
        approvalId,
        ...answerAt(answers, index),
      }));
      return runAiSdk(
        others,
        calls,
        options,
        throughJson([...earlier, ...aiSdkMessages(result), { role: "tool", content }]),
      );
    },
  };
}

export async function runOpenAi(files, calls, options, restore = async () => "go") {
  const toolCalls = calls.map(([name, input], index) =>
    scripted.functionCall(name, input, { callId: `call_${index}` }),
  );
  const respond = ({ request }) => (request.input.length === 1 ? toolCalls : [scripted.assistantMessage("done")]);
  const model = new scripted.ScriptedModel([scripted.modelResponder(respond), scripted.modelResponder(respond)]);
  const agent = new Agent({ name: "agent", model, tools: openai.agentTools(files, options) });
  const result = await new Runner({ tracingDisabled: true }).run(agent, await restore(agent));
  const outputs = (model.lastCall?.request.input ?? []).filter((item) => item.type === "function_call_result");
  const saved = result.state.toString();
  const lookAgain = () => Promise.all(result.interruptions.map((item) => openai.requestFor(files, item)));
  return {
    results: outputs.map(({ output }) => output.text ?? output),
    requests: await lookAgain(),
    lookAgain,
    resume: (others, answers) =>
      runOpenAi(others, calls, options, async (newAgent) => {
        const state = await RunState.fromString(newAgent, saved);
        for (const [index, item] of state.getInterruptions().entries()) {
          const answer = answerAt(answers, index);
          if (answer) answer.approved ? state.approve(item) : state.reject(item, { message: answer.reason });
        }
        return state;
      }),
  };
}

export async function runLangChain(
  files,
  calls,
  options,
  input = { messages: "go" },
  checkpointer = new MemorySaver(),
) {
  const agent = createAgent({
    model: new ScriptedModel({ go: [calls] }),
    tools: langChainTools(files, options),
    checkpointer,
  });
  const { messages, __interrupt__: waiting = [] } = await agent.invoke(input, { configurable: { thread_id: "t1" } });
  return {
    results: messages.flatMap(({ type, content }) => (type === "tool" ? [content] : [])),
    requests: await Promise.all(waiting.map(({ value }) => approvalsOf(files).get(value.approvalId))),
    resume(others, { approved, reason }) {
      const decisions = [{ type: approved ? "approve" : "reject", reason, by: "alice" }];
      const resume = Object.fromEntries(waiting.map(({ id }) => [id, { decisions }]));
      return runLangChain(others, calls, options, new Command({ resume }), checkpointer);
    },
  };
}

/** The SDK's tool runner against a Messages endpoint on loopback. Gives the `tool_result` blocks and the tools sent. */
export async function runAnthropic(tools, calls) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const asks = requests.push(await json(request)) === 1;
    const content = asks
      ? calls.map(([name, input], index) => ({ type: "tool_use", id: `toolu_${index}`, name, input }))
      : [{ type: "text", text: "done" }];
    const message = {
      id: "msg",
      type: "message",
      role: "assistant",
      content,
      stop_reason: asks ? "tool_use" : "end_turn",
      usage: {},
    };
    response.setHeader("content-type", "application/json").end(JSON.stringify(message));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  const client = new Anthropic({ apiKey: "test", baseURL: `http://127.0.0.1:${server.address().port}`, maxRetries: 0 });
  await client.beta.messages.toolRunner({
    model: "scripted",
    max_tokens: 1,
    messages: [{ role: "user", content: "go" }],
    tools,
  });
  const blocks = requests[1].messages.at(-1).content;
  return { blocks, results: blocks.map((block) => block.content), sent: requests[0].tools };
}
