import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { evaluateModule } from "../../src/config/evaluate.ts";
import { scratchFolder } from "../support/scratch.ts";

test.each([
  ["const meta = import.meta; export default { is: typeof meta };", "object"],
  ["export default { is: typeof import.meta.unheardOf };", "undefined"],
  ["export default { is: typeof import.meta.url };", "string"],
])("a config gives the same with a cache as without: %s", async (text, is) => {
  const folder = scratchFolder();
  const evaluate = () => evaluateModule(join(folder, "cairnfs.config.ts"), text);
  expect(await evaluate()).toEqual({ is });
  mkdirSync(join(folder, ".cairnfs"));
  expect([await evaluate(), await evaluate()]).toEqual([{ is }, { is }]);
});
