import { CairnError, systemCode } from "./errors.ts";

/** Loads an optional peer dependency. A missing one gives the install command. */
export async function loadPeer<T>(name: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (cause) {
    if (systemCode(cause) !== "ERR_MODULE_NOT_FOUND") throw cause;
    throw new CairnError("unavailable", { hint: `The package ${name} is missing. Run: npm install ${name}`, cause });
  }
}
