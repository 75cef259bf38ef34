import Database from "better-sqlite3";
import type { Row, Scan } from "../engine.ts";

// Data and long values have tables of their own, so that many keys fit a page of cairnfs_rows. In place of a long
// value, its row holds the value's id as a blob. Small data, such as a grep signature, is kept apart from large data so
// that a scan of signatures reads no file contents. A row's data is that of cairnfs_data at its data_id, followed by that
// of cairnfs_small_data at the negated id. Most rows have only one of the two.
const DELETE_OLD_DATA = `WHEN old.data_id IS NOT NULL BEGIN
    DELETE FROM cairnfs_data WHERE id = old.data_id;
    DELETE FROM cairnfs_small_data WHERE id = -old.data_id;
  END`;
const DELETE_OLD_VALUE = `WHEN typeof(old.value) = 'blob' BEGIN
    DELETE FROM cairnfs_long_values WHERE id = CAST(old.value AS INTEGER);
  END`;
export const TABLES_SCHEMA = `
  CREATE TABLE IF NOT EXISTS cairnfs_rows (key TEXT PRIMARY KEY, value TEXT NOT NULL, data_id INTEGER) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS cairnfs_long_values (id INTEGER PRIMARY KEY, text TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS cairnfs_data (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS cairnfs_small_data (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
  CREATE TRIGGER IF NOT EXISTS cairnfs_row_replaced AFTER UPDATE ON cairnfs_rows ${DELETE_OLD_DATA};
  CREATE TRIGGER IF NOT EXISTS cairnfs_row_deleted AFTER DELETE ON cairnfs_rows ${DELETE_OLD_DATA};
  CREATE TRIGGER IF NOT EXISTS cairnfs_long_replaced AFTER UPDATE OF value ON cairnfs_rows ${DELETE_OLD_VALUE};
  CREATE TRIGGER IF NOT EXISTS cairnfs_long_deleted AFTER DELETE ON cairnfs_rows ${DELETE_OLD_VALUE};`;

/** A longer row overflows its page, and SQLite then copies all of it for every search that compares with its key. */
const SHORT_VALUE_BYTES = 900;
export const SMALL_DATA_BYTES = 2048;
const IS_LONG = "typeof(value) = 'blob'";
const VALUE = `iif(${IS_LONG}, (SELECT text FROM cairnfs_long_values WHERE id = CAST(value AS INTEGER)), value)`;
const LARGE_DATA = "(SELECT data FROM cairnfs_data WHERE id = data_id)";
const DATA = `ifnull((
  SELECT iif(data_id < 0, small.data, CAST(${LARGE_DATA} || small.data AS BLOB))
  FROM cairnfs_small_data AS small WHERE small.id = -data_id), ${LARGE_DATA})`;
/**
 * SQLite keeps 489 bytes of a row that is just too long for its page, and gives the rest a page that stays partly empty.
 * So data of such a length, which 4 KiB is, fills one page and has its end among the small data.
 */
const SPLIT = { pageBytes: 4057, upToBytes: 4300 };

/** The rows' keys and values, each joined by NUL; their data's lengths, joined by commas; and their data. */
type Packed = [keys: string | null, values: string | null, lengths: string, data: Buffer | null];

/** Stands in the list of lengths for a row that is too large to be packed, and is fetched by itself. */
const BULKY = -1;

/**
 * Handing a cell to JavaScript costs more than finding it, so a scan gives all its rows in four cells.
 * A bare parameter as the limit would make SQLite compile the statement again for each call.
 */
function packedScan(withData: boolean, order: "ASC" | "DESC"): string {
  const bulky = `${IS_LONG} ${withData ? "OR data_id > 0" : ""}`;
  return `
    SELECT group_concat(key, char(0)), group_concat(ifnull(value, ''), char(0)),
      group_concat(iif(value IS NULL, ${BULKY}, ifnull(length(data), 0))),
      CAST(group_concat(iif(value IS NULL, NULL, data), '') AS BLOB)
    FROM (
      SELECT key, iif(${bulky}, NULL, value) AS value, ${withData ? "data" : "NULL AS data"}
      FROM cairnfs_rows LEFT JOIN cairnfs_small_data ON id = -data_id
      WHERE key >= ? AND key < ? ORDER BY key ${order} LIMIT (? + 0)
    )`;
}

