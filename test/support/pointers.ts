// Checks of the journal's indexes against the plain route, which is to read every row.
import { expect } from "vitest";
import { FAMILIES } from "../../src/ledger/format/families.ts";
import { keys, spaceOfRow } from "../../src/ledger/format/keys.ts";
import { pointersToSpace, rowsOfRun } from "../../src/ledger/format/pointers.ts";
import { runsUnder } from "../../src/ledger/rows/runs.ts";

const POINTER = /^[AHIKLOPRTUVWkpqru]/;

/** Every pointer of the store is one that some row calls for, and none is missing. */
export async function expectSoundPointers({ ledger }) {
  const [needed, allowed] = [new Set(), new Set()];
  const add = (rows, ...sets) => sets.map((set) => rows.map(({ key }) => set.add(key)));
  for (const { key, value } of await ledger.rows(keys.spaces(""))) {
    const space = spaceOfRow(key);
    add(pointersToSpace(space, JSON.parse(value)), needed, allowed);
    for (const { range, pointers } of FAMILIES.filter((family) => family.pointers)) {
      const rows = await ledger.rows(range(space));
      for (const [index, row] of rows.entries()) {
        add(pointers(space, row, rows[index - 1]), needed);
        add(pointers(space, row), allowed);
      }
    }
  }
  for await (const { actor, ...record } of runsUnder(ledger)) add(rowsOfRun(actor, record), needed, allowed);
  const stored = new Set(
    (await ledger.rows({ from: "A", to: "~" })).map(({ key }) => key).filter((key) => POINTER.test(key)),
  );
  expect({ missing: [...needed.difference(stored)], stray: [...stored.difference(allowed)] }).toEqual({
    missing: [],
    stray: [],
  });
}

const sorted = (entries) => entries.map((entry) => JSON.stringify(entry)).sort();
const pathsIn = ({ path, paths = [] }) => [path, ...paths].filter((one) => one?.startsWith("/"));
const isWithin = (path, root) => root === "/" || `${path}/`.startsWith(`${root}/`);
const someOf = (values, count) =>
  [...new Set(values)].filter((_, index, all) => index % Math.ceil(all.length / count) === 0);

/** A search by ids, by path or by time gives what a filter over the whole journal gives. */
export async function expectSearchesAgree({ journal }) {
  const all = await journal.search();
  const agree = async (query, isWanted) =>
    expect(sorted(await journal.search(query)), JSON.stringify(query)).toEqual(sorted(all.filter(isWanted)));

  const subsets = [["tenantId"], ["userId"], ["threadId"], ["runId"], ["tenantId", "userId"], ["userId", "runId"]];
  subsets.push(["tenantId", "threadId"], ["userId", "threadId"], ["tenantId", "userId", "threadId"]);
  for (const fields of subsets) {
    const complete = all.filter(({ context }) => fields.every((field) => context[field]));
    for (const text of someOf(
      complete.map(({ context }) => JSON.stringify(context, fields)),
      8,
    )) {
      const ids = JSON.parse(text);
      await agree(ids, ({ context }) => fields.every((field) => context[field] === ids[field]));
    }
  }
  const paths = someOf(all.flatMap(pathsIn), 40);
  for (const path of new Set(["/", "/nowhere", ...paths, ...paths.map((one) => one.replace(/(.)\/[^/]*$/, "$1"))]))
    await agree({ path }, (entry) => pathsIn(entry).some((one) => isWithin(one, path)));
  const moments = someOf(
    all.map(({ at }) => at),
    12,
  );
  for (const [index, since] of moments.entries()) {
    const until = moments[index + 1];
    await agree({ since, until }, ({ at }) => at >= since && !(at >= until));
    await agree({ until: since }, ({ at }) => at < since);
  }
}
