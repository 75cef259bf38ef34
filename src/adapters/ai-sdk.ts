import type { Tool as AiTool, ModelMessage, ToolApprovalResponse } from "ai";
import { type Call, PausedCalls } from "../tools/paused-calls.ts";
import type { ToolResult } from "../tools/tool.ts";
import { chosenTools, type ToolsOptions } from "../tools/toolset.ts";
import type { ApprovalRequest } from "../workspace/approvals.ts";
import type { Files } from "../workspace/files.ts";

export * from "../tools/prompt.ts";
export type { ToolsOptions } from "../tools/toolset.ts";

type FileTool = AiTool<Record<string, unknown>, ToolResult>;

/** The answers among the tool messages that end a conversation, by the id of the call. Earlier ones are history. */
function latestAnswers(messages: readonly ModelMessage[]): Map<string, ToolApprovalResponse> {
  const end = messages.findLastIndex(({ role }) => role !== "tool") + 1;
  const partsOf = ({ content }: ModelMessage) => (typeof content === "string" ? [] : [...content]);
  const responses = messages
    .slice(end)
    .flatMap(partsOf)
    .filter((part) => part.type === "tool-approval-response");
  const answers = new Map<string, ToolApprovalResponse>();
  if (responses.length === 0) return answers;
  for (const part of messages.slice(0, end).flatMap(partsOf)) {
    if (part.type !== "tool-approval-request") continue;
    const response = responses.find(({ approvalId }) => approvalId === part.approvalId);
    if (response) answers.set(part.toolCallId, response);
  }
  return answers;
}

function callOf(input: unknown, { toolCallId, messages }: { toolCallId: string; messages: ModelMessage[] }): Call {
  const answer = latestAnswers(messages).get(toolCallId);
  // Once the SDK has added the call's result, the same id can only be a new call.
  const last = messages.at(-1);
  const done =
    last?.role === "tool" && last.content.some((part) => part.type === "tool-result" && part.toolCallId === toolCallId);
  return { id: toolCallId, input, approval: answer?.approved && !done ? answer : undefined };
}

const toModelOutput: FileTool["toModelOutput"] = ({ output: { text, image, isError } }) => {
  if (!image) return { type: isError ? "error-text" : "text", value: text };
  return {
    type: "content",
    value: [
      { type: "text", text },
      { type: "image-data", data: image.base64, mediaType: image.mimeType },
    ],
  };
};

/** Tools for `generateText`, `streamText` and `ToolLoopAgent`. A change under `ask` ends the run with an approval request. */
export function aiTools(files: Files, options: ToolsOptions = {}): Record<string, FileTool> {
  const calls = new PausedCalls(files);
  return Object.fromEntries(
    chosenTools(options).map((tool): [string, FileTool] => [
      tool.name,
      {
        title: tool.title,
        description: tool.description,
        inputSchema: tool.input,
        needsApproval: (input, details) => calls.needsApproval(tool, callOf(input, details)),
        execute: (input, details) => calls.run(tool, callOf(input, details), details.abortSignal),
        toModelOutput,
      },
    ]),
  );
}

/** What a paused call would change, with its diff. Nothing for a call to another tool. */
export async function requestFor(files: Files, toolCall: { toolCallId: string }): Promise<ApprovalRequest | undefined> {
  return new PausedCalls(files).requestFor(toolCall.toolCallId);
}

/** Records the rejections that `messages` ends with. The SDK tells only the model of them, so their requests would stay pending. */
export async function recordRejections(files: Files, messages: readonly ModelMessage[]): Promise<void> {
  const calls = new PausedCalls(files);
  for (const [callId, { approved, reason }] of latestAnswers(messages))
    if (!approved) await calls.reject(callId, reason);
}
