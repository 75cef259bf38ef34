// Finds the spaces of one party or thread without reading everyone's.
import { chunksOf } from "../../core/concurrency.ts";
import { fingerprint } from "../../core/hash.ts";
import { compareText } from "../../core/order.ts";
import { justAfter, keys, parseOwnedSpace, prefixRange, spaceOfRow } from "../format/keys.ts";
import { parseSpaceId, type SpaceId, type SpaceKind, spacePrefix } from "../format/names.ts";
import { type OWNER_FIELDS, ownerNames } from "../format/pointers.ts";
import { parseRecord, type SpaceRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { Owner } from "../space.ts";
import type { SpaceSummary } from "./spaces.ts";

const SPACES_AT_ONCE = 32;
/** The rows of one scan, between two jumps over spaces that cannot fit. */
const ROWS_PER_JUMP = 8;

/**
 * The spaces whose recorded owner has this one of the ids, and no other user or tenant than they have. For a user's id,
 * also their threads and their journal in each tenant. A few others may come too.
 */
export async function spacesOwnedBy(
  ledger: Ledger,
  field: (typeof OWNER_FIELDS)[number],
  ids: Owner,
): Promise<SpaceId[]> {
  const [user, tenant] = ownerNames(ids);
  const users = user ? (field === "userId" ? [user] : [user, ""]) : [];
  const owners = users.flatMap((name) => (tenant ? [tenant, ""].map((other) => [name, other]) : [[name]]));
  const prefixes = (user ? owners : [[]]).map((names) => keys.ownedSpaces(fingerprint([field, ids[field]]), ...names));
  const rows = await Promise.all(prefixes.map((prefix) => ledger.rows(prefix)));
  return rows.flat().map(({ key }) => parseOwnedSpace(key));
}

/** The spaces whose namespaces start with these labels. An absent label stands for any. */
export async function spacesUnder(
  ledger: Ledger,
  kind: SpaceKind,
  pattern: readonly (string | undefined)[],
): Promise<SpaceId[]> {
  const prefixOf = (labels: readonly (string | undefined)[]): string =>
    keys.spaces(spacePrefix(kind, labels as string[]));
  const firstOpen = pattern.indexOf(undefined);
  const range = prefixRange(prefixOf(firstOpen < 0 ? pattern : pattern.slice(0, firstOpen)));
  if (firstOpen < 0) return (await ledger.rows(range)).map(({ key }) => spaceOfRow(key));

  const found: SpaceId[] = [];
  for (;;) {
    const rows = await ledger.engine.scan({ ...range, limit: ROWS_PER_JUMP });
    for (const { key } of rows) {
      const { namespace } = parseSpaceId(spaceOfRow(key));
      const misfit = pattern.findIndex((label, index) => (label ?? namespace[index] ?? null) !== namespace[index]);
      range.from = justAfter(key);
      if (misfit < 0) found.push(spaceOfRow(key));
      if (misfit < 0 || pattern[misfit] === undefined) continue;
      // It goes on at the wanted label, or if it is past that, after all the spaces that share the labels before it.
      const wanted = prefixOf([...namespace.slice(0, misfit), pattern[misfit]]);
      range.from = compareText(key, wanted) < 0 ? wanted : prefixRange(prefixOf(namespace.slice(0, misfit))).to;
    }
    if (rows.length < ROWS_PER_JUMP || compareText(range.from, range.to) >= 0) return found;
  }
}

/** Those of the spaces that exist, in order. */
export async function* describeEach(ledger: Ledger, spaces: ReadonlySet<SpaceId>): AsyncGenerator<SpaceSummary> {
  for (const batch of chunksOf([...spaces].sort(compareText), SPACES_AT_ONCE)) {
    const rows = await ledger.engine.get(batch.map(keys.space));
    const states = await Promise.all(batch.map((id, index) => rows[index] && ledger.state(id)));
    for (const [index, id] of batch.entries()) {
      const record = parseRecord<SpaceRecord>(rows[index]?.value);
      if (record)
        yield { id, owner: record.owner, guessedOwner: record.guessedOwner, items: states[index]?.items ?? 0 };
    }
  }
}
