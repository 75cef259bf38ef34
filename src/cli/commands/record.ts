import type { Action } from "../../ledger/format/records.ts";
import type { RequestStatus } from "../../ledger/format/request-record.ts";
import {
  type CommandSpec,
  DRY_RUN,
  LIMIT,
  moment,
  notEmpty,
  type OptionSpec,
  OVERWRITE,
  oneOf,
  version,
} from "./spec.ts";

const ACTIONS: Action[] = [
  ...([
    "read",
    "list",
    "denied",
    "execute",
    "requested",
    "approved",
    "rejected",
    "stale",
    "renew",
    "prune",
    "erase",
  ] as const),
  ...([
    "write",
    "edit",
    "append",
    "delete",
    "move",
    "copy",
    "restore",
    "revert",
    "import",
    "expire",
    "external",
  ] as const),
];
const STATUSES: (RequestStatus | "all")[] = ["pending", "approved", "applied", "rejected", "stale", "all"];

const PERIOD: OptionSpec[] = [
  ["--since <time>", "from this time on: 2027-01-31, 2027-01-31T09:00Z, or 2h for two hours ago", moment],
  ["--until <time>", "before this time", moment],
];
const JOURNAL_FILTERS: OptionSpec[] = [
  ["--run <id>", "only this run", notEmpty],
  ["--path <path>", "only this file or directory"],
  ["--action <action>", "only this action, such as read, write or denied", oneOf(ACTIONS)],
  ...PERIOD,
];
const DECISION: OptionSpec[] = [
  ["--reason <text>", "why; the agent is told"],
  ["--by <name>", "who decided (default: the operating system's user)", notEmpty],
];
const NARROWED = "It covers everyone, unless --user, --tenant or --thread narrows it.";

export const RECORD_COMMANDS: CommandSpec[] = [
  {
    usage: "log <path>",
    summary: "list a file's versions, newest first",
    options: [LIMIT],
    examples: ["cairnfs log /memories/AGENTS.md --user alice"],
    load: async () => (await import("../actions/history.ts")).log,
  },
  {
    usage: "diff <path> [from] [to]",
    summary: "compare two versions of a file",
    about: "With no version, it shows the last change. With one, what has changed since. Version 0 is no file.",
    parse: { from: version, to: version },
    examples: ["cairnfs diff /memories/AGENTS.md", "cairnfs diff /memories/AGENTS.md 2 5"],
    load: async () => (await import("../actions/history.ts")).diff,
  },
  {
    usage: "restore <path> <version>",
    summary: "write an earlier version as a new one",
    parse: { version },
    examples: ["cairnfs restore /memories/AGENTS.md 2 --user alice"],
    load: async () => (await import("../actions/history.ts")).restore,
  },
  {
    usage: "runs",
    summary: "list runs, newest first",
    about: NARROWED,
    options: [["--agents", "leave out the runs of operators"], ...PERIOD, LIMIT],
    examples: ["cairnfs runs --tenant acme --since 2h --agents"],
    load: async () => (await import("../actions/runs.ts")).runs,
  },
  {
    usage: "explain <run>",
    summary: "show what a run read, changed, was refused and asked for",
    about: "If several tenants or users had this run id, it says whose each row is. --tenant and --user narrow it.",
    examples: ["cairnfs explain RUN", "cairnfs explain RUN --tenant acme"],
    load: async () => (await import("../actions/runs.ts")).explain,
  },
  {
    usage: "revert <run>",
    summary: "undo a run's changes, as new versions",
    about: "The rules do not apply. A file that someone else has changed since is left alone, and the exit code is 6.",
    options: [DRY_RUN, ["--everyone", "if several tenants or users had this run id, undo it for them all"]],
    examples: ["cairnfs revert RUN --dry-run", "cairnfs revert RUN --tenant acme --yes"],
    load: async () => (await import("../actions/runs.ts")).revert,
  },
  {
    usage: "approvals",
    summary: "list, approve and reject the changes that wait for a person",
    examples: ["cairnfs approvals", "cairnfs approvals show ID", 'cairnfs approvals approve ID --reason "Checked"'],
    subcommands: [
      {
        usage: "list",
        isDefault: true,
        summary: "list the requests that wait, oldest first",
        options: [["--status <status>", `others: ${STATUSES.join(", ")}`, oneOf(STATUSES)]],
        examples: ["cairnfs approvals list --tenant acme --status all"],
        load: async () => (await import("../actions/approvals.ts")).list,
      },
      {
        usage: "show <id>",
        summary: "show a request and its diff",
        examples: ["cairnfs approvals show ID"],
        load: async () => (await import("../actions/approvals.ts")).show,
      },
      {
        usage: "approve <id>",
        summary: "apply a request",
        options: DECISION,
        examples: ['cairnfs approvals approve ID --reason "Checked"'],
        load: async () => (await import("../actions/approvals.ts")).approve,
      },
      {
        usage: "reject <id>",
        summary: "turn a request down",
        options: DECISION,
        examples: ['cairnfs approvals reject ID --reason "Names a customer"'],
        load: async () => (await import("../actions/approvals.ts")).reject,
      },
    ],
  },
  {
    usage: "journal",
    summary: "search or export the journal",
    examples: ["cairnfs journal --action denied --since 1d", "cairnfs journal export > journal.jsonl"],
    subcommands: [
      {
        usage: "search",
        isDefault: true,
        summary: "list entries, oldest first",
        about: `${NARROWED} --limit keeps the newest.`,
        options: [...JOURNAL_FILTERS, LIMIT],
        examples: ["cairnfs journal search --path /memories --user alice -n 50"],
        load: async () => (await import("../actions/journal.ts")).search,
      },
      {
        usage: "export",
        summary: "stream entries as JSON Lines, in order within each run",
        about: NARROWED,
        options: JOURNAL_FILTERS,
        examples: ["cairnfs journal export --tenant acme > acme.jsonl"],
        load: async () => (await import("../actions/journal.ts")).exportLines,
      },
    ],
  },
  {
    usage: "verify",
    summary: "check the journal's chains and every version's content",
    about:
      "A saved head, kept where the store's writers cannot reach, also reveals a journal that was rewritten whole.",
    options: [
      ["--head <file>", "check against a head that was saved earlier", notEmpty],
      ["--save-head <file>", "save the present head, if all is well", notEmpty],
      OVERWRITE,
    ],
    examples: ["cairnfs verify --save-head head.json", "cairnfs verify --head head.json --save-head head.json"],
    load: async () => (await import("../actions/verify.ts")).verify,
  },
];
