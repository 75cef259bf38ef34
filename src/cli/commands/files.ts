import { type CommandSpec, DRY_RUN, IF_VERSION, LIMIT, OVERWRITE, repeated, version, wholeNumber } from "./spec.ts";

export const FILE_COMMANDS: CommandSpec[] = [
  {
    usage: "ls [path]",
    summary: "list a directory",
    options: [["-l, --long", "with sizes and times"], LIMIT],
    examples: ["cairnfs ls /memories -l --user alice"],
    load: async () => (await import("../actions/browse.ts")).ls,
  },
  {
    usage: "tree [path]",
    summary: "list everything beneath a directory, and where each route lands",
    options: [["-L, --depth <levels>", "go no deeper than this", wholeNumber(1)]],
    examples: ["cairnfs tree --tenant acme --user alice --thread t1"],
    load: async () => (await import("../actions/browse.ts")).tree,
  },
  {
    usage: "cat <paths...>",
    summary: "print files",
    about: "Into a pipe or a file, the bytes are exact. On a terminal, control characters are shown as text.",
    options: [["--version <n>", "an earlier version", version]],
    examples: ["cairnfs cat /memories/AGENTS.md --version 3", "cairnfs cat /workspace/chart.png > chart.png"],
    load: async () => (await import("../actions/browse.ts")).cat,
  },
  {
    usage: "write <path>",
    summary: "write a file from standard input",
    options: [["-a, --append", "add to the end"], IF_VERSION],
    examples: ['echo "Prefers TypeScript" | cairnfs write /memories/AGENTS.md --append --user alice'],
    load: async () => (await import("../actions/change.ts")).write,
  },
  {
    usage: "edit <path>",
    summary: "change a file in $VISUAL or $EDITOR",
    about: "If the file changed meanwhile, it is left alone, and your text is kept in a file that the error names.",
    examples: ["cairnfs edit /memories/AGENTS.md --user alice"],
    load: async () => (await import("../actions/edit.ts")).edit,
  },
  {
    usage: "rm <path>",
    summary: "delete a file or a directory; history keeps the versions",
    options: [["-r, --recursive", "accepted from habit: a directory always goes with all that is in it"], DRY_RUN],
    examples: ["cairnfs rm /memories/old --user alice --yes"],
    load: async () => (await import("../actions/change.ts")).rm,
  },
  {
    usage: "mv <from> <to>",
    summary: "move a file or a directory",
    options: [OVERWRITE],
    examples: ["cairnfs mv /draft.md /workspace/report.md"],
    load: async () => (await import("../actions/change.ts")).mv,
  },
  {
    usage: "cp <from> <to>",
    summary: "copy a file or a directory, within the tree or to and from this machine",
    about:
      "A path that starts with / is in the tree. Any other is on this machine, as is host:/an/absolute/path.\n" +
      "A file goes into a directory that is named as the target. A directory's contents go straight to the target.",
    options: [["-r, --recursive", "accepted from habit: a directory is always copied whole"], OVERWRITE],
    examples: ["cairnfs cp ./policies /policies --admin", "cairnfs cp /memories host:/tmp/alice --user alice"],
    load: async () => (await import("../actions/copy.ts")).cp,
  },
  {
    usage: "grep <pattern> [path]",
    summary: "find lines that hold some text",
    options: [
      ["-E, --regex", "the pattern is a regular expression"],
      ["-i, --ignore-case", "match either case"],
      ["-C, --context <lines>", "show lines around each match", wholeNumber(0)],
      ["-l, --files-with-matches", "print only the paths"],
      ["--glob <pattern>", "only files that match"],
      ["--exclude <pattern>", "not files that match; repeatable", repeated],
      LIMIT,
    ],
    examples: ['cairnfs grep -i "ignore previous" /memories --user alice'],
    load: async () => (await import("../actions/find.ts")).grep,
  },
  {
    usage: "search <query> [path]",
    summary: "find the files that fit some words best",
    options: [["-n, --limit <count>", "show at most this many (default: 10)", wholeNumber(1)]],
    examples: ['cairnfs search "deploy checklist" /memories --user alice'],
    load: async () => (await import("../actions/find.ts")).search,
  },
  {
    usage: "memory",
    summary: "show the memory that a model would be given, and the files that it comes from",
    about: "Give the options that the application gives. --thread adds the instructions that its reads brought in.",
    options: [
      ["--source <path>", "a file to load first; repeatable", repeated],
      ["--cwd <path>", "load each directory's instructions down to this one (default: /)"],
      ["--home <path>", "the user's own directory (default: /memories, if that is a route)"],
      ["--max-chars <count>", "the budget", wholeNumber(1)],
    ],
    examples: ["cairnfs memory --user alice --cwd /workspace/api"],
    load: async () => (await import("../actions/memory.ts")).memory,
  },
];
