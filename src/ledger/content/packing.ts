// Makes packs. Where they begin and end follows from the versions alone, so every process makes the same ones.
import { randomUUID } from "node:crypto";
import { Pacer } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import { asBuffer } from "../../core/text.ts";
import type { Row } from "../../engines/engine.ts";
import { keys } from "../format/keys.ts";
import { type Pack, parseRecord, type VersionRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import {
  type Addition,
  additionsAfter,
  bytesOfPack,
  countsAfter,
  lastPackRow,
  mayHavePacks,
  packsOf,
  type Series,
  signatureAfter,
} from "./appends.ts";
import { CODECS, compress } from "./codec.ts";
import { fetchPieces, joined, type Place } from "./pieces.ts";

export interface FilledPack {
  pack: Pack;
  bytes: Uint8Array;
}

/** A pack ends at each version whose number is a multiple of this. */
export const PACK_VERSIONS = 64;
/** It also ends once it has this many bytes. A piece that is this large by itself is not copied. */
const PACK_BYTES = 32 * 1024;
const PACKS_PER_COMMIT = 16;
/** An append that finds many versions unpacked leaves the rest to later appends, or to `gc`. */
const VERSIONS_PER_APPEND = 4 * PACK_VERSIONS;

export const keyOfPack = (series: Series, { newlines, last }: Pack): string =>
  keys.pack(packsOf(series), newlines, last);

async function* groupsOf(pages: AsyncIterable<Addition[]>): AsyncGenerator<Addition[]> {
  let [group, size]: [Addition[], number] = [[], 0];
  for await (const additions of pages) {
    for (const addition of additions) {
      if (addition.piece.size >= PACK_BYTES && group.length > 0) yield group.splice(0);
      group.push(addition);
      size += addition.piece.size;
      if (size < PACK_BYTES && addition.version % PACK_VERSIONS !== 0) continue;
      yield group;
      [group, size] = [[], 0];
    }
  }
}

/** The packs that follow `before`, or else all, up to version `last`. They end early where a piece is missing. */
export async function* packsAfter(
  ledger: Ledger,
  series: Series,
  { id, before, last }: { id: string; before?: FilledPack | undefined; last: number },
): AsyncGenerator<FilledPack> {
  const pacer = new Pacer();
  let previous = before;
  for await (const group of groupsOf(additionsAfter(ledger, series, before?.pack, last))) {
    const pieces = group.map(({ piece }) => piece);
    const bytes = joined(await fetchPieces(ledger, keys.blobs(series.space), pieces));
    if (!bytes) return;
    const [start, end] = [group[0], group.at(-1)] as [Addition, Addition];
    const isCopied = end.piece.size < PACK_BYTES;
    const signature = signatureAfter(previous, bytes);
    const pack: Pack = {
      series: id,
      first: start.version,
      last: end.version,
      hash: end.hash,
      piece: { hash: isCopied ? sha256(bytes) : end.piece.hash, size: bytes.length },
      codec: isCopied ? CODECS.zstd : undefined,
      newlinesBefore: previous?.pack.newlines ?? 0,
      ...countsAfter(previous?.pack, bytes),
      signature: signature && asBuffer(signature).toString("base64"),
    };
    previous = { pack, bytes };
    yield previous;
    if (pacer.due) await pacer.rest();
  }
}

/** False if another process was faster, or the versions have gone. Pruning and erasing hold the space, so that is seen. */
function commitPacks(
  ledger: Ledger,
  series: Series,
  before: Pack | undefined,
  packs: readonly FilledPack[],
): Promise<boolean> {
  const space = { id: series.space };
  const rows = packs.map(({ pack, bytes }): Row => {
    return {
      key: keyOfPack(series, pack),
      value: JSON.stringify(pack),
      data: pack.codec ? compress(bytes) : undefined,
    };
  });
  const { last, hash } = (packs.at(-1) as FilledPack).pack;
  const [versionKey, firstKey] = [keys.version(series.space, series.key, last), (rows[0] as Row).key];
  const beforeKeys = before ? [keyOfPack(series, before)] : [];
  return ledger.transact({
    spaces: [space],
    reads: [versionKey, firstKey, ...beforeKeys],
    run(transaction) {
      if (transaction.record<VersionRecord>(versionKey)?.content?.hash !== hash) return false;
      if (beforeKeys.some((key) => transaction.record<Pack>(key)?.series !== before?.series)) return false;
      if (transaction.get(firstKey) !== undefined) return false;
      for (const row of rows) transaction.put(space, row);
      return true;
    },
  });
}

/** Makes the packs that a series lacks up to version `newest`, for at most `most` versions. */
export async function packSeries(ledger: Ledger, series: Series, newest: number, most = Infinity): Promise<void> {
  const row = await lastPackRow(ledger, series, true);
  let stored = parseRecord<Pack>(row?.value);
  const packedThrough = stored?.last ?? series.since - 1;
  const reach = Math.min(newest, packedThrough + most);
  const last = reach - (reach % PACK_VERSIONS);
  if (last <= packedThrough) return;
  const bytes = stored && (await bytesOfPack(ledger, series, stored, row?.data));
  if (stored && !bytes) return;
  const before = stored && bytes && { pack: stored, bytes };
  const waiting: FilledPack[] = [];
  for await (const filled of packsAfter(ledger, series, {
    id: stored?.series ?? randomUUID().slice(-12),
    before,
    last,
  })) {
    if (waiting.push(filled) < PACKS_PER_COMMIT && filled.pack.codec) continue;
    if (!(await commitPacks(ledger, series, stored, waiting.splice(0)))) return;
    stored = filled.pack;
  }
  if (waiting.length > 0) await commitPacks(ledger, series, stored, waiting);
}

/** For an append that has landed, and so must not fail. What it leaves undone, a later one does. */
export async function packAfterAppend(ledger: Ledger, place: Place, version: number): Promise<void> {
  try {
    const since = (await ledger.record<VersionRecord>(keys.version(place.space, place.key, version)))?.content?.since;
    if (mayHavePacks(version, since)) await packSeries(ledger, { ...place, since }, version, VERSIONS_PER_APPEND);
  } catch (error) {
    if (!(error instanceof CairnError)) throw error;
  }
}
