// Type-checks every TypeScript sample in the README files and docs/, each as a module, and follows every relative link.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import MarkdownIt from "markdown-it";

const SAMPLES = ".cairnfs/doc-samples";
const pages = [
  ...readdirSync("."),
  ...readdirSync("docs", { recursive: true }).map((name) => join("docs", String(name))),
].filter((name) => name.endsWith(".md"));

rmSync(SAMPLES, { recursive: true, force: true });
mkdirSync(SAMPLES, { recursive: true });
const problems: string[] = [];
let samples = 0;
for (const page of pages) {
  for (const token of new MarkdownIt().parse(readFileSync(page, "utf8"), {})) {
    const line = (token.map?.[0] ?? 0) + 1;
    if (token.type === "fence" && token.info === "ts") {
      // Padded, so that the compiler's line numbers are the page's.
      writeFileSync(
        join(SAMPLES, `${page.replaceAll("/", "_")}.${++samples}.ts`),
        `${"\n".repeat(line)}${token.content}export {};\n`,
      );
    } else if (token.type === "fence" && token.info === "json") {
      try {
        JSON.parse(token.content);
      } catch (error) {
        problems.push(`${page}:${line}: ${(error as Error).message}`);
      }
    }
    for (const child of token.children ?? []) {
      const [target = ""] = String(child.attrGet("href") ?? child.attrGet("src") ?? "").split("#");
      if (target && !target.includes(":") && !existsSync(join(dirname(page), target)))
        problems.push(`${page}: ${target} does not exist`);
    }
  }
}

writeFileSync(
  join(SAMPLES, "tsconfig.json"),
  JSON.stringify({ extends: "../../tsconfig.json", include: ["."], exclude: [] }),
);
const { status } = spawnSync(`tsc --noEmit -p ${SAMPLES}`, { shell: true, stdio: "inherit" });
console.log([...problems, `Checked ${samples} samples in ${pages.length} pages.`].join("\n"));
process.exitCode = status === 0 && problems.length === 0 && samples > 0 ? 0 : 1;
