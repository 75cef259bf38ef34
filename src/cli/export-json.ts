import type { StreamedExport } from "../workspace/privacy/export.ts";
import type { StreamedFile } from "../workspace/privacy/export-files.ts";

export interface ExportCounts {
  files: number;
  journalEntries: number;
  requests: number;
}

/** Text is passed on in pieces of about this length, since each piece costs its reader a turn or a write. */
const PIECE_CHARS = 64 * 1024;

type List<T> = Iterable<T> | AsyncIterable<T>;

/** Writes an export as one JSON document, with a line for each file, version, entry and request. */
export class ExportJson implements AsyncIterable<string> {
  /** What has been written so far. */
  readonly counts: ExportCounts = { files: 0, journalEntries: 0, requests: 0 };
  readonly #held: StreamedExport;
  #text = "";

  constructor(held: StreamedExport) {
    this.#held = held;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<string> {
    const { party, exportedAt, files, journal, approvals, left } = this.#held;
    this.#text = `{\n  "party": ${JSON.stringify(party)},\n  "exportedAt": ${JSON.stringify(exportedAt)},\n  "files": `;
    yield* this.#list(files, "  ", "files", (file) => this.#file(file));
    this.#text += ',\n  "journal": ';
    yield* this.#list(journal, "  ", "journalEntries");
    this.#text += ',\n  "approvals": ';
    yield* this.#list(approvals, "  ", "requests");
    if (left) {
      this.#text += ',\n  "left": ';
      yield* this.#list(left, "  ");
    }
    yield `${this.#text}\n}\n`;
  }

  async *#file({ history, ...file }: StreamedFile): AsyncGenerator<string> {
    this.#text += `${JSON.stringify(file).slice(0, -1)},"history":`;
    yield* this.#list(history, "    ");
    this.#text += "}";
  }

  async *#list<T>(
    elements: List<T>,
    indent: string,
    counted?: keyof ExportCounts,
    write?: (element: T) => AsyncGenerator<string>,
  ): AsyncGenerator<string> {
    let separator = "[";
    for await (const element of elements) {
      if (counted) this.counts[counted]++;
      this.#text += `${separator}\n${indent}  `;
      separator = ",";
      if (write) yield* write(element);
      else this.#text += JSON.stringify(element);
      if (this.#text.length < PIECE_CHARS) continue;
      yield this.#text;
      this.#text = "";
    }
    this.#text += separator === "[" ? "[]" : `\n${indent}]`;
  }
}
