// An engine's fence against what cairnfs 0.1.0 sends. The statements here are those of that release.
import { closeSync, constants, openSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { times } from "../../src/testing/fixtures.ts";
import { describeServer } from "../support/servers.ts";
import { onMongodb, onMysql, onPostgres } from "./release/dumps.ts";
import { describeSamples, EVERY_ROW, loadSample } from "./release/support.ts";

const NEW_HEAD = "jsnew\x02\x01~";
const pathIn = (url) => url.slice(url.indexOf(":") + 1);

/** For each engine, the first write of a commit that creates a space, and how it fails behind a fence. */
const OLD_WRITES = {
  sqlite: {
    error: /upgraded by a newer cairnfs/,
    async write(url, key) {
      const db = new Database(pathIn(url));
      onTestFinished(() => db.close());
      db.prepare("INSERT INTO cairnfs_rows VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value").run(
        key,
        "{}",
        null,
      );
    },
  },
  file: {
    error: /EISDIR/,
    write: async (url) => closeSync(openSync(join(pathIn(url), ".cairnfs-lock"), constants.O_RDWR | constants.O_CREAT)),
  },
  postgres: {
    error: /upgraded by a newer cairnfs/,
    write: (url, key) =>
      onPostgres(url, "SELECT * FROM cairnfs_commit($1,$2,$3,$4,$5,$6)", [[key], [null], [key], ["{}"], [null], []]),
  },
  mysql: {
    error: /Column count/,
    write: (url, key) =>
      onMysql(url, `INSERT IGNORE INTO cairnfs VALUES (X'${Buffer.from(key).toString("hex")}', '', NULL)`),
  },
  mongodb: {
    error: /failed validation/,
    write: (url, key) =>
      onMongodb(url, (db) =>
        db.collection("cairnfs").replaceOne({ _id: key, value: { $exists: false } }, { value: "{}" }, { upsert: true }),
      ),
  },
};

describeSamples(
  (name, load) => {
    const { write, error } = OLD_WRITES[name];

    test("a fence stops the old release, and engines of this one that were open before it go on", async () => {
      const { url, openEngine } = await load();
      const engines = await Promise.all(times(3, openEngine));
      await write(url, "jsearlier\x02\x01~");
      const count = async (engine) => {
        for (let done = 0; done < 10;) {
          const value = (await engine.get(["jscount\x02\x01~"]))[0]?.value;
          const puts = [{ key: "jscount\x02\x01~", value: `${Number(value ?? 0) + 1}` }];
          if (await engine.commit({ checks: [{ key: puts[0].key, value }], puts, deletes: [] })) done++;
        }
      };
      await Promise.all([...engines.map(count), engines[0].fence(), engines[1].fence()]);
      expect(await engines[2].fence()).toBe(true);
      const before = await engines[0].scan(EVERY_ROW);
      expect(before.find(({ key }) => key === "jscount\x02\x01~").value).toBe("30");

      await expect(write(url, NEW_HEAD)).rejects.toThrow(error);
      expect(await engines[1].scan(EVERY_ROW)).toEqual(before);
      const checks = [{ key: "jscount\x02\x01~", value: "30" }];
      expect(await engines[2].commit({ checks, puts: [], deletes: [checks[0].key] })).toBe(true);
      await engines[0].scrub?.();
      await engines[0].shrink();
      await expect(write(url, NEW_HEAD)).rejects.toThrow(error);
    });
  },
  { except: ["redis"] },
);

test("behind SQLite's fence, the old release can still prepare its statements, but not add to the log", async () => {
  const { url, openEngine } = await loadSample("sqlite");
  await (await openEngine()).fence();
  const db = new Database(pathIn(url));
  onTestFinished(() => db.close());
  const putSlot = db.prepare(
    "INSERT INTO cairnfs_log VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET epoch = excluded.epoch",
  );
  expect(() => putSlot.run(1, 1, null)).toThrow(/upgraded/);
  expect(() => db.prepare("DELETE FROM cairnfs_rows WHERE key = ?").run("!format")).toThrow(/upgraded/);
});

describeServer("postgres", (place) => {
  test("behind the fence, the old release can read the format and nothing else", async () => {
    const { url, openEngine } = await loadSample("postgres", place);
    await (await openEngine()).fence();
    const get = (key) => onPostgres(url, "SELECT * FROM cairnfs_get($1,$2)", [[key], false]);
    expect((await get("!format")).rows).toHaveLength(1);
    await expect(get(NEW_HEAD)).rejects.toThrow(/upgraded/);
    await expect(onPostgres(url, "SELECT * FROM cairnfs_scan('a', 'z', 1, false, false)")).rejects.toThrow(/upgraded/);
  });
});
