import type { Candidate, FileState, Volume } from "../../backends/backend.ts";
import type { Pacer } from "../../core/concurrency.ts";
import type { Path } from "../../core/path.ts";
import { asUtf8 } from "../../core/text.ts";
import type { LineMatcher, Matches } from "../../text/line-matcher.ts";
import { type LineMatch, Tally } from "../../text/matched-lines.ts";

/** `skipped`: it is not text, too large or unreadable. `tooCostly`: see `Matches`. Nothing: no line matches. */
export type Finding = { result: LineMatch[]; state: FileState } | "skipped" | "tooCostly" | undefined;

/** Finds one grep's matches in files, and reads each file once. */
export class Inspector {
  readonly #matcher: LineMatcher;
  readonly #context: number;
  readonly #findings = new Map<Path, Finding>();
  readonly #pacer: Pacer;

  constructor(matcher: LineMatcher, context: number, pacer: Pacer) {
    this.#matcher = matcher;
    this.#context = context;
    this.#pacer = pacer;
  }

  /** What is known of a file so far, without reading it. */
  known(path: Path): Finding {
    return this.#findings.get(path);
  }

  /**
   * One for each file, with its first `limit` matches at least, unless fewer fill an answer.
   * It leaves off the last files if those before them fill the answer, so ask again for any that are still needed.
   */
  async findingsIn(volume: Volume, files: readonly Candidate[], limit: number): Promise<Finding[]> {
    const unread = files.filter(({ path }) => !this.#findings.has(path));
    const tally = new Tally();
    const judged: Path[] = [];
    const leftOff = new Set<Path>();
    const counted = (found: Matches, path: Path): LineMatch[] | undefined => {
      if (found === "tooCostly") return void this.#findings.set(path, found);
      for (const match of found) tally.add(match);
      return found.length > 0 ? found : undefined;
    };
    const verdicts = await volume.inspect<LineMatch[]>(unread, (bytes, path) => {
      const utf8 = asUtf8(bytes, volume.encoding);
      if (!utf8) return void this.#findings.set(path, "skipped");
      // A file that changed meanwhile is judged again.
      if (tally.fills(limit) && !judged.includes(path)) return void leftOff.add(path);
      judged.push(path);
      const found = this.#matcher.matchesIn(utf8, limit, this.#context, this.#pacer);
      return found instanceof Promise ? found.then((late) => counted(late, path)) : counted(found, path);
    });
    for (const [index, { path }] of unread.entries()) {
      const verdict = verdicts[index];
      if (leftOff.has(path)) continue;
      this.#findings.set(path, verdict === "unreadable" ? "skipped" : (verdict ?? this.#findings.get(path)));
    }
    if (this.#pacer.due) await this.#pacer.rest();
    const end = leftOff.size > 0 ? files.findIndex(({ path }) => leftOff.has(path)) : -1;
    return (end < 0 ? files : files.slice(0, end)).map(({ path }) => this.#findings.get(path));
  }
}
