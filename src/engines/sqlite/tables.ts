import type Database from "better-sqlite3";
import type { Row, Scan } from "../engine.ts";

// Data is kept in arrival order, apart from the keys, so that the key tree stays dense. Small data has a table of
// its own, under negative ids, so that a scan of grep signatures does not wade through file contents.
const DELETE_OLD_DATA = `WHEN old.data_id IS NOT NULL BEGIN
    DELETE FROM cairnfs_data WHERE id = old.data_id;
    DELETE FROM cairnfs_small_data WHERE id = -old.data_id;
  END`;
export const TABLES_SCHEMA = `
  CREATE TABLE IF NOT EXISTS cairnfs_rows (key TEXT PRIMARY KEY, value TEXT NOT NULL, data_id INTEGER) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS cairnfs_data (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS cairnfs_small_data (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
  CREATE TRIGGER IF NOT EXISTS cairnfs_row_replaced AFTER UPDATE ON cairnfs_rows ${DELETE_OLD_DATA};
  CREATE TRIGGER IF NOT EXISTS cairnfs_row_deleted AFTER DELETE ON cairnfs_rows ${DELETE_OLD_DATA};`;

const SMALL_DATA_BYTES = 2048;
const DATA = `CASE WHEN data_id > 0 THEN (SELECT data FROM cairnfs_data WHERE id = data_id)
  WHEN data_id < 0 THEN (SELECT data FROM cairnfs_small_data WHERE id = -data_id) END`;

export type Tables = ReturnType<typeof openTables>;

/** The rows as of the last fold. */
export function openTables(db: Database.Database) {
  const getValue = db.prepare<[string], string>("SELECT value FROM cairnfs_rows WHERE key = ?").pluck();
  const getWithData = db
    .prepare<[string], [string, Buffer | null]>(`SELECT value, ${DATA} FROM cairnfs_rows WHERE key = ?`)
    .raw();
  // A bare parameter as the limit would make SQLite compile the statement again for each call.
  const scanner = (columns: string, order: string) =>
    db
      .prepare<[string, string, number], [string, string, (Buffer | null)?]>(
        `SELECT ${columns} FROM cairnfs_rows WHERE key >= ? AND key < ? ORDER BY key ${order} LIMIT (? + 0)`,
      )
      .raw();
  const scanners = (columns: string) => ({ forward: scanner(columns, "ASC"), reverse: scanner(columns, "DESC") });
  const [scanValues, scanWithData] = [scanners("key, value"), scanners(`key, value, ${DATA}`)];
  const putRow = db.prepare(
    "INSERT INTO cairnfs_rows VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value, data_id = excluded.data_id",
  );
  const deleteRow = db.prepare("DELETE FROM cairnfs_rows WHERE key = ?");
  const addLarge = db.prepare("INSERT INTO cairnfs_data (data) VALUES (?)");
  const addSmall = db.prepare("INSERT INTO cairnfs_small_data (data) VALUES (?)");
  const addData = (data: Uint8Array): number =>
    data.length > SMALL_DATA_BYTES
      ? Number(addLarge.run(data).lastInsertRowid)
      : -Number(addSmall.run(data).lastInsertRowid);

  return {
    get(key: string, withData: boolean | undefined): Row | undefined {
      const [value, data] = withData ? (getWithData.get(key) ?? []) : [getValue.get(key)];
      return value === undefined ? undefined : { key, value, data: data ?? undefined };
    },

    scan: ({ from, to, reverse, withData }: Scan, limit: number): Row[] =>
      (withData ? scanWithData : scanValues)[reverse ? "reverse" : "forward"]
        .all(from, to, limit)
        .map((row) => ({ key: row[0], value: row[1], data: row[2] ?? undefined })),

    put: ({ key, value, data }: Row): unknown => putRow.run(key, value, data ? addData(data) : null),
    delete: (key: string): unknown => deleteRow.run(key),
  };
}
