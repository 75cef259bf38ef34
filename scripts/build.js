import { execSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { bundleConsole } from "./bundle-console.js";

const root = new URL("..", import.meta.url);

rmSync(new URL("dist", root), { recursive: true, force: true });
execSync("tsc -p tsconfig.build.json", { cwd: root, stdio: "inherit" });

const web = new URL("dist/console/web/", root);
mkdirSync(web, { recursive: true });
for (const [name, bytes] of await bundleConsole()) writeFileSync(new URL(name, web), bytes);

await import("./bundle-cli.js");
