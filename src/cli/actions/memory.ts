import type { MemoryOptions } from "../../workspace/memory/load.ts";
import { linesOf } from "../format.ts";
import type { Invocation } from "../invocation.ts";
import type { Line } from "../terminal.ts";

const USUAL_HOME = "/memories";

export async function memory(
  call: Invocation,
  _args: [],
  { source: sources, ...options }: MemoryOptions & { source?: string[] },
): Promise<void> {
  const { files } = await call.open();
  const home = options.home ?? files.folders().find(({ path }) => path === USUAL_HOME)?.path;
  const loaded = await files.memory({ ...options, sources, home });
  await call.show(loaded, (): Line[] => [
    [[loaded.files.length > 0 ? "From:" : "No memory files apply.", "bold"]],
    ...loaded.files.map(({ path, version }): Line => [`  ${path} `, [`v${version}`, "yellow"]]),
    ...loaded.warnings.map((warning): Line => [["Warning: ", "red"], warning]),
    ...(loaded.text === "" ? [] : ["", [["The model is given:", "bold"] as const], ...linesOf(loaded.text)]),
  ]);
}
