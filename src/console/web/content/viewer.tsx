import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Content, FileAddress } from "../../protocol.ts";
import { rawBytes, useQuery } from "../api.ts";
import { nameOf, sizeOf } from "../format.ts";
import { Empty, Loaded, Notice } from "../parts/basics.tsx";
import { Picture } from "./image.tsx";
import { Source } from "./lines.tsx";
import { Markdown } from "./markdown.tsx";

const MAX_RENDERED_CHARS = 300_000;
const JSON_TOKENS = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const MAX_INDENT = 40;

/** Only white space changes. Parsing and printing would round large numbers and drop repeated keys. */
function indentedJson(text: string): string {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newLine = (change: number): string => {
    depth += change;
    return `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  };
  const spaced = (token: string): string => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    return token === "," ? token + newLine(0) : token === ":" ? ": " : token;
  };
  return (text.match(JSON_TOKENS) ?? []).map(spaced).join("");
}

export async function download(file: FileAddress): Promise<void> {
  const href = URL.createObjectURL(new Blob([await rawBytes(file)], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: nameOf(file.path) }).click();
  URL.revokeObjectURL(href);
}

interface ViewProps {
  content: Content;
  /** Absent for a store item. */
  file?: FileAddress;
  asSource?: boolean;
  line?: number;
}

function Body({ content: { text, mimeType, size }, file, asSource, line }: ViewProps): VNode {
  const json = mimeType === "application/json";
  const rendered = !asSource && (text?.length ?? 0) <= MAX_RENDERED_CHARS;
  const shown = useMemo(() => (text && json && rendered ? indentedJson(text) : text), [text, json, rendered]);
  if (size === 0) return <Empty icon="file" title="This file is empty" />;
  if (file && mimeType.startsWith("image/") && (!asSource || text === undefined)) {
    return (
      <div class="stage">
        <Picture key={JSON.stringify(file)} file={file} />
      </div>
    );
  }
  if (shown === undefined) {
    return (
      <Empty icon="file" title="Not text">
        {sizeOf(size)} of {mimeType}. Download it to look inside.
      </Empty>
    );
  }
  if (file && rendered && mimeType === "text/markdown") return <Markdown text={shown} file={file} />;
  return <Source text={shown} json={json} line={line} />;
}

export function ContentView(props: ViewProps): VNode {
  const { clipped, size, mimeType } = props.content;
  return (
    <>
      {clipped && <Notice tone="warn">This is only the beginning of {sizeOf(size)}.</Notice>}
      {mimeType === "text/html" && !props.asSource && (
        <Notice tone="plain">HTML is shown as text, and never run.</Notice>
      )}
      <Body {...props} />
    </>
  );
}

export function FileContent({ file, ...view }: Omit<ViewProps, "content"> & { file: FileAddress }): VNode {
  return (
    <Loaded query={useQuery("content", file)}>
      {(content) => <ContentView content={content} file={file} {...view} />}
    </Loaded>
  );
}
