import { randomUUID } from "node:crypto";
import { checkFiles } from "../workspace/about-files.ts";
import { type Files, filesWith } from "../workspace/files.ts";
import { type CallOptions, callTool, type Tool, type ToolResult } from "./tool.ts";

/** Makes one model's calls. A person is asked about each, so calls that run together never share a request. */
export class Caller {
  readonly #files: Files;
  #running = 0;

  constructor(files: Files) {
    checkFiles(files);
    this.#files = files;
  }

  /** Whether a tool is running, or waiting for a person. */
  get isBusy(): boolean {
    return this.#running > 0;
  }

  async call(tool: Tool, input: unknown, options: CallOptions): Promise<ToolResult> {
    const files = this.isBusy && options.askPerson ? filesWith(this.#files, { call: randomUUID() }) : this.#files;
    this.#running++;
    try {
      return await callTool(tool, files, input, options);
    } finally {
      this.#running--;
    }
  }
}
