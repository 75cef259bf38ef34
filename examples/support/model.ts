import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { ScriptedModel, type Turn } from "./scripted-model.ts";

/**
 * The model that CAIRNFS_MODEL names, such as `anthropic:claude-sonnet-4-5` or `openai:gpt-5`.
 * With OPENAI_BASE_URL set, it is the name of a model on that OpenAI-compatible server. With neither, the script.
 */
export async function chooseModel(script: Record<string, Turn[]>): Promise<BaseChatModel | string> {
  const { CAIRNFS_MODEL: name, OPENAI_BASE_URL: baseURL, OPENAI_API_KEY: apiKey = "none" } = process.env;
  if (!name) {
    console.log("Model: scripted, not a language model. Set CAIRNFS_MODEL to use a real one.\n");
    return new ScriptedModel(script);
  }
  console.log(`Model: ${name}\n`);
  if (!baseURL || name.startsWith("anthropic:")) return name;
  const { ChatOpenAI } = await import("@langchain/openai");
  return new ChatOpenAI({ model: name.replace(/^openai:/, ""), apiKey, configuration: { baseURL } });
}
