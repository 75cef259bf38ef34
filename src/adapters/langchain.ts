import { ToolMessage } from "@langchain/core/messages";
import { tool as langChainTool, type StructuredToolInterface } from "@langchain/core/tools";
import { type AgentMiddleware, createMiddleware } from "langchain";
import { z } from "zod";
import { type PromptOptions, systemPrompt } from "../tools/prompt.ts";
import { strictSchemaOf, withoutStrictNulls } from "../tools/strict-schema.ts";
import { appliedResult, callTool, jsonSchemaOf, type Tool, type ToolResult } from "../tools/tool.ts";
import { chosenTools, type ToolsOptions } from "../tools/toolset.ts";
import { checkFiles } from "../workspace/about-files.ts";
import type { Files } from "../workspace/files.ts";
import { parseMemoryOptions } from "../workspace/memory/options.ts";
import { Workspace } from "../workspace/workspace.ts";
import { filesForRun, filesOfCaller, type RunOptions } from "./deepagents/graph-run.ts";
import { withInterrupt } from "./deepagents/interrupts.ts";

export * from "../tools/prompt.ts";
export type { ToolsOptions } from "../tools/toolset.ts";
export { filesForRun, type RunOptions };

/**
 * Adds the folders, the rules and the memory files to the system prompt of every model call, for `createAgent` and
 * `createDeepAgent`. It adds nothing to the graph's state, so no checkpoint holds a copy of the memory.
 */
export function memoryMiddleware(source: Files | Workspace, options: PromptOptions & RunOptions = {}): AgentMiddleware {
  if (!(source instanceof Workspace)) checkFiles(source);
  parseMemoryOptions(options, ["onWarning", "context"]);
  const { context, ...promptOptions } = options;
  return createMiddleware({
    name: "CairnMemoryMiddleware",
    async wrapModelCall(request, handler) {
      const prompt = await systemPrompt(filesForRun(source, { context }), promptOptions);
      const { systemMessage } = request;
      return handler({
        ...request,
        systemMessage: systemMessage.concat(systemMessage.text ? `\n\n${prompt}` : prompt),
      });
    },
  });
}

function interrupting(tool: Tool, callId: string | undefined): Tool {
  if (tool.effect === "read") return tool;
  return {
    ...tool,
    async run(files, input, signal) {
      const outcome = await withInterrupt(files, [tool.name, callId, input], (own) => tool.run(own, input, signal));
      return "text" in outcome ? outcome : appliedResult(outcome);
    },
  };
}

function messageOf({ text, image, isError }: ToolResult, name: string, callId: string): ToolMessage {
  const fields = { name, tool_call_id: callId, status: isError ? "error" : "success" } as const;
  if (!image) return new ToolMessage({ ...fields, content: text });
  const picture = { type: "image", mimeType: image.mimeType, data: image.base64 } as const;
  return new ToolMessage({ ...fields, content: [{ type: "text", text }, picture] });
}

/**
 * Tools for `createAgent` or a `ToolNode`. Given a workspace, each run's `thread_id` and `context` say who is calling.
 * A change under `ask` interrupts the graph if it has a checkpointer.
 */
export function langChainTools(
  source: Files | Workspace,
  options: ToolsOptions & RunOptions = {},
): StructuredToolInterface[] {
  if (!(source instanceof Workspace)) checkFiles(source);
  const callersFiles = filesOfCaller(source, options);
  return chosenTools(options, ["context"]).map((tool) => {
    const schema = jsonSchemaOf(tool);
    return langChainTool(
      async (args, { toolCall, signal }) => {
        const callId: string | undefined = toolCall?.id;
        const input = withoutStrictNulls(args, schema);
        const result = await callTool(interrupting(tool, callId), callersFiles(), input, { signal });
        return callId === undefined ? result.text : messageOf(result, tool.name, callId);
      },
      // LangChain turns strict mode on by itself, as for `responseFormat`, and other models still leave arguments out.
      // So the model is shown the strict schema, LangChain lets any object through, and `callTool` validates it.
      { name: tool.name, description: tool.description, schema: z.looseObject({}).meta({ ...strictSchemaOf(schema) }) },
    );
  });
}
