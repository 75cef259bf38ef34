import { CairnError } from "../../core/errors.ts";
import { onFirstUse } from "../../core/lazy.ts";
import type { TextQuery } from "../backend.ts";

const loadTools = onFirstUse(() => Promise.all([import("node:child_process"), import("@vscode/ripgrep")]));

/** ripgrep decodes each file as UTF-8, or as its byte order mark says, and puts this for what does not decode. */
const REPLACEMENT_CHARACTER = "\uFFFD";

const asBytePattern = (text: string): string => Buffer.from(text).toString("hex").replace(/../g, "\\x$&");

/** Arguments that propose every file that may match or is not text. Nothing if the query rules no file out. */
export function proposalArguments({ literals, ignoreCase }: TextQuery): string[] | undefined {
  const needles = literals.map((strings) => strings.reduce((a, b) => (b.length > a.length ? b : a), ""));
  if (needles.includes("")) return undefined;
  const pattern = [...needles, REPLACEMENT_CHARACTER].map(asBytePattern).join("|");
  return ["--files-with-matches", "--text", "--encoding=utf-8", "--regexp", `(?${ignoreCase ? "i" : ""}-u)${pattern}`];
}

/** Gives paths relative to `folder` as ripgrep prints them, and tells if it could read everything. It follows no link. */
export async function ripgrep(
  folder: string,
  mode: string[],
  { gitignore, signal }: { gitignore: boolean; signal: AbortSignal | undefined },
  take: (name: string) => void,
): Promise<boolean> {
  const [{ spawn }, { rgPath }] = await loadTools();
  const ignoring = gitignore
    ? ["--no-require-git", "--no-ignore-global", "--no-ignore-dot", "--glob", "!.git"]
    : ["--no-ignore"];
  const args = ["--no-config", "--no-messages", "--hidden", "--null", ...ignoring, ...mode, "."];
  const child = spawn(rgPath, args, { cwd: folder, stdio: ["ignore", "pipe", "ignore"], signal });
  const status = new Promise<number | null>((resolve, reject) => {
    child.on("close", resolve);
    child.on("error", (cause) =>
      reject(
        signal?.aborted
          ? signal.reason
          : new CairnError("unavailable", { hint: "ripgrep could not be started.", cause }),
      ),
    );
  });
  async function readNames(): Promise<void> {
    let unfinished = "";
    for await (const chunk of child.stdout.setEncoding("utf8")) {
      const names = (unfinished + chunk).split("\0");
      unfinished = names.pop() as string;
      for (const name of names) take(name);
    }
  }
  const [code] = await Promise.all([status, readNames()]);
  return code === 0 || code === 1;
}
