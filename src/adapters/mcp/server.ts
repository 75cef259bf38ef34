import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import type { CallToolResult, RequestId } from "@modelcontextprotocol/sdk/types.js";
import { checkFlag, checkOptions } from "../../core/arguments.ts";
import { packageVersion } from "../../core/version.ts";
import { Caller } from "../../tools/caller.ts";
import { type AskPerson, fileTools, type Tool, type ToolResult } from "../../tools/index.ts";
import { hasNativeShell } from "../../workspace/about-files.ts";
import { type Files, filesWith } from "../../workspace/files.ts";
import { serveResources } from "./resources.ts";

export interface McpServerOptions {
  /** Whether the client's user may approve changes under `ask`. Default true, but false over HTTP. */
  elicitation?: boolean | undefined;
  /** Default: `fileTools`. For a shell, give `[...fileTools, executeTool()]`. */
  tools?: readonly Tool[] | undefined;
}

const ELICITATION_TIMEOUT_MS = 10 * 60 * 1000;

const callers = new WeakMap<McpServer, Caller>();

/** Whether a tool is running, or waiting for a person. */
export function isBusy(mcp: McpServer): boolean {
  return Boolean(callers.get(mcp)?.isBusy);
}

function toMcpResult({ text, image, isError }: ToolResult): CallToolResult {
  const content: CallToolResult["content"] = [{ type: "text", text }];
  if (image) content.push({ type: "image", mimeType: image.mimeType, data: image.base64 });
  return { content, ...(isError && { isError }) };
}

/** A dialog that is dismissed, times out or fails leaves the request pending. */
function elicit({ server }: McpServer, files: Files, relatedRequestId: RequestId, signal: AbortSignal): AskPerson {
  return async ({ operation, path, diff }) => {
    const properties = {
      approve: { type: "boolean", title: "Apply this change", default: true },
      reason: { type: "string", title: "Reason" },
    } as const;
    const form = {
      message: `The agent asks to ${operation} ${path}.\n\n${diff}`,
      requestedSchema: { type: "object" as const, properties },
    };
    const answer = await server
      .elicitInput(form, { relatedRequestId, signal, timeout: ELICITATION_TIMEOUT_MS })
      .catch(() => undefined);
    if (!answer || answer.action === "cancel") return undefined;
    const { approve, reason } = answer.content ?? {};
    return {
      approved: answer.action === "accept" && approve !== false,
      by: files.context.userId ?? "the MCP client's user",
      reason: typeof reason === "string" ? reason : undefined,
    };
  };
}

/** An MCP server over one caller's files. Connect it to any transport of the SDK. */
export function mcpServer(files: Files, options: McpServerOptions = {}): McpServer {
  checkOptions(options, ["elicitation", "tools"]);
  const { elicitation = true, tools = fileTools } = options;
  // The string "false", as from an environment variable, must not let users approve their own agents' changes.
  checkFlag("elicitation", elicitation);
  const mcp = new McpServer({ name: "cairnfs", version: packageVersion() }, { instructions: files.describe() });
  const caller = new Caller(files);
  callers.set(mcp, caller);
  // A client may fetch a resource only to show it to its user.
  serveResources(mcp.server, filesWith(files, { outOfSight: true }));
  for (const tool of tools) {
    const { name, title, input, effect, idempotent } = tool;
    // Many clients never show a server's instructions to the model.
    const description = name === "ls" ? `${tool.description}\n\n${files.describe()}` : tool.description;
    const annotations = {
      title,
      readOnlyHint: effect === "read",
      destructiveHint: effect === "change",
      idempotentHint: idempotent,
      openWorldHint: name === "execute" && hasNativeShell(files),
    };
    mcp.registerTool(
      name,
      { title, description, inputSchema: input, annotations },
      async (args, { requestId, signal }) => {
        const canAsk = elicitation && mcp.server.getClientCapabilities()?.elicitation;
        const askPerson = canAsk ? elicit(mcp, files, requestId, signal) : undefined;
        return toMcpResult(await caller.call(tool, args, { signal, askPerson }));
      },
    );
  }
  return mcp;
}
