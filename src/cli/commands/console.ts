import type { Command } from "commander";

export function addConsoleCommand(program: Command): void {
  program.command("console").description("open the web console");
}
