import type { ComponentChildren, VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { counted, linesOf, visible } from "../format.ts";
import { PathName } from "../parts/basics.tsx";

const LINES_AT_ONCE = 2000;
const MAX_COLOURED_CHARS = 2000;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*"(?:\s*:)?|-?\d[\d.eE+-]*|\btrue\b|\bfalse\b|\bnull\b)/;
const HUNK = /^@@ -(\d+),(\d+) \+(\d+),(\d+) @@/;

interface GrowingProps<Line> {
  lines: readonly Line[];
  /** The index of a line that must be among those shown. */
  around?: number;
  draw(line: Line, index: number): ComponentChildren;
}

/** Lines wrap, so that nothing hides past the edge. Their heights then differ, so a long text comes in parts. */
function Growing<Line>({ lines, around = 0, draw }: GrowingProps<Line>): VNode {
  const [first, setFirst] = useState(Math.max(Math.min(around, lines.length) - LINES_AT_ONCE / 2, 0));
  const [end, setEnd] = useState(first + LINES_AT_ONCE);
  const more = (count: number, onClick: () => void): ComponentChildren =>
    count > 0 && (
      <button type="button" class="more" onClick={onClick}>
        Show more: {counted(count, "line")} not shown
      </button>
    );
  return (
    <>
      {more(first, () => setFirst(Math.max(first - LINES_AT_ONCE, 0)))}
      {lines.slice(first, end).map((line, offset) => draw(line, first + offset))}
      {more(lines.length - end, () => setEnd(end + (end - first)))}
    </>
  );
}

function colouredJson(line: string): ComponentChildren {
  if (line.length > MAX_COLOURED_CHARS) return line;
  const kindOf = (token: string): string => (token.endsWith(":") ? "key" : token.startsWith('"') ? "string" : "value");
  return line
    .split(JSON_TOKEN)
    .map((part, index) => (index % 2 === 0 ? part : <span class={`json-${kindOf(part)}`}>{part}</span>));
}

export function Source({ text, json, line = 0 }: { text: string; json?: boolean; line?: number }): VNode {
  const lines = useMemo(() => linesOf(text), [text]);
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => element.current?.querySelector(".marked")?.scrollIntoView({ block: "center" }), [line]);
  return (
    <div class="code" ref={element}>
      <Growing
        key={line}
        lines={lines}
        around={line}
        draw={(content, index) => (
          <div key={index} class={index + 1 === line ? "line marked" : "line"}>
            <span class="number">{index + 1}</span>
            <span class="text">{json ? colouredJson(visible(content)) : visible(content)}</span>
          </div>
        )}
      />
    </div>
  );
}

interface DiffLine {
  kind: "file" | "hunk" | "note" | "added" | "removed" | "kept";
  text: string;
  before?: number;
  after?: number;
}

/** A hunk's lines are counted, so that content which looks like a header is never taken for one. */
function parseDiff(diff: string): DiffLine[] {
  const lines: DiffLine[] = [];
  let [before, beforeEnd, after, afterEnd] = [0, 0, 0, 0];
  let oldName = "";
  for (const line of linesOf(diff)) {
    const text = line.slice(1);
    const hunk = HUNK.exec(line);
    if (line.startsWith("\\")) lines.push({ kind: "note", text });
    else if (before < beforeEnd || after < afterEnd) {
      if (line.startsWith("+")) lines.push({ kind: "added", text, after: after++ });
      else if (line.startsWith("-")) lines.push({ kind: "removed", text, before: before++ });
      else lines.push({ kind: "kept", text, before: before++, after: after++ });
    } else if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[3])];
      [beforeEnd, afterEnd] = [before + Number(hunk[2]), after + Number(hunk[4])];
      if (lines.at(-1)?.kind !== "file") lines.push({ kind: "hunk", text: "⋯" });
    } else if (line.startsWith("--- ")) oldName = line.slice(4);
    else if (line === "+++ /dev/null") lines.push({ kind: "file", text: oldName, after: 0 });
    else if (line.startsWith("+++ "))
      lines.push({ kind: "file", text: line.slice(4), before: oldName === "/dev/null" ? 0 : undefined });
    else lines.push({ kind: "note", text: line });
  }
  return lines.at(-1)?.kind === "file" ? [...lines, { kind: "note", text: "No line differs." }] : lines;
}

function drawDiffLine({ kind, text, before, after }: DiffLine, index: number): VNode {
  if (kind === "file") {
    return (
      <div key={index} class="diff-file">
        <PathName path={text} />
        {before === 0 && <span class="badge good">new file</span>}
        {after === 0 && <span class="badge bad">deleted</span>}
      </div>
    );
  }
  return (
    <div key={index} class={`line ${kind}`}>
      <span class="number">{before}</span>
      <span class="number">{after}</span>
      <span class="sign">{kind === "added" ? "+" : kind === "removed" ? "−" : ""}</span>
      <span class="text">{visible(text)}</span>
    </div>
  );
}

export function Diff({ diff }: { diff: string }): VNode {
  const lines = useMemo(() => parseDiff(diff), [diff]);
  return (
    <div class="code diff">
      <Growing lines={lines} draw={drawDiffLine} />
    </div>
  );
}
