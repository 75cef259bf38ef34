import type { Command } from "commander";

export function addMcpCommand(program: Command): void {
  program
    .command("mcp")
    .description("serve the files to an MCP client over standard input and output")
    .action(async () => (await import("../mcp.ts")).serveMcp(program.opts()));
}
