import { memoryEngine } from "cairnfs/engines";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { RowOverlay } from "../../src/ledger/migration/overlay.ts";

const key = fc.constantFrom(..."abcdefghijklmnop");
const someKeys = fc.uniqueArray(key, { size: "max", maxLength: 16 });
const scan = fc.record({ from: key, to: key, limit: fc.integer({ min: 1, max: 8 }), reverse: fc.boolean() });

test("an overlay reads like an engine that took its commits, and leaves its base alone", () =>
  fc.assert(
    fc.asyncProperty(someKeys, someKeys, someKeys, scan, async (stored, put, deleted, range) => {
      const [base, model] = [memoryEngine(), memoryEngine()];
      const rows = stored.map((key) => ({ key, value: "stored" }));
      for (const engine of [base, model]) await engine.commit({ checks: [], puts: rows, deletes: [] });
      const overlay = new RowOverlay(base);
      for (const target of [overlay, model]) {
        await target.commit({ checks: [], puts: put.map((key) => ({ key, value: "put" })), deletes: [] });
        await target.commit({ checks: [], puts: [], deletes: deleted });
      }
      expect(await overlay.scan(range)).toEqual(await model.scan(range));
      expect(await overlay.get([...stored, ...put])).toEqual(await model.get([...stored, ...put]));
      expect(await base.get(stored)).toEqual(rows);
    }),
    { numRuns: 500 },
  ));