function unpack([keys, joinedValues, joinedLengths, data]: Packed, getBulky: (key: string) => Row): Row[] {
  if (keys === null) return [];
  const values = (joinedValues ?? "").split("\0");
  const lengths: number[] = JSON.parse(`[${joinedLengths}]`);
  let end = 0;
  return keys.split("\0").map((key, index) => {
    const length = lengths[index] as number;
    if (length === BULKY) return getBulky(key);
    end += length;
    return { key, value: values[index] as string, data: length > 0 ? data?.subarray(end - length, end) : undefined };
  });
}

export type Tables = ReturnType<typeof openTables>;

/** The rows as of the last fold. */
export function openTables(db: Database.Database) {
  const getValue = db.prepare<[string], string | null>(`SELECT ${VALUE} FROM cairnfs_rows WHERE key = ?`).pluck();
  const getWithData = db
    .prepare<[string], [string | null, Buffer | null]>(`SELECT ${VALUE}, ${DATA} FROM cairnfs_rows WHERE key = ?`)
    .raw();
  const scanners = (withData: boolean) => ({
    forward: db.prepare<[string, string, number], Packed>(packedScan(withData, "ASC")).raw(),
    reverse: db.prepare<[string, string, number], Packed>(packedScan(withData, "DESC")).raw(),
  });
  const [scanValues, scanWithData] = [scanners(false), scanners(true)];
  const putRow = db.prepare(
    "INSERT INTO cairnfs_rows VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value, data_id = excluded.data_id",
  );
  const deleteRow = db.prepare("DELETE FROM cairnfs_rows WHERE key = ?");
  const addLong = db.prepare("INSERT INTO cairnfs_long_values (text) VALUES (?)");
  const addValue = (value: string): string | Buffer =>
    Buffer.byteLength(value) > SHORT_VALUE_BYTES ? Buffer.from(String(addLong.run(value).lastInsertRowid)) : value;
  const addLarge = db.prepare("INSERT INTO cairnfs_data (data) VALUES (?)");
  const addSmall = db.prepare(
    "INSERT INTO cairnfs_small_data VALUES ((SELECT max(ifnull(max(id), 0), 0) + 1 FROM cairnfs_small_data), ?)",
  );
  const addEnd = db.prepare("INSERT INTO cairnfs_small_data VALUES (?, ?)");

  function addData(data: Uint8Array): number {
    if (data.length <= SMALL_DATA_BYTES) return -Number(addSmall.run(data).lastInsertRowid);
    const isSplit = data.length > SPLIT.pageBytes && data.length <= SPLIT.upToBytes;
    const id = Number(addLarge.run(isSplit ? data.subarray(0, SPLIT.pageBytes) : data).lastInsertRowid);
    if (isSplit) addEnd.run(-id, data.subarray(SPLIT.pageBytes));
    return id;
  }

  function get(key: string, withData: boolean | undefined): Row | undefined {
    const [value, data] = withData ? (getWithData.get(key) ?? []) : [getValue.get(key)];
    if (value === null) throw new Database.SqliteError("a long value is missing", "SQLITE_CORRUPT");
    return value === undefined ? undefined : { key, value, data: data ?? undefined };
  }

  return {
    get,

    scan({ from, to, reverse, withData }: Scan, limit: number): Row[] {
      const scanner = (withData ? scanWithData : scanValues)[reverse ? "reverse" : "forward"];
      return unpack(scanner.get(from, to, limit) as Packed, (key) => get(key, withData) as Row);
    },

    put: ({ key, value, data }: Row): unknown => putRow.run(key, addValue(value), data ? addData(data) : null),
    delete: (key: string): unknown => deleteRow.run(key),
  };
}
