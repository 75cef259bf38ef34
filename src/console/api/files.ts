import { z } from "zod";
import { CairnError } from "../../core/errors.ts";
import { escapeGlob } from "../../core/glob.ts";
import type { Path } from "../../core/path.ts";
import { parseSpaceId } from "../../ledger/format/names.ts";
import { limitsOn, realPathOf } from "../../workspace/about-files.ts";
import { type Files, viewOf } from "../../workspace/files.ts";
import type { Child, Input, Layout, Output } from "../protocol.ts";
import { bytesAt, contentOf, encodingAt, fileAddress, unlessGone } from "./content.ts";
import { withLineEndingsOf } from "./line-endings.ts";
import { type Handlers, type OperatorSession, positive, who } from "./operator-session.ts";

const MAX_HITS = 500;
const MAX_RANKED_HITS = 50;
const HIT_CHARS = 200;

const place = z.object({ as: who, path: z.string() });
const change = place.extend({ ifVersion: positive.nullable(), override: z.boolean().optional() });

function layoutOf(files: Files): Layout {
  const { tree, policy } = viewOf(files);
  const namespaceAt = (path: string): string[] | undefined => {
    const space = tree.mountOf(path as Path)?.volume?.space;
    const { kind, namespace } = space ? parseSpaceId(space.id) : {};
    return kind === "store" ? namespace : undefined;
  };
  return {
    routes: files.folders().map((folder) => ({ ...folder, namespace: namespaceAt(folder.path) })),
    rules: policy.layers.flat().map(({ pattern, access }) => ({ pattern, access })),
    closed: tree.mounts.flatMap(({ route, failure }) =>
      failure ? { path: route.template, reason: failure.hint ?? failure.message } : [],
    ),
  };
}

function filesToChange(
  session: OperatorSession,
  purpose: string,
  { as, path, override = false }: z.infer<typeof change>,
): Files {
  // An override lifts a file's limits. It does not reveal what this agent may not see.
  if (override) realPathOf(session.browse(as), path);
  return session.change(as, purpose, { pastRules: override });
}

async function save(session: OperatorSession, input: Input<"save">): Promise<Output<"save">> {
  const { as, path, text, ifVersion } = input;
  const files = filesToChange(session, "edit", input);
  if (ifVersion === null) return files.write(path, text, { ifVersion });
  // As an edit, so that the byte order mark, the encoding, the expiry and a store item's shape all stay.
  const original = (await session.browse(as).read(path, { version: ifVersion })).text;
  return files.edit(path, original, withLineEndingsOf(original, text), { ifVersion });
}

/** The part of a line that shows why it matched. */
function excerpt(line: string, query: string): string {
  const start = Math.max(line.toLowerCase().indexOf(query.toLowerCase()) - 16, 0);
  return `${start > 0 ? "…" : ""}${line.slice(start, start + HIT_CHARS).trim()}`.toWellFormed();
}

async function search(session: OperatorSession, { as, query, mode }: Input<"search">): Promise<Output<"search">> {
  const files = session.browse(as);
  if (mode === "ranked") {
    const { hits } = await files.search(query, { limit: MAX_RANKED_HITS + 1 });
    const rows = hits.slice(0, MAX_RANKED_HITS).map(({ path, snippet }) => ({ path, text: excerpt(snippet, query) }));
    return { rows, more: hits.length > rows.length, skipped: 0 };
  }
  if (mode === "names") {
    const pattern = query.includes("*") ? query : `*${escapeGlob(query)}*`;
    const anywhere = query.startsWith("/") ? pattern.replace(/^\*/, "") : `**/${pattern}`;
    const { entries, truncated } = await files.glob(anywhere, { limit: MAX_HITS });
    return { rows: entries.map(({ path }) => ({ path })), more: truncated, skipped: 0 };
  }
  const found = await files.grep(query, { regex: mode === "regex", ignoreCase: true, limit: MAX_HITS });
  const rows = found.matches.map(({ path, line, text }) => ({ path, line, text: excerpt(text, query) }));
  return { rows, more: found.truncated, skipped: found.skipped.length };
}

export const fileHandlers: Handlers<
  "layout" | "ls" | "file" | "content" | "history" | "diff" | "search" | "save" | "restore" | "delete"
> = {
  layout: { input: z.object({ as: who }), run: (session, { as }) => layoutOf(session.browse(as)) },
  ls: {
    input: place.extend({ after: z.string().optional(), limit: positive }),
    async run(session, { as, path, after, limit }) {
      const files = session.browse(as);
      const { entries, truncated } = await files.ls(path, { after, limit });
      const inherited = limitsOn(files, realPathOf(files, path)).join();
      const rows = entries.map(({ path, type }): Child => {
        const limits = limitsOn(files, path as Path);
        return limits.join() === inherited ? { path, type } : { path, type, limits };
      });
      return { rows, more: truncated };
    },
  },
  file: {
    input: place,
    async run(session, { as, path }) {
      const files = session.browse(as);
      const [newest] = (await unlessGone(files.history(path, { limit: 1 }))) ?? [];
      const version = (await unlessGone(files.stat(path)))?.version ?? null;
      return { version, limits: limitsOn(files, realPathOf(files, path)), newest };
    },
  },
  content: {
    input: fileAddress,
    run: async (session, file) => contentOf(file.path, await bytesAt(session, file), encodingAt(session, file)),
  },
  history: {
    input: place.extend({ limit: positive }),
    async run(session, { as, path, limit }) {
      const versions = await session.browse(as).history(path, { limit: limit + 1 });
      return { rows: versions.slice(0, limit), more: versions.length > limit };
    },
  },
  diff: {
    input: place.extend({ from: z.int().min(0).optional(), to: positive }),
    run: (session, { as, path, from, to }) => session.browse(as).diff(path, { from, to }),
  },
  search: {
    input: z.object({ as: who, query: z.string().min(1), mode: z.enum(["text", "regex", "names", "ranked"]) }),
    run: search,
  },
  save: { input: change.extend({ text: z.string() }), run: save },
  restore: {
    input: change.extend({ version: positive }),
    run: (session, input) =>
      filesToChange(session, "restore", input).restore(input.path, input.version, { ifVersion: input.ifVersion }),
  },
  delete: {
    input: change.extend({ ifVersion: positive }),
    async run(session, input) {
      const { as, path, ifVersion } = input;
      if ((await session.browse(as).stat(path)).type !== "file") throw new CairnError("is_directory", { path });
      await filesToChange(session, "delete", input).delete(path, { ifVersion });
      return {};
    },
  },
};
