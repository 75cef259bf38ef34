#!/usr/bin/env node
import { Command } from "commander";
import { packageVersion } from "../core/version.ts";
import { addConsoleCommand } from "./commands/console.ts";
import { addMcpCommand } from "./commands/mcp.ts";

const program = new Command("cairnfs")
  .description("A working directory and a long-term memory for AI agents")
  .version(packageVersion())
  .option("--dir <folder>", "where to look for the config and keep the defaults (default: the current folder)")
  .option("--config <file>", "the config file (default: cairnfs.config.{ts,js,json})")
  .option("--store <url>", "the store (default: sqlite:.cairnfs/store.db)")
  .option("--user <id>", "the user (default: the operating system's)")
  .option("--tenant <id>", "the tenant")
  .option("--thread <id>", "the thread")
  .option("--json", "print JSON")
  .configureHelp({ showGlobalOptions: true });

addMcpCommand(program);
addConsoleCommand(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(`cairnfs: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
}
