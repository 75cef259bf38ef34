// Markdown becomes elements through its tokens, never through HTML, and no attribute of an agent's reaches the page.
import markdownIt, { type Token } from "markdown-it";
import { type ComponentChild, h, type VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { FileAddress } from "../../protocol.ts";
import { folderOf, linesOf, visible } from "../format.ts";
import { fileLink } from "../location.ts";
import { Picture } from "./image.tsx";

// HTML, comments and link definitions stay text: they are where an injected instruction would hide.
const parser = markdownIt({ html: false }).disable("reference");
const tablelessParser = markdownIt({ html: false }).disable(["reference", "table"]);

const cellsIn = (row: string): number => row.replace(/^[\s>]*\||\|\s*$/g, "").split(/(?<!\\)\|/).length;

/** A table drops the cells that its header has no column for. A file with such a row is shown without tables. */
function tokensOf(text: string): Token[] {
  const tokens = parser.parse(text, {});
  const lines = text.split(/\r\n?|\n/);
  const dropsCells = tokens.some(({ type, map }) => {
    const [, columns = 0, ...rows] = type === "table_open" && map ? lines.slice(...map).map(cellsIn) : [];
    return rows.some((cells) => cells > columns);
  });
  return dropsCells ? tablelessParser.parse(text, {}) : tokens;
}

/** The workspace's file that a link names, if it names one. */
function localPath(target: string, from: string): string | undefined {
  if (/^(?:[a-z][a-z\d+.-]*:|\/\/|#|$)/i.test(target)) return undefined;
  try {
    const base = `file://${folderOf(from).split("/").map(encodeURIComponent).join("/")}`;
    return decodeURIComponent(new URL(target, base).pathname);
  } catch {
    return undefined;
  }
}

function reference(token: Token, label: ComponentChild, file: FileAddress): VNode {
  const isImage = token.type === "image";
  const target = String(token.attrGet(isImage ? "src" : "href") ?? "");
  const path = localPath(target, file.path);
  const detail = visible([parser.normalizeLinkText(target), token.attrGet("title")].filter(Boolean).join(" "));
  return (
    <span class={isImage && !path ? "inert" : undefined}>
      {isImage && (path ? <Picture key={path} file={{ as: file.as, path }} /> : "Image not loaded: ")}
      {path ? <a href={fileLink(file.as, path)}>{label}</a> : label}
      {detail && <span class="target"> ({detail})</span>}
    </span>
  );
}

function leaf(token: Token, file: FileAddress): ComponentChild {
  const { type, content, info, children } = token;
  if (type === "inline") return elementsOf(children ?? [], file);
  if (type === "image") return reference(token, visible(content), file);
  if (type === "code_inline") return <code>{visible(content)}</code>;
  if (type === "softbreak" || type === "hardbreak") return <br />;
  if (type === "hr") return <hr />;
  if (type !== "fence" && type !== "code_block") return visible(content);
  return (
    <pre>
      {info && <span class="target">{`${visible(info)}\n`}</span>}
      {linesOf(content).map(visible).join("\n")}
    </pre>
  );
}

function elementsOf(tokens: readonly Token[], file: FileAddress): ComponentChild[] {
  const open: { token?: Token; children: ComponentChild[] }[] = [{ children: [] }];
  const add = (child: ComponentChild): void => void open.at(-1)?.children.push(child);
  for (const token of tokens) {
    if (token.hidden) continue;
    if (token.nesting === 1) open.push({ token, children: [] });
    else if (token.nesting === 0) add(leaf(token, file));
    else {
      const { token: opening = token, children = [] } = open.pop() ?? {};
      const start = token.tag === "ol" ? Number(opening.attrGet("start") ?? 1) : undefined;
      add(token.tag === "a" ? reference(opening, children, file) : h(token.tag, { start }, children));
    }
  }
  return open[0]?.children ?? [];
}

export function Markdown({ text, file }: { text: string; file: FileAddress }): VNode {
  const elements = useMemo(() => elementsOf(tokensOf(text), file), [text]);
  return <article class="markdown">{elements}</article>;
}
