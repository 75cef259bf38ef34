import { isUtf8 } from "node:buffer";
import type { Candidate, FileState, Volume } from "../backends/backend.ts";
import { chunksOf, Pacer } from "../core/concurrency.ts";
import type { Path } from "../core/path.ts";
import { asBuffer, bomOf, tryDecode, UTF8 } from "../core/text.ts";
import type { LineMatch, LineMatcher } from "./line-matcher.ts";

/** `skipped`: it is not text, too large or unreadable. Nothing: no line matches. */
export type Finding = { result: LineMatch[]; state: FileState } | "skipped" | undefined;

const FILES_AHEAD = 32;

/** The file's text in the form that the matcher reads, which most files already have. Nothing if it is not text. */
function asUtf8(bytes: Uint8Array, encoding: string): Buffer | undefined {
  if (encoding === UTF8 && !bomOf(bytes) && isUtf8(bytes)) return asBuffer(bytes);
  const text = tryDecode(bytes, encoding);
  return text === undefined ? undefined : Buffer.from(text);
}

/** Finds one grep's matches in files, and reads each file once. */
export class Inspector {
  readonly #matcher: LineMatcher;
  readonly #context: number;
  readonly #findings = new Map<Path, Finding>();
  #matchesAhead = 0;
  #failedAhead = false;

  constructor(matcher: LineMatcher, context: number) {
    this.#matcher = matcher;
    this.#context = context;
  }

  /**
   * For files that are proposed before the order of all is known. It stops once they alone would fill the answer.
   * It never fails: the answer may not need the file, and otherwise `findingsIn` reads it again.
   */
  async lookAhead(volume: Volume, files: readonly Candidate[], limit: number): Promise<void> {
    const pacer = new Pacer();
    for (const batch of chunksOf(files, FILES_AHEAD)) {
      if (this.#failedAhead || this.#matchesAhead >= limit) return;
      try {
        for (const finding of await this.findingsIn(volume, batch, limit))
          if (typeof finding === "object") this.#matchesAhead += finding.result.length;
      } catch {
        this.#failedAhead = true;
      }
      if (pacer.due) await pacer.rest();
    }
  }

  /** One for each file, with its first `limit` matches at least. */
  async findingsIn(volume: Volume, files: readonly Candidate[], limit: number): Promise<Finding[]> {
    const unread = files.filter(({ path }) => !this.#findings.has(path));
    const verdicts = await volume.inspect(unread, (bytes, path) => {
      const utf8 = asUtf8(bytes, volume.encoding);
      if (!utf8) this.#findings.set(path, "skipped");
      const found = utf8 ? this.#matcher.matchesIn(utf8, limit, this.#context) : [];
      return found.length > 0 ? found : undefined;
    });
    for (const [index, { path }] of unread.entries()) {
      const verdict = verdicts[index];
      this.#findings.set(path, verdict === "unreadable" ? "skipped" : (verdict ?? this.#findings.get(path)));
    }
    return files.map(({ path }) => this.#findings.get(path));
  }
}
