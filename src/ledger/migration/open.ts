import { channel } from "node:diagnostics_channel";
import { CairnError } from "../../core/errors.ts";
import type { Engine } from "../../engines/engine.ts";
import { refusingWrites } from "../commit/read-only.ts";
import { keys } from "../format/keys.ts";
import { FORMAT_VERSION } from "../format/records.ts";
import type { MigrationProgress, MigrationRecord } from "./lease.ts";
import { fieldsOf } from "./rows.ts";

export type { MigrationProgress };

export interface FormatOptions {
  /** Writes nothing: every change is refused, and reads are not journalled. A store of 0.1.0 is read as it is. */
  readOnly?: boolean | undefined;
  /** Called now and then while a store of 0.1.0 is upgraded, by this process or by another that it waits for. */
  onMigration?: ((progress: MigrationProgress) => void) | undefined;
}

/** Tells of every migration in the process, so that the command also hears of a store that a config opens itself. */
export const migrations = channel("cairnfs:migration");

export type MigrationMessage = MigrationProgress & { isDone: boolean };

const CURRENT = String(FORMAT_VERSION);

async function migrate(engine: Engine, { onMigration }: FormatOptions): Promise<void> {
  const { migrateStore } = await import("./store.ts");
  const { spacesDone, spacesTotal, rows } = await migrateStore(engine, (progress) => {
    migrations.publish({ ...progress, isDone: false } satisfies MigrationMessage);
    onMigration?.(progress);
  });
  migrations.publish({ spacesDone, spacesTotal, rows, isDone: true } satisfies MigrationMessage);
}

/** Gives the engine to work with, on which the store has today's format, and the name of the store's own lanes. */
export async function openFormat(
  engine: Engine,
  options: FormatOptions,
): Promise<{ engine: Engine; home: string | undefined }> {
  for (;;) {
    const rows = await engine.get([keys.format, keys.migration, keys.home]);
    const [format, migration, home] = rows.map((row) => row?.value);
    if (format !== undefined && format !== "1" && format !== CURRENT) {
      const hint = `The store has format version ${format}, and this cairnfs reads up to version ${CURRENT}. Upgrade cairnfs; nothing was changed.`;
      throw new CairnError("unavailable", { hint });
    }
    const { finished } = fieldsOf<MigrationRecord>(migration);
    const mayHaveOldSpaces = format === "1" || (migration !== undefined && finished !== "fenced");
    if (options.readOnly) {
      const readable = mayHaveOldSpaces ? await (await import("./preview.ts")).previewMigration(engine) : engine;
      return { engine: refusingWrites(readable), home };
    }
    if (format !== CURRENT) {
      // The number changes first, so that no process of 0.1.0 starts on a store that is half migrated.
      const puts = [{ key: keys.format, value: CURRENT }, ...(format ? [{ key: keys.migration, value: "{}" }] : [])];
      await engine.commit({ checks: [{ key: keys.format, value: format }], puts, deletes: [], housekeeping: true });
    } else if (!mayHaveOldSpaces) return { engine, home };
    else if (finished) return { engine: (await import("./adoption.ts")).adoptingOldSpaces(engine), home };
    else await migrate(engine, options);
  }
}

/** Nothing if the engine holds no store. */
export async function formatOf(engine: Engine): Promise<"current" | "other" | undefined> {
  const [row] = await engine.get([keys.format]);
  return row && (row.value === CURRENT ? "current" : "other");
}
