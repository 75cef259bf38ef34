import { execSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join, posix } from "node:path";
import { pathToFileURL } from "node:url";
import { rgPath } from "@vscode/ripgrep";
import Database from "better-sqlite3";
import { FilesystemBackend } from "deepagents";
import type { Contender, Writer } from "./file-operations.ts";

/** It does not fsync, and keeps no history. */
export function deepagentsOnDisk(rootDir: string): Contender {
  // It looks for ripgrep on the PATH, and falls back to a far slower search without it.
  process.env.PATH = `${dirname(rgPath)}${delimiter}${process.env.PATH}`;
  mkdirSync(rootDir, { recursive: true });
  return { name: "deepagents, disk", backend: new FilesystemBackend({ rootDir, virtualMode: true }) };
}

/** A floor, not a product: one synced row for each file, with no hash, index, history or journal. */
export function bareSqlite(file: string): Writer {
  const db = new Database(file);
  db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 4000;
    CREATE TABLE files (path TEXT UNIQUE, text TEXT)`);
  const insert = db.prepare("INSERT INTO files VALUES (?, ?)");
  // Writes that start together share a commit.
  let commit: Promise<object> | undefined;
  const write = (path: string, text: string): Promise<object> => {
    if (!commit) db.exec("BEGIN");
    insert.run(path, text);
    commit ??= new Promise((resolve) => process.nextTick(resolve)).then(() => {
      db.exec("COMMIT");
      commit = undefined;
      return {};
    });
    return commit;
  };
  return { name: "bare SQLite", backend: { write }, close: async () => void db.close() };
}

interface AgentFs {
  fs: {
    readFile(path: string, encoding: "utf8"): Promise<string>;
    writeFile(path: string, text: string): Promise<void>;
    readdirPlus(path: string): Promise<{ name: string; stats: { isDirectory(): boolean } }[]>;
  };
  close(): Promise<void>;
}

/**
 * Installed into the folder, because only this benchmark needs its native build.
 * It has no edit, glob or grep, so they are done as an application would: by reading and walking.
 */
export async function agentFs(scratch: string): Promise<Contender> {
  execSync("npm install --silent --prefix . agentfs-sdk@0.6.4", { cwd: scratch });
  writeFileSync(join(scratch, "entry.mjs"), 'export * from "agentfs-sdk";');
  const { AgentFS } = await import(pathToFileURL(join(scratch, "entry.mjs")).href);
  const agent: AgentFs = await AgentFS.open({ path: join(scratch, "agentfs.db") });
  const { fs } = agent;
  const list = async (folder: string) =>
    (await fs.readdirPlus(folder)).map(({ name, stats }) => ({
      path: posix.join(folder, name),
      is_dir: stats.isDirectory(),
    }));
  const walk = async (folder: string): Promise<{ path: string }[]> => {
    const files = [];
    for (const entry of await list(folder)) files.push(...(entry.is_dir ? await walk(entry.path) : [entry]));
    return files;
  };
  // Its connection takes one transaction at a time.
  let lastWrite = Promise.resolve();
  const write = async (file: string, text: string): Promise<object> => {
    lastWrite = lastWrite.then(() => fs.writeFile(file, text));
    await lastWrite;
    return {};
  };
  const backend: Contender["backend"] = {
    write,
    read: async (file) => ({ content: await fs.readFile(file, "utf8") }),
    edit: async (file, oldText, newText) => write(file, (await fs.readFile(file, "utf8")).replace(oldText, newText)),
    ls: async (folder) => ({ files: await list(folder) }),
    // The benchmark's patterns are all "**/*" and an ending.
    glob: async (pattern) => ({
      files: (await walk("/")).filter((file) => file.path.endsWith(pattern.slice("**/*".length))),
    }),
    async grep(word) {
      const matches = [];
      for (const { path: file } of await walk("/")) {
        const lines = (await fs.readFile(file, "utf8")).split("\n");
        matches.push(
          ...lines.flatMap((text, index) => (text.includes(word) ? { path: file, line: index + 1, text } : [])),
        );
      }
      return { matches };
    },
  };
  return { name: "AgentFS", backend, slowQueries: { listings: 100, scans: 2 }, close: () => agent.close() };
}
