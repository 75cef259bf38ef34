import { type CommandSpec, DRY_RUN, notEmpty, OVERWRITE } from "./spec.ts";

export const STORE_COMMANDS: CommandSpec[] = [
  {
    usage: "init",
    summary: "write a commented cairnfs.config.ts, and create its store",
    examples: ["cairnfs init", "cairnfs init --store sqlite:agent.db"],
    load: async () => (await import("../actions/init.ts")).init,
  },
  {
    usage: "doctor",
    summary: "check the config, the connection, the format version and each route",
    examples: ["cairnfs doctor --tenant acme --user alice"],
    load: async () => (await import("../actions/doctor.ts")).doctor,
  },
  {
    usage: "export",
    summary: "print all that is held about the --user or --tenant, as JSON",
    options: [["-o, --output <file>", "write it to a file that only you can read", notEmpty], OVERWRITE],
    examples: ["cairnfs export --user alice -o alice.json"],
    load: async () => (await import("../actions/privacy.ts")).exportParty,
  },
  {
    usage: "erase",
    summary: "remove all that is held about the --user or --tenant, for good",
    options: [DRY_RUN],
    examples: ["cairnfs erase --user alice --dry-run", "cairnfs erase --tenant acme --yes"],
    load: async () => (await import("../actions/privacy.ts")).erase,
  },
  {
    usage: "gc",
    summary: "remove what has expired, and history that is past the config's retention",
    examples: ["cairnfs gc --yes"],
    load: async () => (await import("../actions/privacy.ts")).gc,
  },
];
