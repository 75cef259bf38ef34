// Commits that check many rows, and commits that run side by side with rows in common.
import { expect, onTestFinished, test, vi } from "vitest";
import { times } from "../../src/testing/fixtures.ts";
import { describeServer } from "../support/servers.ts";
import { ENGINE_SERVERS, freshName } from "./support.ts";

const change = (keys, before, value) => ({
  checks: keys.map((key) => ({ key, value: before })),
  puts: value === undefined ? [] : keys.map((key) => ({ key, value })),
  deletes: value === undefined ? keys : [],
});

for (const server of ["postgres", "mysql", "mysql9", "redis", "mongodb"]) {
  describeServer(server, (url) => {
    const kind = server.replace("9", "");
    async function open() {
      const own = ENGINE_SERVERS[kind].connect(server === "mysql9" ? `${url}?allowPublicKeyRetrieval=true` : url);
      onTestFinished(own.close);
      const name = freshName();
      const engine = await own.open(name);
      onTestFinished(() => engine.close());
      return { engine, client: own.client, name };
    }

    test("30,000 checked rows are created and deleted, and one wrong check among them stops all", async () => {
      const { engine } = await open();
      const keys = times(30_000, (index) => `k${index}`);
      expect(await engine.commit(change(keys, undefined, "1"))).toBe(true);
      await engine.commit(change(["k9999"], "1", "2"));
      expect(await engine.commit(change(keys, "1", undefined))).toBe(false);
      expect(await engine.commit(change(["a", "k5", "z"], undefined, "3"))).toBe(false);
      await engine.commit(change(["k9999"], "2", "1"));
      expect(await engine.commit(change(keys, "1", undefined))).toBe(true);
      expect(await engine.scan({ from: "a", to: "zz", limit: 9 })).toEqual([]);
    });

    test("writers that check and overwrite the same rows in any order lose no update", async () => {
      const { engine } = await open();
      const counters = ["a", "b", "c", "d"];
      async function count(writer) {
        const keys = [counters[writer % 4], counters[(writer + 1) % 4]];
        const blind = (writer % 2 ? ["x", "y"] : ["y", "x"]).map((key) => ({ key, value: `${writer}` }));
        for (let done = 0; done < 10;) {
          const checks = (await engine.get(keys)).map((row, index) => ({ key: keys[index], value: row?.value }));
          const puts = checks.map(({ key, value = "0" }) => ({ key, value: `${Number(value) + 1}` }));
          if (await engine.commit({ checks, puts: [...puts, ...blind], deletes: [] })) done++;
        }
      }
      await Promise.all(times(8, count));
      expect((await engine.get(counters)).map((row) => row.value)).toEqual(["40", "40", "40", "40"]);
    });

    test("a check holds even if the commit leaves that row as it is", async () => {
      const { engine } = await open();
      for (let round = 0; round < 30; round++) {
        const [a, b] = [`a${round}`, `b${round}`];
        await engine.commit(change([a, b], undefined, "on"));
        const turnOff = (key, kept) => ({
          ...change([a, b], "on", "on"),
          puts: [
            { key: kept, value: "on" },
            { key, value: "off" },
          ],
        });
        expect(await Promise.all([engine.commit(turnOff(a, b)), engine.commit(turnOff(b, a))])).toContain(false);
      }
    });

    if (kind !== "mysql") return;
    test("thousands of checks take a few statements, and wait for no row between theirs", async () => {
      const { engine, client, name } = await open();
      const keys = times(3000, (index) => `k${index}`);
      await engine.commit(change([...keys, "k5 between"], undefined, "1"));
      const holder = await client.getConnection();
      await holder.query("BEGIN");
      await holder.query(`UPDATE ${name} SET value = '2' WHERE row_key = 'k5 between'`);
      const queries = vi.spyOn(Object.getPrototypeOf(holder.connection), "query");
      onTestFinished(() => queries.mockRestore());
      expect(await engine.commit(change(keys, "1", undefined))).toBe(true);
      expect(queries.mock.calls.length).toBeGreaterThan(3);
      expect(queries.mock.calls.length).toBeLessThan(15);
      await holder.query("COMMIT");
      holder.release();
    });
  });
}
