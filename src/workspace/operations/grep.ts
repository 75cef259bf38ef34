import type { Candidate, Volume } from "../../backends/backend.ts";
import { checkCount, checkOptions } from "../../core/arguments.ts";
import { tooMuchWork } from "../../core/automaton.ts";
import { Pacer } from "../../core/concurrency.ts";
import { invalidArgument } from "../../core/errors.ts";
import { compileGlobs } from "../../core/glob.ts";
import { byPath, compareText } from "../../core/order.ts";
import { parentOf, ROOT } from "../../core/path.ts";
import type { UntimedEvent } from "../../ledger/ledger.ts";
import { LineMatcher } from "../../text/line-matcher.ts";
import { type LineMatch, Tally } from "../../text/matched-lines.ts";
import type { View } from "../gate/view.ts";
import { findingsIn } from "./inspector.ts";
import { SCAN_OPTIONS, Scan, type ScanOptions } from "./list.ts";
import { notFound, readEvent } from "./read.ts";

export interface GrepOptions extends ScanOptions {
  /** Only files that match. Without a slash it matches names at any depth. */
  glob?: string | undefined;
  /** RE2 syntax. By default the pattern is literal text. */
  regex?: boolean | undefined;
  ignoreCase?: boolean | undefined;
  /** Lines to give before and after each match, at most 100. */
  context?: number | undefined;
}

export interface GrepMatch extends LineMatch {
  path: string;
}

export interface GrepResult {
  /** By path, then by line. */
  matches: GrepMatch[];
  /** There are more matches than the limit, or than one answer can hold. */
  truncated: boolean;
  /** What was not searched, because it is not text, too large, unreadable or too much work for the pattern. */
  skipped: string[];
  /** Those of `skipped` on which the pattern takes too much work, if any. A search of one such file is `too_large`. */
  tooCostly?: string[];
}

type Located = Candidate & { volume: Volume };

const DEFAULT_LIMIT = 1000;
const MAX_CONTEXT_LINES = 100;
const FILES_PER_BATCH = 128;

/** Neighbours from one volume, so that they can be fetched together. */
function batchAt(files: readonly Located[], start: number): Located[] {
  const batch = files.slice(start, start + FILES_PER_BATCH);
  const end = batch.findIndex(({ volume }) => volume !== batch[0]?.volume);
  return end < 0 ? batch : batch.slice(0, end);
}

export async function grep(view: View, pattern: unknown, options: GrepOptions): Promise<GrepResult> {
  checkOptions(options, [...SCAN_OPTIONS, "glob", "regex", "ignoreCase", "context"]);
  const pacer = new Pacer(options.signal);
  const limit = checkCount("limit", options.limit, 1) ?? DEFAULT_LIMIT;
  const context = checkCount("context", options.context) ?? 0;
  if (context > MAX_CONTEXT_LINES) throw invalidArgument(`context can be at most ${MAX_CONTEXT_LINES}.`);
  const matcher = new LineMatcher(pattern, options);
  const target = await view.findStart(options.path ?? ROOT);
  const type = await view.typeOf(target);
  if (!type) throw notFound(target.path);
  const from = type === "directory" ? target.path : parentOf(target.path);
  const scan = new Scan(
    view,
    from,
    options.glob === undefined ? undefined : compileGlobs(options.glob, { from, anyDepth: true }),
    options,
  );

  const files: Located[] = [];
  if (type === "directory") {
    const { literals, ignoreCase } = matcher;
    const searches = view.reach(target).map(async ({ mount, volume, directory }) => {
      for (const { path, binary, state } of await volume.candidates(directory, {
        ...scan.queryFor(mount),
        literals,
        ignoreCase,
      })) {
        if (binary) scan.skipped.push(path);
        else files.push({ path, state, volume });
      }
    });
    await Promise.all(searches);
  } else if (scan.queryFor(target.mount).accept(target.path)) {
    files.push({ path: target.path, volume: view.volumeForFile(target) });
  }

  const matches: GrepMatch[] = [];
  const events: UntimedEvent[] = [{ action: "list", operation: "grep", path: target.path }];
  const tooCostly: string[] = [];
  const tally = new Tally();
  files.sort(byPath);
  for (let done = 0; done < files.length && !tally.fills(limit + 1);) {
    const batch = batchAt(files, done);
    const { volume } = batch[0] as Located;
    const findings = await findingsIn(volume, batch, { matcher, limit: limit + 1 - matches.length, context, pacer });
    for (const [index, finding] of findings.entries()) {
      // A file that changed meanwhile may have fewer matches than were counted, so those after it are needed after all.
      if (finding === "leftOff" && !tally.fills(limit + 1)) break;
      done++;
      const { path } = batch[index] as Located;
      if (finding === "tooCostly" && type !== "directory") throw tooMuchWork(path);
      if (finding === "tooCostly") tooCostly.push(path);
      if (finding === "skipped" || finding === "tooCostly") scan.skipped.push(path);
      if (typeof finding !== "object" || tally.fills(limit + 1)) continue;
      if (matches.length < limit)
        events.push(readEvent("grep", path, volume.space.id, finding.state.key, finding.state.item.version));
      for (const match of finding.result) {
        matches.push({ path, ...match });
        tally.add(match);
      }
    }
  }
  await view.note(events);
  return {
    matches: matches.slice(0, limit),
    truncated: tally.fills(limit + 1),
    skipped: scan.skipped.sort(compareText),
    ...(tooCostly.length > 0 && { tooCostly }),
  };
}
