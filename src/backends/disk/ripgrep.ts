import { CairnError } from "../../core/errors.ts";
import { onFirstUse } from "../../core/lazy.ts";
import type { TextQuery } from "../backend.ts";

const loadTools = onFirstUse(() => Promise.all([import("node:child_process"), import("@vscode/ripgrep")]));

/** Nearly every binary file has this byte, and UTF-8 never does. */
const SURELY_BINARY = String.raw`\xFF`;
/** An encoding other than UTF-8 hides non-ASCII words, so those searches also look for its traces. */
const NOT_UTF8 = String.raw`(?:^|[\x00-\x7F])[\x80-\xBF]|[\xC0\xC1\xF5-\xFF]|[\xC2-\xF4](?:[^\x80-\xBF]|$)|[\xC2-\xDF][\x80-\xBF]{2}|[\xE0-\xF4][\x80-\xBF](?:[^\x80-\xBF]|$)`;

/** Arguments that propose every file that may match or is not text. Nothing if the query rules no file out. */
export function proposalArguments({ literals, ignoreCase }: TextQuery): string[] | undefined {
  const needles = literals.map((strings) => strings.reduce((a, b) => (b.length > a.length ? b : a), ""));
  if (needles.includes("")) return undefined;
  const sources = needles.map((needle) => Buffer.from(needle).toString("hex").replace(/../g, "\\x$&"));
  const notText = needles.some((needle) => /[^\0-\x7f]/.test(needle)) ? NOT_UTF8 : SURELY_BINARY;
  return [
    "--files-with-matches",
    "--text",
    "--regexp",
    `(?${ignoreCase ? "i" : ""}-u)${[...sources, notText].join("|")}`,
  ];
}

/** The paths that ripgrep prints, relative to `folder`, and whether it could read everything. It follows no link. */
export async function ripgrep(
  folder: string,
  mode: string[],
  gitignore: boolean,
  signal?: AbortSignal,
): Promise<{ names: string[]; complete: boolean }> {
  const [{ spawn }, { rgPath }] = await loadTools();
  const ignoring = gitignore
    ? ["--no-require-git", "--no-ignore-global", "--no-ignore-dot", "--glob", "!.git"]
    : ["--no-ignore"];
  const args = ["--no-config", "--no-messages", "--hidden", "--null", ...ignoring, ...mode, "."];
  const child = spawn(rgPath, args, { cwd: folder, stdio: ["ignore", "pipe", "ignore"], signal });
  const output: Buffer[] = [];
  child.stdout.on("data", (chunk: Buffer) => output.push(chunk));
  const status = await new Promise<number | null>((resolve, reject) => {
    child.on("close", resolve);
    child.on("error", (cause) =>
      reject(
        signal?.aborted
          ? signal.reason
          : new CairnError("unavailable", { hint: "ripgrep could not be started.", cause }),
      ),
    );
  });
  return { names: Buffer.concat(output).toString().split("\0").slice(0, -1), complete: status === 0 || status === 1 };
}
