import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { hasCode } from "../../core/errors.ts";
import { nameOf, parsePath } from "../../core/path.ts";
import { EXIT, Failure, failureOf } from "../failure.ts";
import type { Invocation } from "../invocation.ts";
import { readVersioned } from "./browse.ts";

const ON_WINDOWS = process.platform === "win32";

/** The editor may come with arguments, so a shell starts it. The file's name reaches that shell only as a variable. */
async function runEditor(file: string, env: NodeJS.ProcessEnv): Promise<void> {
  const editor = env.VISUAL || env.EDITOR || (ON_WINDOWS ? "notepad" : "vi");
  const command = `${editor} "${ON_WINDOWS ? "%CAIRNFS_FILE%" : "$CAIRNFS_FILE"}"`;
  // Ctrl-C is the editor's to handle.
  const ignore = (): void => {};
  process.on("SIGINT", ignore);
  const child = spawn(command, { shell: true, stdio: "inherit", env: { ...env, CAIRNFS_FILE: file } });
  const [code, signal] = await once(child, "exit").finally(() => process.off("SIGINT", ignore));
  if (code !== 0)
    throw new Failure(
      "not_confirmed",
      EXIT.notConfirmed,
      `The editor (${editor}) ended with ${code ?? signal}, so nothing was changed.`,
    );
}

export async function edit(call: Invocation, [named]: [string]): Promise<void> {
  const path = parsePath(named);
  const { files } = await call.open();
  const before = await readVersioned(files, path).catch((error) => {
    if (hasCode(error, "not_found")) return { version: null, bytes: Buffer.alloc(0) };
    throw error;
  });
  const folder = mkdtempSync(join(tmpdir(), "cairnfs-edit-"));
  // The extension chooses the editor's syntax. The rest of the name may be an agent's, so it is made plain.
  const draft = join(folder, nameOf(path).replace(/[^\w.-]/g, "_"));
  const isChanged = (): boolean => existsSync(draft) && !before.bytes.equals(readFileSync(draft));
  const discard = (): void => rmSync(folder, { recursive: true, force: true });
  let version = before.version;
  try {
    writeFileSync(draft, before.bytes);
    await runEditor(draft, call.terminal.streams.env);
    if (isChanged()) ({ version } = await files.write(path, readFileSync(draft), { ifVersion: before.version }));
  } catch (error) {
    if (isChanged()) throw failureOf(error).and(`Your text is kept in ${draft}`);
    discard();
    throw error;
  }
  discard();
  const changed = version !== before.version;
  await call.show({ path, version, changed }, () => [
    changed ? `Wrote ${path}, version ${version}.` : "Nothing was changed.",
  ]);
}
