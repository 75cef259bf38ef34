// Triggers that refuse the writes of cairnfs 0.1.0. They cannot call a function that only this release defines: 0.1.0
// would then fail to prepare its statements, before it could report the store's format. So they call a built-in function,
// which says no, and this release's connections replace that function.
import type Database from "better-sqlite3";
import { FENCED } from "../engine.ts";

const FUNCTION = "sqlite_compileoption_used";
const WRITES = ["INSERT ON cairnfs_log", "INSERT ON cairnfs_rows", "DELETE ON cairnfs_rows"];

export const FENCE_SCHEMA = WRITES.map(
  (write, index) => `
  CREATE TRIGGER IF NOT EXISTS cairnfs_fence_${index} BEFORE ${write} WHEN NOT ${FUNCTION}('CAIRNFS_FORMAT_2')
  BEGIN SELECT RAISE(ABORT, '${FENCED}'); END;`,
).join("");

export function passFence(db: Database.Database): void {
  db.function(FUNCTION, { deterministic: true }, (_option) => 1);
}
