// Text that people wrote, for measuring storage: made-up text compresses either far better or far worse.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const MODULES = fileURLToPath(new URL("../../node_modules", import.meta.url));
const PATTERNS = [
  "*/*.md",
  "@*/*/*.md",
  "*/{src,lib}/**/*.{js,ts}",
  "@*/*/{src,lib}/**/*.{js,ts}",
  "*/{dist,build}/**/*.js",
];
const MAX_MEAN_LINE_CHARS = 200;

/** `length` ASCII characters of the installed packages' Markdown and source files, with none twice and none minified. */
export function realText(length: number): string {
  const texts = new Set<string>();
  let total = 0;
  for (const pattern of PATTERNS) {
    const files = globSync(pattern, { cwd: MODULES, withFileTypes: true }).filter((entry) => entry.isFile());
    for (const path of files.map((entry) => join(entry.parentPath, entry.name)).sort()) {
      const text = readFileSync(path, "utf8").replace(/[^\t\n -~]/g, "");
      if (texts.has(text) || text.length > MAX_MEAN_LINE_CHARS * text.split("\n").length) continue;
      texts.add(text);
      total += text.length;
      if (total >= length) return [...texts].join("").slice(0, length);
    }
  }
  throw new Error(`node_modules has only ${total} characters of text.`);
}

export interface Edit {
  oldText: string;
  newText: string;
  /** The whole text afterwards. */
  text: string;
}

/** Edits all over a text. Each replaces 60 characters, or more if those are not unique, with 60 from `source`. */
export function* editsOf(start: string, source: string, count: number): Generator<Edit> {
  let text = start;
  for (let step = 0, done = 0; done < count; step++) {
    const at = (step * 104_729) % (text.length - 200);
    const oldText = [60, 120]
      .map((length) => text.slice(at, at + length))
      .find((part) => text.indexOf(part) === text.lastIndexOf(part));
    if (oldText === undefined) continue;
    const from = (done++ * 120) % (source.length - 120);
    const newText = source.slice(from, from + oldText.length);
    text = text.slice(0, at) + newText + text.slice(at + oldText.length);
    yield { oldText, newText, text };
  }
}
