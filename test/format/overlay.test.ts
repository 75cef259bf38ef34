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
      const overlay = new RowOverlay();
      const [reader, writer] = [overlay.over(base), overlay.writerOver(base, 1)];
      for (const target of [writer, model]) {
        await target.commit({ checks: [], puts: put.map((key) => ({ key, value: "put" })), deletes: [] });
        await target.commit({ checks: [], puts: [], deletes: deleted });
      }
      async function expectSame(actual, expected) {
        expect(await actual.scan(range)).toEqual(await expected.scan(range));
        expect(await actual.get([...stored, ...put])).toEqual(await expected.get([...stored, ...put]));
      }
      for (const view of [reader, writer]) await expectSame(view, model);
      await expectSame(overlay.writerOver(base, 2), base);
      await overlay.drop(1);
      await expectSame(reader, base);
      expect(await base.get(stored)).toEqual(rows);
      overlay.close();
    }),
    { numRuns: 500 },
  ));
