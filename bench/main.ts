// Runs the named suites of bench/suites, each in a process of its own. With no name: files. With "all": every one.
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { cpus } from "node:os";
import { fileURLToPath } from "node:url";

const folder = new URL("suites/", import.meta.url);
const known = readdirSync(folder).map((name) => name.replace(/\.ts$/, ""));
const asked = process.argv.slice(2);
const suites = asked.includes("all") ? known : asked.length > 0 ? asked : ["files"];

const unknown = suites.find((suite) => !known.includes(suite));
if (unknown) {
  console.error(`There is no suite "${unknown}". Choose from: all, ${known.join(", ")}.`);
  process.exit(1);
}

console.log(
  `Node ${process.version}, ${cpus().length} cores of ${cpus()[0]?.model}. Other suites: ${known.join(", ")}.`,
);
for (const suite of suites) {
  const env = { ...process.env, LANGSMITH_TRACING: "false" };
  execFileSync(process.execPath, [...process.execArgv, fileURLToPath(new URL(`${suite}.ts`, folder))], {
    stdio: "inherit",
    env,
  });
}
