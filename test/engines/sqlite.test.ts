import { join } from "node:path";
import { testEngine } from "cairnfs/testing";
import { sqliteEngine } from "../../src/engines/sqlite.ts";
import { scratchFolder } from "../support/scratch.ts";

testEngine("sqlite", () => sqliteEngine({ file: join(scratchFolder(), "store.db") }));
