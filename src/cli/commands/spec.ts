import { InvalidArgumentError } from "commander";
import type { Invocation } from "../invocation.ts";

/** Each action declares the types of its own arguments and options. */
type Action = (call: Invocation, args: never, options: never) => Promise<void>;

type Parser = (text: string, previous: never) => unknown;

export type OptionSpec = readonly [flags: string, description: string, parse?: Parser];

export interface CommandSpec {
  /** The name, then the arguments. */
  usage: string;
  summary: string;
  about?: string;
  /** By argument name. */
  parse?: Record<string, Parser>;
  options?: readonly OptionSpec[];
  examples: readonly string[];
  /** Loads the command's code, which no other command pays for. */
  load?: () => Promise<Action>;
  subcommands?: readonly CommandSpec[];
  isDefault?: boolean;
}

const SECONDS = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 } as const;
const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?)?$/;

/** An empty value is nearly always a shell variable that was not set. */
export function notEmpty(text: string): string {
  if (text === "") throw new InvalidArgumentError("It is empty.");
  return text;
}

export function wholeNumber(min: number): (text: string) => number {
  return (text) => {
    if (!/^\d{1,15}$/.test(text) || Number(text) < min)
      throw new InvalidArgumentError(`Give a whole number, ${min} or more.`);
    return Number(text);
  };
}

/** As `log` prints it, or without the "v". */
export const version = (text: string): number => wholeNumber(0)(text.replace(/^v/, ""));

export function oneOf(choices: readonly string[]): (text: string) => string {
  return (text) => {
    if (!choices.includes(text)) throw new InvalidArgumentError(`Choose from: ${choices.join(", ")}.`);
    return text;
  };
}

export const repeated = (text: string, previous: string[] = []): string[] => [...previous, text];

export function field(text: string, previous: Record<string, string> = {}): Record<string, string> {
  const [, name, value] = /^(\w+)=(.+)$/s.exec(text) ?? [];
  if (!name || !value) throw new InvalidArgumentError("Give a name and a value, as in projectId=apollo.");
  if (["userId", "tenantId", "threadId", "runId", "operator"].includes(name))
    throw new InvalidArgumentError("Use --user, --tenant or --thread. The run and the operator are the command's own.");
  return { ...previous, [name]: value };
}

function secondsIn(text: string): number | undefined {
  const [, count, unit] = /^(\d{1,9})([smhdw])$/.exec(text) ?? [];
  return unit ? Number(count) * SECONDS[unit as keyof typeof SECONDS] : undefined;
}

/** In seconds. */
export function duration(text: string): number {
  const seconds = secondsIn(text) ?? secondsIn(`${text}s`);
  if (!seconds) throw new InvalidArgumentError("Give a length of time such as 90s, 30m, 12h or 7d.");
  return seconds;
}

/** Without a zone a time is in UTC, like the times that commands print. */
export function moment(text: string): Date {
  const ago = secondsIn(text);
  if (ago !== undefined) return new Date(Date.now() - ago * 1000);
  const [, day, clock = "00:00", zone = "Z"] = ISO_TIME.exec(text) ?? [];
  const at = new Date(`${day}T${clock}${zone}`);
  // Date takes February 30 for a day in March.
  if (!day || Number.isNaN(at.getTime()) || !new Date(day).toISOString().startsWith(day))
    throw new InvalidArgumentError("Give a time such as 2027-01-31, 2027-01-31T09:00Z, or 2h for two hours ago.");
  return at;
}

export const LIMIT: OptionSpec = ["-n, --limit <count>", "show at most this many", wholeNumber(1)];
export const DRY_RUN: OptionSpec = ["--dry-run", "show what would happen, and change nothing"];
export const OVERWRITE: OptionSpec = ["-f, --overwrite", "replace files that are there"];
export const IF_VERSION: OptionSpec = [
  "--if-version <n>",
  "only if it is at this version; 0 for only if it is new",
  version,
];
