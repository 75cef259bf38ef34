import { z } from "zod";
import { CairnError, type ErrorCode } from "../core/errors.ts";
import type { ApprovalRequest } from "../workspace/approvals/approvals.ts";
import type { Files } from "../workspace/files.ts";
import { type AskPerson, settleRequest } from "./approval.ts";

export interface ToolResult {
  text: string;
  image?: { mimeType: string; base64: string };
  isError?: true;
  /** The change waits for a person under this id. */
  approvalId?: string;
}

export type NextSteps = Partial<Record<ErrorCode, string>>;

export interface Tool<Input extends z.ZodObject = z.ZodObject> {
  name: string;
  title: string;
  description: string;
  input: Input;
  /** `add` never loses anything; `change` may replace or remove what is there. */
  effect: "read" | "add" | "change";
  /** A second identical call changes nothing more. */
  idempotent: boolean;
  /** It acts through `files` alone, so it can be rehearsed to learn whether a call needs approval. */
  filesOnly?: boolean;
  /** Advice on failures, where the usual advice would name tools that the model lacks. */
  nextSteps?: NextSteps;
  run(files: Files, input: z.output<Input>, signal?: AbortSignal): Promise<ToolResult>;
}

export interface CallOptions {
  /** Without it, the model is told that a change under `ask` is pending. */
  askPerson?: AskPerson | undefined;
  signal?: AbortSignal | undefined;
}

/** No result is much longer than this. What is left out is always announced. */
export const MAX_RESULT_CHARS = 40_000;

const PATHS_NAMED = 20;

const NEXT_STEPS: NextSteps = {
  not_found: "Use ls or glob to find the right path.",
  exists: "Choose another name, or edit the file.",
  is_directory: "Use ls to see what is in it, and name a file.",
  not_directory: "Use read_file for a file.",
  missing_identity: "You cannot fix this. Use another folder, or tell the user.",
  unavailable: "Your files are not lost. Try again shortly, and tell the user if it keeps failing.",
  corrupt: "Tell the user.",
  too_large: "Work in smaller parts.",
};

export function defineTool<Input extends z.ZodObject>(tool: Tool<Input>): Tool {
  return { filesOnly: true, ...tool };
}

/** What a model is told about a failure: the virtual path, the cause and its next step. */
export function errorText(error: CairnError, nextSteps?: NextSteps): string {
  return [error.message, nextSteps?.[error.code] ?? NEXT_STEPS[error.code], `[${error.code}]`]
    .filter(Boolean)
    .join(" ");
}

/** Anything but a `CairnError` is thrown on: a bug, an abort or an interrupt. */
export function failure(error: unknown, nextSteps?: NextSteps): ToolResult {
  if (!(error instanceof CairnError)) throw error;
  const pending = error.code === "approval_required" && error.approvalId;
  return { text: `Error: ${errorText(error, nextSteps)}`, isError: true, ...(pending && { approvalId: pending }) };
}

export function appliedResult({ paths }: ApprovalRequest): ToolResult {
  return {
    text: `A person approved the change, and it was applied to ${paths.slice(0, PATHS_NAMED).join(", ")}${paths.length > PATHS_NAMED ? " and more" : ""}.`,
  };
}

export function jsonSchemaOf({ input }: Tool): {
  type: "object";
  properties: Record<string, object>;
  required: string[];
} {
  const { $schema: _dialect, properties = {}, required = [], ...rest } = z.toJSONSchema(input, { io: "input" });
  return { ...rest, type: "object", properties: properties as Record<string, object>, required };
}

/** Validates the input and runs the tool. A `CairnError` becomes a result, so that the model can carry on. */
export async function callTool(
  tool: Tool,
  files: Files,
  rawInput: unknown,
  { askPerson, signal }: CallOptions = {},
): Promise<ToolResult> {
  const parsed = tool.input.safeParse(rawInput);
  if (!parsed.success) return failure(new CairnError("invalid_argument", { hint: z.prettifyError(parsed.error) }));
  try {
    return await tool.run(files, parsed.data, signal);
  } catch (error) {
    const result = failure(error, tool.nextSteps);
    if (!askPerson || !result.approvalId) return result;
    return settleRequest(files, result.approvalId, askPerson).then(appliedResult, failure);
  }
}

/** As many whole lines as fit in a result, then a notice if anything was left out. */
export function fitLines(lines: readonly string[], truncated: boolean, advice: string): string {
  let chars = 0;
  const overflow = lines.findIndex((line) => {
    chars += line.length + 1;
    return chars > MAX_RESULT_CHARS;
  });
  const shown = overflow < 0 ? lines : lines.slice(0, Math.max(overflow, 1));
  return [...shown, ...(truncated || shown.length < lines.length ? [`[There is more. ${advice}]`] : [])].join("\n");
}
