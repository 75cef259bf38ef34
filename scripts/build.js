import { execFileSync, execSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { bundleConsole } from "./bundle-console.js";

const root = new URL("..", import.meta.url);

rmSync(new URL("dist", root), { recursive: true, force: true });
execSync("tsc -p tsconfig.build.json", { cwd: root, stdio: "inherit" });
chmodSync(new URL("dist/cli/main.js", root), 0o755);

const web = new URL("dist/console/web/", root);
mkdirSync(web, { recursive: true });
for (const [name, bytes] of await bundleConsole()) writeFileSync(new URL(name, web), bytes);

const bundleCli = "scripts/bundle-cli.js";
if (existsSync(new URL(bundleCli, root))) execFileSync(process.execPath, [bundleCli], { cwd: root, stdio: "inherit" });
