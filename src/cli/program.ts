import { Command, CommanderError } from "commander";
import { packageVersion } from "../core/version.ts";
import { addConsoleCommand } from "./commands/console.ts";
import { FILE_COMMANDS } from "./commands/files.ts";
import { addMcpCommand } from "./commands/mcp.ts";
import { RECORD_COMMANDS } from "./commands/record.ts";
import { type CommandSpec, field, notEmpty } from "./commands/spec.ts";
import { STORE_COMMANDS } from "./commands/store.ts";
import { safeJson } from "./escapes.ts";
import { EXIT, Failure, failureOf, withoutCredentials } from "./failure.ts";
import { Invocation } from "./invocation.ts";
import { showMigrations } from "./migration-progress.ts";
import { OutputClosed, type Streams, Terminal } from "./terminal.ts";

export interface Host {
  streams: Streams;
  /** Called before every command but the servers, which look after their own output. */
  onStart?(): void;
  /** Called after every command. */
  onEnd?(): void;
}

type Runner = (spec: CommandSpec, args: unknown[], options: object) => Promise<void>;

const GROUPS = { "Files:": FILE_COMMANDS, "The record:": RECORD_COMMANDS, "The store:": STORE_COMMANDS };

const EPILOGUE = `
Examples:
  cairnfs memory --user alice
  cairnfs log /memories/AGENTS.md --user alice
  cairnfs revert RUN

Exit codes:
  0 done, 1 nothing found, 2 bad usage or config, 3 not found, 4 denied, 5 waits for approval,
  6 conflict, 7 store unavailable, 8 damaged, 9 over a limit, 10 not confirmed, 70 unexpected`;

function register(parent: Command, spec: CommandSpec, run: Runner): void {
  const [name = "", ...parameters] = spec.usage.split(" ");
  const command = parent.command(name, { isDefault: spec.isDefault }).summary(spec.summary);
  command.description(spec.about ? `${spec.summary}\n\n${spec.about}` : spec.summary);
  for (const parameter of parameters)
    command.argument(parameter, "", spec.parse?.[parameter.replace(/\W/g, "")] as never);
  for (const [flags, description, parse] of spec.options ?? []) command.option(flags, description, parse as never);
  const examples = spec.examples.map((example) => `  ${example}`);
  command.addHelpText("after", `\nExamples:\n${examples.join("\n")}`);
  for (const subcommand of spec.subcommands ?? []) register(command, subcommand, run);
  if (spec.load) command.action(() => run(spec, command.processedArgs, command.opts()));
}

function buildProgram(args: readonly string[], streams: Streams, run: Runner): Command {
  const program = new Command("cairnfs")
    .description("A working directory and a long-term memory for AI agents")
    .option(
      "--dir <folder>",
      "where to look for the config and keep the defaults (default: the current folder)",
      notEmpty,
    )
    .option("--config <file>", "the config file (default: cairnfs.config.{ts,js,json})", notEmpty)
    .option("--store <url>", "the store (default: sqlite:.cairnfs/store.db)", notEmpty)
    .option("--user <id>", "whose tree to see (default: the operating system's user)", notEmpty)
    .option("--tenant <id>", "the tenant", notEmpty)
    .option("--thread <id>", "the thread", notEmpty)
    .option("--field <name=value>", "another context field that a route or rule reads; repeatable", field)
    .option("--admin", "act without the rules; it is journalled")
    .option("-y, --yes", "do not ask before a destructive change")
    .option("--json", "print JSON")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => void streams.stdout.write(text),
      writeErr: (text) => void streams.stderr.write(text),
      // Commander repeats arguments, which may hold a password. `runProgram` reports them like any other failure.
      outputError: () => {},
    })
    .addHelpText("after", EPILOGUE)
    .exitOverride();
  // Setting up a command takes time, so a line that names one and asks for no help gets no other.
  const isNamed = ({ usage }: CommandSpec): boolean => args.includes(usage.split(" ")[0] as string);
  const needsAll = !Object.values(GROUPS).flat().some(isNamed) || args.some((arg) => /^(?:--help|-h|help)$/.test(arg));
  for (const [heading, specs] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const spec of specs) if (needsAll || isNamed(spec)) register(program, spec, run);
  }
  program.commandsGroup("Servers:");
  addMcpCommand(program);
  addConsoleCommand(program);
  program.commandsGroup("Help:").helpCommand(true);
  // A global option wins wherever it stands, and `cat --version 3` is about a file.
  if (!program.commands.some((command) => args.includes(command.name()))) program.version(packageVersion());
  return program;
}

function usageFailure({ message }: CommanderError): Failure {
  return new Failure("invalid_argument", EXIT.usage, message.replace(/^error: /, "").replace(/\n(?=\(Did you)/, " "));
}

/** Runs one command line and gives its exit code. It never throws. */
export async function runProgram(args: readonly string[], host: Host): Promise<number> {
  const terminal = new Terminal(host.streams);
  let invocation: Invocation | undefined;
  const program = buildProgram(args, host.streams, async (spec, parameters, options) => {
    host.onStart?.();
    invocation = new Invocation(program.opts(), terminal);
    try {
      await (await spec.load?.())?.(invocation, parameters as never, options as never);
    } catch (error) {
      // When the store is down, closing fails too, and the first failure says more.
      await invocation.close().catch(() => {});
      throw error;
    }
    await invocation.close();
  });
  let hasRun = false;
  program.hook("preAction", () => {
    hasRun = true;
  });
  const stopShowingMigrations = showMigrations((line) => void (program.opts().json || terminal.note([line])));
  try {
    await program.parseAsync(args, { from: "user" });
    return invocation?.exitCode ?? EXIT.ok;
  } catch (error) {
    if (error instanceof OutputClosed) return invocation?.exitCode ?? EXIT.ok;
    if (error instanceof CommanderError && /help|version/i.test(error.code)) return error.exitCode && EXIT.usage;
    const failure = error instanceof CommanderError ? usageFailure(error) : failureOf(error);
    const message = withoutCredentials(failure.message, args);
    const path = failure.details.path && withoutCredentials(failure.details.path, args);
    const asJson = safeJson(JSON.stringify({ error: { code: failure.code, message, ...failure.details, path } }));
    await terminal.note([program.opts().json ? asJson : `cairnfs: ${message}`]);
    return failure.exitCode;
  } finally {
    stopShowingMigrations();
    if (hasRun) host.onEnd?.();
  }
}
