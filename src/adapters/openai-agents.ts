import { type Tool as AgentTool, tool as agentTool, type RunContext, type RunToolApprovalItem } from "@openai/agents";
import { type Call, PausedCalls } from "../tools/paused-calls.ts";
import { jsonSchemaOf, type Tool, type ToolResult } from "../tools/tool.ts";
import { chosenTools, type ToolsOptions } from "../tools/toolset.ts";
import { mayAsk } from "../workspace/about-files.ts";
import type { ApprovalRequest } from "../workspace/approvals/approvals.ts";
import type { Files } from "../workspace/files.ts";

export * from "../tools/prompt.ts";
export type { ToolsOptions } from "../tools/toolset.ts";

interface RunCalls {
  calls: PausedCalls;
  /** The rejections that this process has recorded for the run. */
  recorded: Set<string>;
}

function callOf({ name: toolName }: Tool, run: RunContext, input: unknown, callId = ""): Call {
  return { toolName, id: callId, input, approval: run.isToolApproved({ toolName, callId }) ? {} : undefined };
}

function outputOf({ text, image }: ToolResult): unknown {
  if (!image) return text;
  return [
    { type: "text", text },
    { type: "image", image: { data: image.base64, mediaType: image.mimeType } },
  ];
}

/** A run lists its rejections to its end, by when another run may wait under the same id. So each is recorded once. */
async function recordRejections({ calls, recorded }: RunCalls, { name }: Tool, run: RunContext): Promise<void> {
  const { rejected } = run.toJSON().approvals[name] ?? {};
  for (const callId of Array.isArray(rejected) ? rejected : []) {
    const key = JSON.stringify([name, callId]);
    if (!recorded.has(key)) await calls.rejectById(name, callId, run.getRejectionMessage(name, callId));
    recorded.add(key);
  }
}

function argumentsOf(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    // The SDK pauses on these without asking the tool, so no request goes with them.
    return undefined;
  }
}

/**
 * Tools for an `Agent`. Given a function, one agent serves all users: it is asked for the files of each run.
 * A change under `ask` pauses the run with an interruption.
 */
export function agentTools<Context = unknown>(
  source: Files | ((context: Context) => Files),
  options: ToolsOptions = {},
): AgentTool<Context>[] {
  const mayPause = typeof source === "function" || mayAsk(source);
  const byRun = new WeakMap<RunContext, RunCalls>();
  const stateOf = (run: RunContext): RunCalls => {
    const state = byRun.get(run) ?? {
      calls: new PausedCalls(typeof source === "function" ? source(run.context as Context) : source),
      recorded: new Set(),
    };
    byRun.set(run, state);
    return state;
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
        const state = stateOf(runContext);
        if (tool.effect !== "read" && state.calls.possible) await recordRejections(state, tool, runContext);
        return true;
      },
      // Where it cannot be needed there is no function, since with one the SDK pauses on arguments that are not JSON.
      needsApproval:
        mayPause &&
        tool.effect !== "read" &&
        ((run, input, callId) => stateOf(run).calls.needsApproval(tool, callOf(tool, run, input, callId))),
      async execute(input, context, details) {
        const run = context as RunContext;
        return outputOf(
          await stateOf(run).calls.run(tool, callOf(tool, run, input, details?.toolCall?.callId), details?.signal),
        );
      },
    }),
  );
}

/** What an interruption would change, with its diff. Nothing for a call to another tool. */
export async function requestFor(files: Files, { rawItem }: RunToolApprovalItem): Promise<ApprovalRequest | undefined> {
  if (rawItem.type !== "function_call") return undefined;
  const { name: toolName, callId: id, arguments: json } = rawItem;
  return new PausedCalls(files).requestFor({ toolName, id, input: argumentsOf(json) });
}
