import { type Command, InvalidArgumentError } from "commander";

function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("A port is from 0 to 65535.");
  return Number(text);
}

const HELP = `
It prints a link that signs one browser in, once. To choose the token yourself, set CAIRNFS_CONSOLE_TOKEN.

Examples:
  cairnfs console --demo
  cairnfs console --tenant acme --user alice
  cairnfs console --store postgres://localhost/agents --port 4280 --operator dana`;

export function addConsoleCommand(program: Command): void {
  program
    .command("console")
    .description("serve the web console: files, runs, approvals and the store")
    .option("--demo", "use made-up data, in memory")
    .option("--port <number>", "the port (default: any free one)", parsePort)
    .option("--host <address>", "the address to listen on (default: 127.0.0.1)")
    .option("--allow-host <names...>", "other names that the console is reached by")
    .option("--operator <name>", "your name, for the journal (default: the operating system's user)")
    .addHelpText("after", HELP)
    .action(async (_, command: Command) => (await import("../console.ts")).serveConsole(command.optsWithGlobals()));
}
