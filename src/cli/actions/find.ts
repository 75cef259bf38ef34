import type { GrepMatch, GrepOptions, GrepResult } from "../../workspace/operations/grep.ts";
import { EXIT } from "../failure.ts";
import { counted } from "../format.ts";
import type { Invocation } from "../invocation.ts";
import type { Line } from "../terminal.ts";

function lineOf(path: string, line: number, mark: string, text: string): Line {
  return [[path, "magenta"], mark, [String(line), "green"], mark, text];
}

/** As grep lays it out. A line that two matches share is shown once. */
function* grepLines(matches: readonly GrepMatch[], withContext: boolean): Generator<Line> {
  let shownThrough = 0;
  for (const [index, { path, line, text, clipped, before = [], after = [] }] of matches.entries()) {
    const [previous, next] = [matches[index - 1], matches[index + 1]];
    const first = line - before.length;
    if (previous?.path !== path) shownThrough = 0;
    if (withContext && previous && (previous.path !== path || first > shownThrough + 1)) yield "--";
    for (const [offset, near] of before.entries())
      if (first + offset > shownThrough) yield lineOf(path, first + offset, "-", near);
    yield lineOf(path, line, ":", clipped ? `…${text}…` : text);
    const following = next?.path === path ? after.slice(0, next.line - line - 1) : after;
    for (const [offset, near] of following.entries()) yield lineOf(path, line + 1 + offset, "-", near);
    shownThrough = line + following.length;
  }
}

async function remarkOnGaps(
  call: Invocation,
  { truncated, skipped, tooCostly = [] }: Omit<GrepResult, "matches">,
): Promise<void> {
  if (truncated) await call.remark("There is more. A higher --limit shows it.");
  const passedOver = async (count: number, cause: string): Promise<void> => {
    if (count > 0) await call.remark(`Passed over ${counted(count, "file")} ${cause}. --json lists them.`);
  };
  await passedOver(skipped.length - tooCostly.length, "that cannot be read as text");
  await passedOver(tooCostly.length, "on which the pattern takes too much work");
}

export async function grep(
  call: Invocation,
  [pattern, path]: [string, string?],
  { filesWithMatches, limit = Infinity, ...options }: GrepOptions & { filesWithMatches?: boolean },
): Promise<void> {
  const { files } = await call.open();
  const result = await call.terminal.progress("Searching", () => files.grep(pattern, { ...options, path, limit }));
  const { matches } = result;
  if (matches.length === 0) call.exitCode = EXIT.nothingFound;
  await call.show(result, () =>
    filesWithMatches ? new Set(matches.map((match) => match.path)) : grepLines(matches, Boolean(options.context)),
  );
  await remarkOnGaps(call, result);
}

export async function search(
  call: Invocation,
  [query, path]: [string, string?],
  { limit }: { limit?: number },
): Promise<void> {
  const { files } = await call.open();
  const result = await call.terminal.progress("Searching", () => files.search(query, { path, limit }));
  if (result.hits.length === 0) call.exitCode = EXIT.nothingFound;
  await call.show(result, () => result.hits.map((hit) => lineOf(hit.path, hit.line, ":", hit.snippet)));
  await remarkOnGaps(call, result);
}
