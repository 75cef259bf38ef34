import { z } from "zod";
import { CairnError } from "../../core/errors.ts";
import type { Journal, JournalEntry, Run } from "../../ledger/journal/journal.ts";
import type { Output, Step, Who } from "../protocol.ts";
import { fileAddress, journalledDiff, unlessGone } from "./content.ts";
import { type Handlers, type OperatorSession, positive, source } from "./operator-session.ts";

const RUNS_FOR_IDENTITIES = 1000;
const DIFFS_IN_PREVIEW = 50;

const runId = z.string().min(1);

const isChange = ({ action, version }: JournalEntry): boolean => version !== undefined && action !== "read";

/** The newest runs that pass a test. It reads further back only while it has too few. */
async function newestRuns(journal: Journal, wanted: (run: Run) => boolean, count: number): Promise<Run[]> {
  for (let limit = 2 * count; ; limit *= 8) {
    const runs = await journal.runs({ limit });
    const found = runs.filter(wanted);
    if (found.length >= count || runs.length < limit) return found.slice(0, count);
  }
}

async function entriesOf(session: OperatorSession, runId: string): Promise<JournalEntry[]> {
  const entries = await session.workspace.journal.search({ runId });
  if (entries.length === 0) throw new CairnError("not_found", { path: `Run ${JSON.stringify(runId)}` });
  return entries;
}

function timelineOf(entries: readonly JournalEntry[]): Output<"run"> {
  const actors = new Map<string, number>();
  const steps = entries.map((entry): Step => {
    const { context, paths, hash, ...step } = entry;
    const name = JSON.stringify(context);
    const actor = actors.getOrInsertComputed(name, () => actors.size);
    const effect = hash === undefined ? "deleted" : "written";
    return { ...step, actor, listed: paths?.length, effect: isChange(entry) ? effect : undefined };
  });
  return { contexts: [...actors.keys()].map((name): Who => JSON.parse(name)), steps };
}

/** From how the run left a file to how it found it. Nothing if one path stood for several files, or history is gone. */
async function undoingDiff(session: OperatorSession, changes: readonly JournalEntry[]): Promise<string | undefined> {
  const [first, last] = [changes[0], changes.at(-1)];
  if (!first?.source || !first.path || !first.version || !last?.version) return undefined;
  if (new Set(changes.map((change) => JSON.stringify(change.source))).size > 1) return undefined;
  const file = { as: first.context, path: first.path, source: first.source };
  return unlessGone(journalledDiff(session, file, last.version, first.created ? 0 : first.version - 1));
}

export const runHandlers: Handlers<"identities" | "runs" | "run" | "stepDiff" | "previewRevert" | "revert"> = {
  identities: {
    input: z.strictObject({}),
    async run(session) {
      const runs = await session.workspace.journal.runs({ limit: RUNS_FOR_IDENTITIES });
      const names = runs.flatMap(({ context: { runId: _, operator, ...ids } }) =>
        operator === undefined ? JSON.stringify(ids) : [],
      );
      return [...new Set(names)].map((name): Who => JSON.parse(name));
    },
  },
  runs: {
    input: z.object({ by: z.enum(["agents", "operators"]), filter: z.string(), limit: positive }),
    async run(session, { by, filter, limit }) {
      const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
      const wanted = ({ context }: Run): boolean =>
        (context.operator !== undefined) === (by === "operators") &&
        words.every((word) => Object.values(context).join("\n").toLowerCase().includes(word));
      const runs = await newestRuns(session.workspace.journal, wanted, limit + 1);
      return { rows: runs.slice(0, limit), more: runs.length > limit };
    },
  },
  run: { input: z.object({ runId }), run: async (session, input) => timelineOf(await entriesOf(session, input.runId)) },
  stepDiff: {
    input: fileAddress.extend({ version: positive, source, created: z.boolean() }),
    run: (session, file) => journalledDiff(session, file, file.created ? 0 : file.version - 1, file.version),
  },
  previewRevert: {
    input: z.object({ runId }),
    async run(session, input) {
      const changes = (await entriesOf(session, input.runId)).filter(isChange);
      const { reverted, conflicts } = await session.workspace.revert(input.runId, { dryRun: true });
      const previews = reverted.map(async (path, index) => {
        const ownChanges = index < DIFFS_IN_PREVIEW ? changes.filter((change) => change.path === path) : [];
        return { path, diff: await undoingDiff(session, ownChanges) };
      });
      return { reverted: await Promise.all(previews), conflicts, changes: changes.length };
    },
  },
  revert: {
    input: z.object({ runId, changes: z.int().min(0) }),
    async run(session, input) {
      if ((await entriesOf(session, input.runId)).filter(isChange).length !== input.changes) {
        const hint = "It has made more changes since the preview. Nothing was reverted. Look at the preview again.";
        throw new CairnError("conflict", { path: `Run ${JSON.stringify(input.runId)}`, hint });
      }
      return session.workspace.revert(input.runId, { by: session.operator });
    },
  },
};
