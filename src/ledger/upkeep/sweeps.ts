// The passes of `gc` over a space's content rows. Each runs beside writers, in small commits.
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { type Row, sizeOf } from "../../engines/engine.ts";
import { deleteRows } from "../commit/deleting.ts";
import { CODECS, compressedThoroughly } from "../content/codec.ts";
import { blobKeysOfVersion } from "../content/new-content.ts";
import { hashOfVectorRow, justAfter, keys, type Lane, parseVersionRow, prefixRange } from "../format/keys.ts";
import { parseRecord } from "../format/records.ts";
import { cursorAt, pagesAfter, stillHasPages } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { itemsBeneath } from "../rows/items.ts";
import type { Space } from "../space.ts";
import type { SpaceState } from "../state.ts";

/** A space with more chunks than this is swept in several passes, which bounds the memory. */
const CHUNKS_PER_PASS = 200_000;
const CHUNKS_PER_DELETE = 128;
const CHUNKS_PER_GET = 16;
const VERSIONS_PER_GET = 1000;
const COMPRESSED_PER_COMMIT = { rows: 256, bytes: 1024 * 1024 };

/** Deletes the blobs that no version uses. */
export async function sweepBlobs(ledger: Ledger, space: Space): Promise<void> {
  const range = prefixRange(keys.blobs(space.id));
  for (let isDone = false; !isDone;) {
    const state = await ledger.state(space.id);
    const candidates: string[] = [];
    for await (const rows of ledger.pages(range))
      if (candidates.push(...rows.map((row) => row.key)) >= CHUNKS_PER_PASS) break;
    if (candidates.length === 0) return;
    await deleteUnused(ledger, space, state, new Set(candidates));
    isDone = candidates.length < CHUNKS_PER_PASS;
    range.from = justAfter(candidates.at(-1) as string);
  }
}

/**
 * Of chunks that were listed after `state` was read, deletes those that no version uses. A version that lands meanwhile
 * may reuse one, so it follows the journal and spares those as they come.
 */
async function deleteUnused(
  ledger: Ledger,
  space: Space,
  state: SpaceState | undefined,
  unused: Set<string>,
): Promise<void> {
  const start = [...(state?.heads ?? [])].filter(([, { seq }]) => seq > 0);
  const seen = cursorAt(start);
  /** By lane, the newest page that has been followed. */
  const hashes = new Map(start.map(([lane, { seq, hash }]) => [lane, { key: keys.page(space.id, lane, seq), hash }]));
  const spare = (value: string | undefined): void => {
    if (value !== undefined)
      for (const key of blobKeysOfVersion(keys.blobs(space.id), parseRecord(value))) unused.delete(key);
  };
  for await (const rows of ledger.pages(keys.allVersions(space.id))) for (const row of rows) spare(row.value);

  const pacer = new Pacer();
  for (const batch of chunksOf([...unused], CHUNKS_PER_DELETE)) {
    if (pacer.due) await pacer.rest();
    await ledger.untilUndisturbed(space.id, async (pass) => {
      const followed = [...hashes.values()];
      const versionKeys: string[] = [];
      const spareVersions = async (): Promise<void> => {
        for (const row of await ledger.engine.get(versionKeys.splice(0))) spare(row?.value);
      };
      for await (const { lane, seq, record } of pagesAfter(ledger, space.id, seen)) {
        // Pruning may have given a blob to the first version that it kept.
        for (const { action, key = "", version = 0 } of record.page.events)
          versionKeys.push(keys.version(space.id, key, version + Number(action === "prune")));
        hashes.set(lane, { key: keys.page(space.id, lane, seq), hash: record.hash });
        if (versionKeys.length >= VERSIONS_PER_GET) await spareVersions();
      }
      if (versionKeys.length > 0) await spareVersions();
      return ledger.transact({
        spaces: [space],
        pass,
        reads: followed.map(({ key }) => key),
        run(transaction) {
          // The space has been erased, or the database has gone back in time, and `unused` says nothing about it.
          if (followed.length === 0 || !stillHasPages(transaction, followed)) return true;
          const isBehind = (lane: Lane): boolean => {
            const head = transaction.peekHead(space, lane);
            return head !== undefined && head.seq > 0 && head.hash !== hashes.get(lane)?.hash;
          };
          if (transaction.lanesOf(space).filter(isBehind).length > 0) return false;
          transaction.holdSpace(space);
          for (const key of batch) if (unused.has(key)) transaction.delete(space, key);
          return true;
        },
      });
    });
  }
}

/** Compresses the blobs that were written plain. */
export async function compressBlobs(ledger: Ledger, space: Space): Promise<void> {
  const pacer = new Pacer();
  const waiting: Row[] = [];
  const bytesWaiting = (): number => waiting.reduce((sum, row) => sum + sizeOf(row), 0);
  const commitWaiting = (): Promise<void> => {
    const [bytes, rows] = [bytesWaiting(), waiting.splice(0)];
    return ledger.transact({
      spaces: [space],
      savesRoom: true,
      reads: rows.map((row) => row.key),
      bytes,
      run(transaction) {
        // A blob that has been deleted meanwhile must not come back.
        for (const row of rows) if (transaction.get(row.key) === CODECS.fresh) transaction.put(space, row);
      },
    });
  };
  const isFresh = (row: Row | undefined): row is Row => row?.value === CODECS.fresh;
  for await (const page of ledger.pages(keys.blobs(space.id))) {
    for (const listed of chunksOf(page.filter(isFresh), CHUNKS_PER_GET)) {
      const rows = await ledger.engine.get(
        listed.map((row) => row.key),
        { withData: true },
      );
      waiting.push(
        ...(await Promise.all(
          rows
            .filter(isFresh)
            .filter((row) => row.data)
            .map(compressedThoroughly),
        )),
      );
      if (waiting.length >= COMPRESSED_PER_COMMIT.rows || bytesWaiting() >= COMPRESSED_PER_COMMIT.bytes)
        await commitWaiting();
      if (pacer.due) await pacer.rest();
    }
  }
  if (waiting.length > 0) await commitWaiting();
}

/** Deletes the packs of versions that have been pruned. It looks at one pack of each series. */
export async function sweepPacks(ledger: Ledger, space: Space): Promise<void> {
  const range = prefixRange(keys.allPacks(space.id));
  const pacer = new Pacer();
  for (;;) {
    const [pack] = await ledger.engine.scan({ ...range, limit: 1 });
    if (!pack) return;
    const { key, version: since } = parseVersionRow(space.id, pack.key);
    const series = prefixRange(keys.packs(space.id, key, since));
    if (!(await ledger.record(keys.version(space.id, key, since))))
      for await (const rows of ledger.pages(series, { firstPage: 64 }))
        await deleteRows(
          ledger,
          space,
          rows.map((row) => row.key),
        );
    // A key that was altered may not lie in its own series.
    range.from = pack.key.startsWith(series.from) ? series.to : justAfter(pack.key);
    if (pacer.due) await pacer.rest();
  }
}

/** Deletes the vectors of content that no item holds. One that goes too soon is only computed again. */
export async function sweepVectors(ledger: Ledger, space: Space): Promise<void> {
  const rows = await ledger.rows(keys.vectors(space.id));
  if (rows.length === 0) return;
  const held = new Set<string>();
  for await (const items of itemsBeneath(ledger, space.id)) for (const { item } of items) held.add(item.hash);
  const unused = rows.map((row) => row.key).filter((rowKey) => !held.has(hashOfVectorRow(space.id, rowKey)));
  await deleteRows(ledger, space, unused);
}
