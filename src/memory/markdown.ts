import { LRUCache } from "lru-cache";
import type MarkdownIt from "markdown-it";
import { lazyModule } from "../core/lazy.ts";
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
const outlines = new LRUCache<string, Outline>({
  maxSize: 100_000,
  sizeCalculation: ({ mentions, comments }) => 10 + mentions.length + comments.length,
});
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

function parseOutline(text: string): Outline {
  const lineStarts = [0, ...Array.from(text.matchAll(/\n/g), ({ index }) => index + 1)];
  const mentions = new Map<string, Mention>();
  const comments: Span[] = [];
  for (const { type, content, map } of parser().parse(text, {})) {
    if (type === "html_block" && map && content.trimStart().startsWith("<!--")) {
      const start = lineStarts[map[0]] as number;
      for (const span of commentsIn(text.slice(start, lineStarts[map[1]]), start)) comments.push(span);
    }
    if ((type !== "inline" && type !== "html_block") || !content.includes("@")) continue;
    for (const mention of mentionsIn(proseOf(content))) {
      const key = mention.readings[0] as string;
      if (!mentions.get(key)?.meant) mentions.set(key, mention);
    }
  }
  return { mentions: [...mentions.values()], comments };
}

/** `text` has LF line endings. `cacheKey` must differ whenever the text does. */
export function outlineOf(text: string, cacheKey: string): Outline {
  if (!text.includes("@") && !text.includes("<!--")) return { mentions: [], comments: [] };
  const outline = outlines.get(cacheKey) ?? parseOutline(text);
  outlines.set(cacheKey, outline);
  return outline;
}
