import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";

export type ToolCall = [name: string, args: Record<string, unknown>];

/** A reply: parallel tool calls, final text, or a function of the conversation that gives either. */
export type Turn = ToolCall[] | string | ((messages: BaseMessage[]) => ToolCall[] | string);

/** The text of the tool results since the user last spoke. */
export function toolResults(messages: BaseMessage[]): string[] {
  const start = messages.findLastIndex((message) => message.type === "human");
  return messages.slice(start).flatMap((message) => (message.type === "tool" ? message.text : []));
}

/** Not a language model. For each user message it plays that message's turns in order, then repeats the tool results. */
export class ScriptedModel extends BaseChatModel {
  readonly #script: Record<string, Turn[]>;

  constructor(script: Record<string, Turn[]>) {
    super({});
    this.#script = script;
  }

  _llmType(): string {
    return "scripted";
  }

  override bindTools(): this {
    return this;
  }

  async _generate(messages: BaseMessage[]): Promise<ChatResult> {
    const start = messages.findLastIndex((message) => message.type === "human");
    const turnsTaken = messages.slice(start).filter((message) => message.type === "ai").length;
    const turn = this.#script[messages[start]?.text ?? ""]?.[turnsTaken] ?? toolResults(messages).join("\n");
    const reply = typeof turn === "function" ? turn(messages) : turn;
    const calls = typeof reply === "string" ? [] : reply;
    const message = new AIMessage({
      content: typeof reply === "string" ? reply : "",
      tool_calls: calls.map(([name, args], index) => ({ id: `call_${messages.length}_${index}`, name, args })),
    });
    return { generations: [{ text: message.text, message }] };
  }
}
