import type MarkdownIt from "markdown-it";
import type { Cache } from "../../core/cache.ts";
import type { Pacer } from "../../core/concurrency.ts";
import { lazyModule } from "../../core/lazy.ts";
import { type Mention, mentionsIn } from "./mentions.ts";

type Parser = InstanceType<typeof MarkdownIt>;
type Token = ReturnType<Parser["parse"]>[number];

/** From a position in a text up to, and not including, another. */
export type Span = [start: number, end: number];

export interface Outline {
  /** In order, each once. */
  mentions: Mention[];
  /** The block-level HTML comments, in order. */
  comments: Span[];
}

const markdownIt = lazyModule<typeof MarkdownIt>("markdown-it");
const COMMENT = /<!--[\s\S]*?-->/g;
const BLANK_REST_OF_LINE = /[ \t]*\n/y;
/** The parser takes a few hundred bytes for each line, and cannot rest, so it gets this much at a time. */
const PIECE_CHARS = 32 * 1024;
/** More mentions than a load follows. Beyond them, only as many again that are plainly paths are kept. */
const ENOUGH_MENTIONS = 1000;
let sharedParser: Parser | undefined;

function parser(): Parser {
  // Emphasis would split a name such as __init__.py. Inline content is parsed only where it has an @.
  sharedParser ??= new (markdownIt())({ html: true }).disable(["emphasis", "strikethrough", "inline", "text_join"]);
  return sharedParser;
}

/** The text without code, tags and escaped @ signs. */
function proseOf(inline: string): string {
  const tokens: Token[] = [];
  parser().inline.parse(inline, parser(), {}, tokens);
  let inAutolink = false;
  return tokens
    .map(({ type, content, markup }) => {
      if (markup === "autolink") inAutolink = type === "link_open";
      return !inAutolink && (type === "text" || (type === "text_special" && content !== "@")) ? content : "\n";
    })
    .join("");
}

function commentsIn(block: string, blockStart: number): Span[] {
  // Past the last end, each further start would be searched to the end of the block in vain.
  const closed = block.slice(0, block.lastIndexOf("-->") + 3);
  return Array.from(closed.matchAll(COMMENT), ({ 0: comment, index }): Span => {
    const end = index + comment.length;
    BLANK_REST_OF_LINE.lastIndex = end;
    const fillsLines = (index === 0 || block[index - 1] === "\n") && BLANK_REST_OF_LINE.test(block);
    return [blockStart + index, blockStart + (fillsLines ? BLANK_REST_OF_LINE.lastIndex : end)];
  });
}

interface Piece {
  /** Block tokens, whose `map` counts the lines of `lineStarts`. */
  tokens: Token[];
  /** Positions in the whole text. */
  lineStarts: number[];
  end: number;
  /** The first line of a code fence that goes on in the next piece, or "". */
  openFence: string;
}

const isComment = ({ type, content }: Token): boolean =>
  type === "html_block" && content.trimStart().startsWith("<!--");

/** Whole blocks from `start` on, unless one block is longer than a piece. */
function pieceAt(text: string, start: number, openFence: string): Piece {
  const window = text.slice(start, start + PIECE_CHARS);
  const isLast = start + window.length === text.length;
  const length = isLast ? window.length : window.lastIndexOf("\n") + 1 || window.lastIndexOf(" ") + 1 || window.length;
  const source = openFence + window.slice(0, length);
  const shift = start - openFence.length;
  const lineStarts = [shift, ...Array.from(source.matchAll(/\n/g), ({ index }) => shift + index + 1)];
  const tokens = parser().parse(source, {});
  const whole = { tokens, lineStarts, end: start + length, openFence: "" };
  const lastBlock = tokens.findLastIndex(({ level, map }) => level === 0 && map);
  const block = tokens[lastBlock];
  if (isLast || !block?.map) return whole;
  const blockStart = lineStarts[block.map[0]] as number;
  // The last block may go on past the piece, so the next piece starts with it.
  if (blockStart > start) return { ...whole, tokens: tokens.slice(0, lastBlock), end: blockStart };
  if ((lineStarts[block.map[1]] ?? whole.end) < whole.end) return whole;
  if (isComment(block) && !block.content.includes("-->")) {
    const close = text.indexOf("-->", whole.end - 2);
    const end = (close >= 0 && text.indexOf("\n", close) + 1) || text.length;
    // Only the place of such a comment matters, and not what it says.
    block.content = "<!---->";
    return { ...whole, lineStarts: lineStarts.slice(0, block.map[1]), end };
  }
  const isOpen = block.type === "fence" && block.content.split("\n").length === block.map[1] - block.map[0];
  return { ...whole, openFence: isOpen ? `${block.markup.slice(0, PIECE_CHARS / 2)}\n` : "" };
}

async function parseOutline(text: string, pacer: Pacer): Promise<Outline> {
  const mentions = new Map<string, Mention>();
  const comments: Span[] = [];
  const lastOfInterest = Math.max(text.lastIndexOf("@"), text.lastIndexOf("<!--"));
  for (let start = 0, fence = ""; start <= lastOfInterest;) {
    const { tokens, lineStarts, end, openFence } = pieceAt(text, start, fence);
    for (const token of tokens) {
      const { type, content, map } = token;
      if (map && isComment(token)) {
        const from = lineStarts[map[0]] as number;
        for (const span of commentsIn(text.slice(from, lineStarts[map[1]] ?? end), from)) comments.push(span);
      }
      if ((type !== "inline" && type !== "html_block") || !content.includes("@")) continue;
      for (const mention of mentionsIn(proseOf(content))) {
        const key = mention.readings[0] as string;
        const hasRoom = mentions.size < (mention.meant ? 2 : 1) * ENOUGH_MENTIONS;
        if (hasRoom && !mentions.get(key)?.meant) mentions.set(key, mention);
      }
    }
    [start, fence] = [end, openFence];
    if (pacer.due) await pacer.rest();
  }
  return { mentions: [...mentions.values()], comments };
}

const bytesOfOutline = ({ mentions, comments }: Outline): number =>
  200 + JSON.stringify(mentions).length * 4 + comments.length * 80;

/** `text` has LF line endings. `cacheKey` must differ whenever the text does. */
export async function outlineOf(cache: Cache, text: string, cacheKey: string, pacer: Pacer): Promise<Outline> {
  if (!text.includes("@") && !text.includes("<!--")) return { mentions: [], comments: [] };
  const outlines = cache.section("derived", "outline", bytesOfOutline);
  const known = outlines.get(cacheKey);
  if (known) return known;
  const outline = await parseOutline(text, pacer);
  outlines.set(cacheKey, outline);
  return outline;
}
