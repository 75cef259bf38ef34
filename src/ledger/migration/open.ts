import { CairnError } from "../../core/errors.ts";
import type { Engine } from "../../engines/engine.ts";
import { keys } from "../format/keys.ts";
import { FORMAT_VERSION } from "../format/records.ts";
import { migrateFromFormat1 } from "./from-format-1.ts";

const CURRENT = String(FORMAT_VERSION);

/** Makes sure that the store has today's format, and gives what else its first rows say. */
export async function openFormat(engine: Engine, readOnly = false): Promise<{ home: string | undefined }> {
  for (;;) {
    const [format, migration, home] = await engine.get([keys.format, keys.migration, keys.home]);
    if ((format?.value === CURRENT && !migration) || (!format && readOnly)) return { home: home?.value };
    if (format && format.value !== "1" && format.value !== CURRENT) {
      const hint = `The store has format version ${format.value}, and this cairnfs reads up to version ${CURRENT}. Upgrade cairnfs; nothing was changed.`;
      throw new CairnError("unavailable", { hint });
    }
    if (readOnly)
      throw new CairnError("unavailable", { hint: "The store has format version 1. Open it once without readOnly." });
    if (migration) {
      await migrateFromFormat1(engine);
      await engine.commit({ checks: [], puts: [], deletes: [keys.migration], housekeeping: true });
      continue;
    }
    // The number changes first, so that no process of an earlier release starts on a store that is half migrated.
    const puts = [
      { key: keys.format, value: CURRENT },
      ...(format ? [{ key: keys.migration, value: format.value }] : []),
    ];
    await engine.commit({
      checks: [{ key: keys.format, value: format?.value }],
      puts,
      deletes: [],
      housekeeping: true,
    });
  }
}

export async function holdsStore(engine: Engine): Promise<boolean> {
  return (await engine.get([keys.format]))[0] !== undefined;
}
