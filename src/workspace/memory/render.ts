import { countNewlines } from "../../core/lines.ts";
import { characterBoundary } from "../../core/text.ts";
import type { Section } from "./collection.ts";
import type { MemoryFile } from "./finder.ts";

export interface Rendered {
  text: string;
  /** The files that the text rests on. */
  used: MemoryFile[];
  warnings: string[];
}

interface Block {
  section: Section;
  opening: string;
  /** The file's text without what is omitted. */
  kept: string;
  body: string;
  /** The characters that it takes whole, and the fewest that it can be cut to. */
  full: number;
  least: number;
}

const CLOSING = "\n</instructions>";
const SEPARATOR = "\n\n";
/** A file must not be able to pass off part of its text as another file's. The stand-in keeps the length. */
const OWN_TAG = /<(?=\/?instructions\b)/gi;
const LARGEST_LINE_NUMBER = 9_999_999;

const cutNotice = (path: string, line: number): string =>
  `\n[Cut to fit. Read the rest in ${path}, from line ${line}.]`;
const leftOutNotice = (count: number, first: string): string =>
  `[No room for ${first}${count > 1 ? ` and ${count - 1} more` : ""}.]`;

function blockOf(section: Section): Block {
  const { file, omitted } = section;
  const kept = omitted.map(([, end], index) => file.text.slice(end, omitted[index + 1]?.[0])).join("");
  const body = kept.replace(/^\n+/, "").trimEnd();
  const opening = `<instructions path=${JSON.stringify(file.path).replaceAll("<", "\\u003c")}>\n`;
  const frame = opening.length + CLOSING.length + SEPARATOR.length;
  const full = frame + body.length;
  const least = Math.min(full, frame + cutNotice(file.path, LARGEST_LINE_NUMBER).length);
  return { section, opening, kept, body, full, least };
}

/** The line of the file in which a position of the body lies. */
function lineAt({ section: { file, omitted }, kept }: Block, inBody: number): number {
  let position = inBody + kept.search(/[^\n]/);
  for (const [start, end] of omitted) if (start <= position) position += end - start;
  return 1 + countNewlines(Buffer.from(file.text.slice(0, position)));
}

/** Gives each file an equal share of the spare room, so that one huge file cannot crowd out the others. */
function shareOut(blocks: readonly Block[], room: number): Map<Block, number> {
  const extras = new Map<Block, number>();
  let spare = room - blocks.reduce((sum, { least }) => sum + least, 0);
  for (const block of blocks.toSorted((a, b) => a.full - a.least - (b.full - b.least))) {
    const extra = Math.min(block.full - block.least, Math.floor(spare / (blocks.length - extras.size)));
    extras.set(block, extra);
    spare -= extra;
  }
  return extras;
}

/** The text is never longer than `maxChars`. It holds no version or time, so it changes only when a file's text does. */
export function render(sections: readonly Section[], maxChars: number): Rendered {
  const blocks = sections.map(blockOf).filter(({ body }) => body !== "");
  const leftOut: MemoryFile[] = [];
  let needed = blocks.reduce((sum, { least }) => sum + least, -SEPARATOR.length);
  let notice = "";
  const noticeRoom = (): number => (notice ? notice.length + SEPARATOR.length : 0);
  while (blocks.length > 0 && needed + noticeRoom() > maxChars) {
    const { section, least } = blocks.pop() as Block;
    needed -= least;
    notice = leftOutNotice(leftOut.unshift(section.file), section.file.path);
  }

  const warnings: string[] = [];
  const extras = shareOut(blocks, maxChars + SEPARATOR.length - noticeRoom());
  const parts = blocks.map((block) => {
    const { opening, body, full, least, section } = block;
    const extra = extras.get(block) as number;
    const framed = (text: string): string => opening + text.replace(OWN_TAG, "‹") + CLOSING;
    if (least + extra >= full) return framed(body);
    const lineEnd = body.lastIndexOf("\n", extra);
    const end = lineEnd > extra / 2 ? lineEnd : characterBoundary(body, extra);
    const line = lineAt(block, end === lineEnd ? end + 1 : end);
    warnings.push(`${section.file.path} was cut at line ${line}, to fit in ${maxChars} characters.`);
    return framed(body.slice(0, end) + cutNotice(section.file.path, line));
  });
  for (const { path } of leftOut) warnings.push(`${path} was left out, to fit in ${maxChars} characters.`);
  return {
    text: [...parts, ...(notice && notice.length <= maxChars ? [notice] : [])].join(SEPARATOR),
    used: sections.map(({ file }) => file).filter((file) => !leftOut.includes(file)),
    warnings,
  };
}
