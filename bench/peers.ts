import { mkdirSync } from "node:fs";
import { delimiter, dirname } from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { FilesystemBackend } from "deepagents";
import type { Contender } from "./file-operations.ts";

/** It does not fsync, and keeps no history. */
export function deepagentsOnDisk(rootDir: string): Contender {
  // It looks for ripgrep on the PATH, and falls back to a far slower search without it.
  process.env.PATH = `${dirname(rgPath)}${delimiter}${process.env.PATH}`;
  mkdirSync(rootDir, { recursive: true });
  return { name: "deepagents, disk", backend: new FilesystemBackend({ rootDir, virtualMode: true }) };
}
