import type { Tool as AiTool, ModelMessage } from "ai";
import sdk from "ai/package.json" with { type: "json" };
import { invalidArgument } from "../core/errors.ts";
import { type Call, PausedCalls } from "../tools/paused-calls.ts";
import type { ToolResult } from "../tools/tool.ts";
import { chosenTools, type ToolsOptions } from "../tools/toolset.ts";
import type { ApprovalRequest } from "../workspace/approvals/approvals.ts";
import type { Files } from "../workspace/files.ts";
import { latestCalls, type PastCall } from "./ai-sdk/answers.ts";

export * from "../tools/prompt.ts";
export type { ToolsOptions } from "../tools/toolset.ts";

type FileTool = AiTool<Record<string, unknown>, ToolResult>;
type ModelOutput = Awaited<ReturnType<NonNullable<FileTool["toModelOutput"]>>>;

interface CallDetails {
  toolCallId: string;
  messages: ModelMessage[];
}

interface ToolCall {
  toolCallId: string;
  toolName: string;
  input: unknown;
}

/** Version 6 knows only the first form, and later versions warn of it at every step. */
function imagePart({ base64: data, mimeType: mediaType }: NonNullable<ToolResult["image"]>): object {
  if (sdk.version.startsWith("6.")) return { type: "image-data", data, mediaType };
  return { type: "file", data: { type: "data", data }, mediaType };
}

const toModelOutput: FileTool["toModelOutput"] = ({ output: { text, image, isError } }) => {
  if (!image) return { type: isError ? "error-text" : "text", value: text };
  return { type: "content", value: [{ type: "text", text }, imagePart(image)] } as ModelOutput;
};

function rejectedAmong(past: Map<string, PastCall>): PastCall[] {
  return [...past.values()].filter(({ answer }) => answer?.approved === false);
}

/** Tools for `generateText`, `streamText` and `ToolLoopAgent`. A change under `ask` ends the run with an approval request. */
export function aiTools(files: Files, options: ToolsOptions = {}): Record<string, FileTool> {
  const calls = new PausedCalls(files);
  const recorded = new Set<string | undefined>();

  /** Any call is also a chance to record the rejections before it, of which the SDK tells no tool. */
  async function receive(toolName: string, input: unknown, { toolCallId: id, messages }: CallDetails): Promise<Call> {
    const past = latestCalls(calls.possible ? messages : []);
    for (const rejected of rejectedAmong(past)) {
      if (!recorded.has(rejected.questionId)) await calls.reject(rejected, rejected.answer?.reason);
      recorded.add(rejected.questionId);
    }
    const { answer, questionId, hasResult } = past.get(id) ?? {};
    // Once the call has a result, or the conversation has gone on, the same id can only be a new call.
    const isResumed = answer?.approved && !hasResult && messages.at(-1)?.role === "tool";
    return { toolName, id, input, ...(isResumed ? { questionId, approval: answer } : { isNew: true }) };
  }

  return Object.fromEntries(
    chosenTools(options).map((tool): [string, FileTool] => [
      tool.name,
      {
        title: tool.title,
        description: tool.description,
        inputSchema: tool.input,
        needsApproval: async (input, details) => calls.needsApproval(tool, await receive(tool.name, input, details)),
        execute: async (input, details) =>
          calls.run(tool, await receive(tool.name, input, details), details.abortSignal),
        toModelOutput,
      },
    ]),
  );
}

/**
 * What a paused call would change, with its diff. Nothing for a call to another tool. Given the `tool-approval-request`
 * part rather than its `toolCall`, the answer to that part decides this very request, whatever is asked in between.
 */
export async function requestFor(
  files: Files,
  paused: { approvalId: string; toolCall: ToolCall } | ToolCall,
): Promise<ApprovalRequest | undefined> {
  const { approvalId: questionId, toolCall }: { approvalId?: string; toolCall: ToolCall } =
    paused && "toolCall" in paused ? paused : { toolCall: paused };
  if (typeof toolCall?.toolName !== "string")
    throw invalidArgument("Give requestFor the tool-approval-request part. An id alone may name several calls.");
  const { toolName, toolCallId: id, input } = toolCall;
  return new PausedCalls(files).requestFor({ toolName, id, input, questionId });
}

/** Records the rejections in `messages` at once. The tools learn of them only when the model next calls one. */
export async function recordRejections(files: Files, messages: readonly ModelMessage[]): Promise<void> {
  const calls = new PausedCalls(files);
  for (const rejected of rejectedAmong(latestCalls(messages))) await calls.reject(rejected, rejected.answer?.reason);
}
