import type { Candidate, FileState, Volume } from "../../backends/backend.ts";
import type { Pacer } from "../../core/concurrency.ts";
import type { Path } from "../../core/path.ts";
import { asUtf8 } from "../../core/text.ts";
import type { LineMatcher, Matches } from "../../text/line-matcher.ts";
import { type LineMatch, Tally } from "../../text/matched-lines.ts";

/**
 * `skipped`: it is not text, too large or unreadable. `tooCostly`: see `Matches`. `leftOff`: it was not searched, because
 * the files before it fill the answer. Nothing: no line matches.
 */
export type Finding = { result: LineMatch[]; state: FileState } | "skipped" | "tooCostly" | "leftOff" | undefined;

/** One finding for each file, with its first `limit` matches at least, unless fewer fill an answer. */
export async function findingsIn(
  volume: Volume,
  files: readonly Candidate[],
  { matcher, limit, context, pacer }: { matcher: LineMatcher; limit: number; context: number; pacer: Pacer },
): Promise<Finding[]> {
  const unanswered = new Map<Path, Finding>();
  const judged = new Set<Path>();
  const tally = new Tally();
  const counted = (found: Matches, path: Path): LineMatch[] | undefined => {
    if (found === "tooCostly") return void unanswered.set(path, found);
    for (const match of found) tally.add(match);
    return found.length > 0 ? found : undefined;
  };
  const verdicts = await volume.inspect<LineMatch[]>(files, (bytes, path) => {
    const utf8 = asUtf8(bytes, volume.encoding);
    if (!utf8) return void unanswered.set(path, "skipped");
    // A file that changed meanwhile is judged again.
    if (tally.fills(limit) && !judged.has(path)) return void unanswered.set(path, "leftOff");
    judged.add(path);
    const found = matcher.matchesIn(utf8, limit, context, pacer);
    return found instanceof Promise ? found.then((late) => counted(late, path)) : counted(found, path);
  });
  if (pacer.due) await pacer.rest();
  return files.map(({ path }, index) =>
    verdicts[index] === "unreadable" ? "skipped" : (verdicts[index] ?? unanswered.get(path)),
  );
}
