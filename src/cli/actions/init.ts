import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { DEFAULT_STORE_URL, openWorkspace } from "../../config/config.ts";
import { findConfigFile } from "../../config/config-file.ts";
import { DEFAULT_ROUTES } from "../../config/default-routes.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { showUrl } from "../../store/store-url.ts";
import type { Invocation } from "../invocation.ts";

const URL_VARIABLE = "CAIRNFS_STORE";

const valueText = (value: unknown): string =>
  Array.isArray(value) ? `[${value.map(valueText).join(", ")}]` : JSON.stringify(value);

function routeText([prefix, choices]: [string, object[]]): string {
  const fieldsOf = (choice: object): string[] =>
    Object.entries(choice).map(([name, value]) => `${name}: ${valueText(value)}`);
  return [`    "${prefix}": [`, ...choices.map((choice) => `      { ${fieldsOf(choice).join(", ")} },`), "    ],"].join(
    "\n",
  );
}

const template = (store: string): string => `// The cairnfs command, its MCP server and its console read this file.
// Relative paths start at this file's folder. "cairnfs doctor" shows what each route resolves to.

/** @type {import("cairnfs").Config} */
export default {
  // Holds memories, thread files, history and the journal.
  // One of sqlite:PATH, file:FOLDER, postgres://, mysql://, redis:// and mongodb://.
  // Keep passwords out of this file: store: process.env.${URL_VARIABLE}
  store: ${store},

  // Where each directory lands. Any other path belongs to the thread, and other threads cannot see it.
  // {userId}, {tenantId} and {threadId} stand for whoever is asking. Of a list, a caller gets the first backend
  // whose "when" fields they have. Callers of "cairnfs mcp --http" have the field "remote".
  routes: {
${Object.entries(DEFAULT_ROUTES).map(routeText).join("\n")}
    // "/policies/": { type: "store", namespace: ["policies"] },
    // "/tenants/{tenantId}/": { type: "store", namespace: ["tenants", "{tenantId}"] },
  },

  // The first rule that matches applies, and one on a directory covers all that is beneath it.
  // Access is read-write, read-only, append-only, write-once, ask (a person approves each change) or deny.
  rules: [
    // { path: "/policies/", access: "read-only" },
    // { path: "/workspace/final-report.md", access: "ask" },
    // { path: "**/.env", access: "deny" },
  ],

  // What "cairnfs gc" removes from history. Without this, every version is kept.
  // retention: { maxVersions: 100, maxAgeSeconds: 90 * 24 * 60 * 60 },
};
`;

export async function init(call: Invocation): Promise<void> {
  const { dir = ".", config, store = DEFAULT_STORE_URL } = call.options;
  const file = resolve(config ?? join(dir, "cairnfs.config.js"));
  if (!/\.m?[jt]s$/.test(file)) throw invalidArgument("A config with comments ends in .ts or .js.");
  const folder = dirname(file);
  const existing = findConfigFile(folder);
  if (existing && (config === undefined || existing === file)) throw new CairnError("exists", { path: existing });

  mkdirSync(folder, { recursive: true });
  await (await openWorkspace({ store }, folder)).close();
  const isSecret = showUrl(store) !== store;
  writeFileSync(file, template(isSecret ? `process.env.${URL_VARIABLE}` : JSON.stringify(store)), { flag: "wx" });
  await call.show({ config: file, store: showUrl(store) }, () => [
    `Wrote ${file}. Its store is ${showUrl(store)}.`,
    ...(isSecret ? [`The URL may hold a password, so it is not in the file. Put it in $${URL_VARIABLE}.`] : []),
    'Next: "cairnfs doctor" or "cairnfs tree".',
  ]);
}
