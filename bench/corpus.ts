import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export interface CorpusFile {
  path: string;
  text: string;
}

/** Planted in five files, in five files, and in every tenth file. */
export const WORDS = { rare: "quokkafjord", chinese: "琥珀", common: "marmalade" };
/** Once in every file, for edits. */
export const marker = (index: number): string => `status-${index}: open`;

const FILE_BYTES = 4000;
const MAX_LINE_CHARS = 500;
const FILES_PER_FOLDER = 20;
const FOLDERS_PER_GROUP = 50;

function* sourceFiles(folder: string): Generator<string> {
  for (const entry of readdirSync(folder, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) yield* sourceFiles(path);
    else if (entry.isFile() && /\.(?:md|ts|js|c|h)$/.test(entry.name)) yield path;
  }
}

/** Prose and code from the installed dependencies, in distinct pieces of about 4 KB. It starts over if they run out. */
function* pieces(): Generator<string, never> {
  for (;;) {
    const seen = new Set<string>();
    for (const file of sourceFiles(fileURLToPath(new URL("../node_modules", import.meta.url)))) {
      let piece = "";
      for (const line of readFileSync(file, "utf8").split(/\r\n?|\n/)) {
        if (line.length > MAX_LINE_CHARS || /[\0\uFEFF]/.test(line)) continue;
        piece += `${line}\n`;
        if (piece.length < FILE_BYTES) continue;
        if (!seen.has(piece)) yield piece;
        seen.add(piece);
        piece = "";
      }
    }
  }
}

/** Folders of 20 files, in groups of 1,000 files: `/g0/d0/f0.md`. */
export function* corpusFiles(count: number): Generator<CorpusFile> {
  const source = pieces();
  const rareEvery = Math.ceil(count / 5);
  for (let index = 0; index < count; index++) {
    const folder = Math.floor(index / FILES_PER_FOLDER);
    const planted = [
      marker(index),
      ...(index % rareEvery === 1 ? [`A ${WORDS.rare} was seen.`] : []),
      ...(index % rareEvery === 2 ? [`用户喜欢${WORDS.chinese}色的主题。`] : []),
      ...(index % 10 === 3 ? [`More ${WORDS.common}, please.`] : []),
    ];
    // Through a buffer, so that the text is one flat string, as it would be from a model or a socket.
    const text = Buffer.from(`${source.next().value}${planted.join("\n")}\n`).toString();
    yield { path: `/g${Math.floor(folder / FOLDERS_PER_GROUP)}/d${folder}/f${index}.md`, text };
  }
}

export const corpus = (count: number): CorpusFile[] => [...corpusFiles(count)];

/** A fixed order that jumps about, and visits every index if `count` has no factor of 7919. */
export const scattered = (step: number, count: number): number => (step * 7919) % count;
