import type { Readable, Writable } from "node:stream";
import { systemCode } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import { safeJson, safeLine } from "./escapes.ts";
import { EXIT, Failure } from "./failure.ts";

type MaybeTerminal<Stream> = Stream & { isTTY?: boolean; columns?: number };

export interface Streams {
  stdin: MaybeTerminal<Readable>;
  stdout: MaybeTerminal<Writable>;
  stderr: MaybeTerminal<Writable>;
  env: NodeJS.ProcessEnv;
}

const COLOURS = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36 } as const;

export type Colour = keyof typeof COLOURS;

/** Text is escaped when it is printed, so nothing that a command prints can skip that. */
export type Span = string | readonly [text: string, colour: Colour];
export type Line = string | readonly Span[];

const CHUNK_CHARS = 64 * 1024;
const PROGRESS_EVERY_MS = 250;
const CLEAR_LINE = "\r\x1b[K";

/** Whoever read the output has seen enough, as `head` does. */
export class OutputClosed extends Error {}

/** Results go to standard output. Notes, questions and progress go to standard error. */
export class Terminal {
  readonly streams: Streams;
  readonly #heard = new Set<Writable>();

  constructor(streams: Streams) {
    this.streams = streams;
  }

  /** Resolves once the system has the data, so that output is neither cut short nor piled up in memory. */
  #send(stream: Writable, data: string | Uint8Array): Promise<void> {
    // The callback below gets the error as well.
    if (!this.#heard.has(stream)) this.#heard.add(stream.on("error", () => {}));
    return new Promise((resolve, reject) => {
      stream.write(data, (error) => {
        if (!error || stream !== this.streams.stdout) resolve();
        else reject(["EPIPE", "ECONNRESET"].includes(systemCode(error) ?? "") ? new OutputClosed() : error);
      });
    });
  }

  async #sendAll(stream: Writable, pieces: Iterable<string> | AsyncIterable<string>): Promise<void> {
    let chunk = "";
    for await (const piece of pieces) {
      chunk += piece;
      if (chunk.length < CHUNK_CHARS) continue;
      await this.#send(stream, chunk);
      chunk = "";
    }
    if (chunk !== "") await this.#send(stream, chunk);
  }

  *#render(lines: Iterable<Line>, { isTTY }: MaybeTerminal<Writable>): Generator<string> {
    const { NO_COLOR, TERM } = this.streams.env;
    const coloured = isTTY && !NO_COLOR && TERM !== "dumb";
    const paint = (span: Span): string => {
      if (typeof span === "string") return safeLine(span);
      return coloured ? `\x1b[${COLOURS[span[1]]}m${safeLine(span[0])}\x1b[0m` : safeLine(span[0]);
    };
    for (const line of lines) yield `${typeof line === "string" ? paint(line) : line.map(paint).join("")}\n`;
  }

  /** Exactly as given. */
  writeRaw(data: string | Uint8Array): Promise<void> {
    return this.#send(this.streams.stdout, data);
  }

  print(lines: Iterable<Line>): Promise<void> {
    return this.#sendAll(this.streams.stdout, this.#render(lines, this.streams.stdout));
  }

  /** Pieces of JSON text. */
  printJson(pieces: Iterable<string> | AsyncIterable<string>): Promise<void> {
    async function* escaped(): AsyncGenerator<string> {
      for await (const piece of pieces) yield safeJson(piece);
    }
    return this.#sendAll(this.streams.stdout, escaped());
  }

  note(lines: Iterable<Line>): Promise<void> {
    return this.#sendAll(this.streams.stderr, this.#render(lines, this.streams.stderr));
  }

  async readInput(): Promise<Buffer> {
    const { stdin } = this.streams;
    if (stdin.isTTY) await this.note(["Reading from the terminal. End with Ctrl-D."]);
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of stdin) {
      bytes += chunk.length;
      checkLimit("fileBytes", bytes);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  /** Shows what is about to happen, and throws unless a person agrees. */
  async confirm(preview: Iterable<Line>): Promise<void> {
    const { stdin, stderr } = this.streams;
    await this.note(preview);
    if (!stdin.isTTY || !stderr.isTTY)
      throw new Failure(
        "not_confirmed",
        EXIT.notConfirmed,
        "Nothing was changed. Without a terminal to ask on, add --yes.",
      );
    const { createInterface } = await import("node:readline");
    await this.#send(stderr, "Go ahead? [y/N] ");
    const reader = createInterface({ input: stdin, terminal: false });
    const { value: answer = "" } = await reader[Symbol.asyncIterator]().next();
    reader.close();
    if (!/^y(?:es)?$/i.test(answer.trim()))
      throw new Failure("not_confirmed", EXIT.notConfirmed, "Nothing was changed.");
  }

  /** On a terminal, shows that a long task is going on, with whatever it last reported. */
  async progress<T>(label: string, task: (report: (status: string) => void) => Promise<T>): Promise<T> {
    const { stderr, env } = this.streams;
    if (!stderr.isTTY || env.TERM === "dumb") return task(() => {});
    const start = performance.now();
    let status = "";
    let shown = false;
    const timer = setInterval(() => {
      const line = `${label}… ${status && `${status}, `}${Math.round((performance.now() - start) / 1000)} s`;
      shown = true;
      void this.#send(stderr, CLEAR_LINE + safeLine(line).slice(0, (stderr.columns || 80) - 1));
    }, PROGRESS_EVERY_MS);
    try {
      return await task((latest) => {
        status = latest;
      });
    } finally {
      clearInterval(timer);
      if (shown) await this.#send(stderr, CLEAR_LINE);
    }
  }
}
