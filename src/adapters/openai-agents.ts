import { type Tool as AgentTool, tool as agentTool, type RunContext, type RunToolApprovalItem } from "@openai/agents";
import { type Call, PausedCalls } from "../tools/paused-calls.ts";
import { jsonSchemaOf, type Tool, type ToolResult } from "../tools/tool.ts";
import { chosenTools, type ToolsOptions } from "../tools/toolset.ts";
import type { ApprovalRequest } from "../workspace/approvals.ts";
import { type Files, viewOf } from "../workspace/files.ts";

export * from "../tools/prompt.ts";
export type { ToolsOptions } from "../tools/toolset.ts";

function callOf({ name: toolName }: Tool, run: RunContext, input: unknown, callId = ""): Call {
  return { id: callId, input, approval: run.isToolApproved({ toolName, callId }) ? {} : undefined };
}

function outputOf({ text, image }: ToolResult): unknown {
  if (!image) return text;
  return [
    { type: "text", text },
    { type: "image", image: { data: image.base64, mediaType: image.mimeType } },
  ];
}

async function recordRejections(calls: PausedCalls, { name }: Tool, run: RunContext): Promise<void> {
  const { rejected } = run.toJSON().approvals[name] ?? {};
  if (!Array.isArray(rejected)) return;
  for (const callId of rejected) await calls.reject(callId, run.getRejectionMessage(name, callId));
}

/**
 * Tools for an `Agent`. Given a function, one agent serves all users: it is asked for the files of each run.
 * A change under `ask` pauses the run with an interruption.
 */
export function agentTools<Context = unknown>(
  source: Files | ((context: Context) => Files),
  options: ToolsOptions = {},
): AgentTool<Context>[] {
  const mayAsk = typeof source === "function" || viewOf(source).policy.asks;
  const byRun = new WeakMap<RunContext, PausedCalls>();
  const callsOf = (run: RunContext): PausedCalls => {
    const calls =
      byRun.get(run) ?? new PausedCalls(typeof source === "function" ? source(run.context as Context) : source);
    byRun.set(run, calls);
    return calls;
  };
  return chosenTools(options).map((tool) =>
    agentTool({
      name: tool.name,
      description: tool.description,
      // Strict mode would make the model spell out every optional argument. `callTool` validates instead.
      strict: false,
      parameters: { ...jsonSchemaOf(tool), additionalProperties: true },
      // Failures that the model should hear of are results. Anything else may name the host, and ends the run.
      errorFunction: null,
      // The SDK never tells a tool that its call was rejected, but it does ask this before every turn.
      async isEnabled({ runContext }) {
        const calls = callsOf(runContext);
        if (tool.effect !== "read" && calls.possible) await recordRejections(calls, tool, runContext);
        return true;
      },
      // Where it cannot be needed there is no function, since with one the SDK pauses on arguments that are not JSON.
      needsApproval:
        mayAsk &&
        tool.effect !== "read" &&
        ((run, input, callId) => callsOf(run).needsApproval(tool, callOf(tool, run, input, callId))),
      async execute(input, context, details) {
        const run = context as RunContext;
        return outputOf(
          await callsOf(run).run(tool, callOf(tool, run, input, details?.toolCall?.callId), details?.signal),
        );
      },
    }),
  );
}

/** What an interruption would change, with its diff. Nothing for a call to another tool. */
export async function requestFor(files: Files, { rawItem }: RunToolApprovalItem): Promise<ApprovalRequest | undefined> {
  return rawItem.type === "function_call" ? new PausedCalls(files).requestFor(rawItem.callId) : undefined;
}
