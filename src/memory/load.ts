import { invalidArgument } from "../core/errors.ts";
import type { Files } from "../workspace/files.ts";

export type MemoryOptions = object;
export type Memory = object;

export async function loadMemory(_files: Files, _options: MemoryOptions): Promise<Memory> {
  throw invalidArgument("Memory files are not built yet.");
}
