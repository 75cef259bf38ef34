// The one place that changes how a key's versions are stored. What each kept version holds stays the same.
import { Pacer } from "../../core/concurrency.ts";
import { hasCode } from "../../core/errors.ts";
import type { Row } from "../../engines/engine.ts";
import type { Transaction } from "../commit/transaction.ts";
import { mayHavePacks } from "../content/appends.ts";
import { compressedThoroughly } from "../content/codec.ts";
import { composeDeltas, deltaBetween } from "../content/delta.ts";
import { maxDeltaBytes } from "../content/layout.ts";
import { blobRows, storedItem } from "../content/new-content.ts";
import { packSeries } from "../content/packing.ts";
import { MAX_CHAIN, patched } from "../content/pieces.ts";
import { keys } from "../format/keys.ts";
import { type Content, type Delta, type ItemRecord, parseRecord, type VersionRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { KeyVersions, Version } from "../rows/history.ts";
import type { Space } from "../space.ts";

type Filled = Version & { content: Content };

/** A snapshot's turn into a delta. Without a delta, the two versions are too unlike. */
interface Conversion {
  before: Filled;
  snapshot: Filled;
  delta: Delta | undefined;
}

const CONVERSIONS_PER_COMMIT = 32;

const isSnapshot = ({ content }: VersionRecord): boolean => content !== undefined && !content.since && !content.delta;

class KeyRewrite {
  readonly #ledger: Ledger;
  readonly #space: Space;
  readonly #key: string;
  readonly #itemKey: string;

  constructor(ledger: Ledger, space: Space, key: string) {
    this.#ledger = ledger;
    this.#space = space;
    this.#key = key;
    this.#itemKey = keys.item(space.id, key);
  }

  #rowKey(version: number): string {
    return keys.version(this.#space.id, this.#key, version);
  }

  /** Nothing if it is gone or damaged. Damage is for `verify` to report, and must not stop the rest of a clean-up. */
  async #bytesOf({ version, content }: Filled): Promise<Uint8Array | undefined> {
    try {
      return await this.#ledger.contents.readIfKept(this.#space.id, { key: this.#key, version, content });
    } catch (error) {
      if (hasCode(error, "corrupt")) return undefined;
      throw error;
    }
  }

  /**
   * Removes the oldest versions. In the same commit, the first that stays becomes a snapshot if it was a delta, so that
   * nothing rests on their text any more. False if they must stay, because the later ones are damaged.
   */
  async prune(gone: readonly Version[], first: Version | undefined): Promise<boolean> {
    const [ledger, space, key] = [this.#ledger, this.#space, this.#key];
    const last = gone.at(-1) as Version;
    const bytes = first?.content?.delta && (await this.#bytesOf(first as Filled));
    if (first?.content?.delta && !bytes) return false;
    const plain = bytes ? blobRows(keys.blobs(space.id), { piece: (first as Filled).content, bytes }) : [];
    const blob = await Promise.all(plain.map(compressedThoroughly));
    const [itemRow] = bytes ? await ledger.engine.get([this.#itemKey], { withData: true }) : [];
    const [lastKey, firstKey] = [this.#rowKey(last.version), this.#rowKey(last.version + 1)];
    const outcome = await ledger.transact({
      spaces: [space],
      savesRoom: true,
      reads: [lastKey, firstKey, ...blob.map((row) => row.key), ...(bytes ? [this.#itemKey] : [])],
      bytes: bytes?.length ?? 0,
      run: (transaction) => {
        const [newestGone, record] = [lastKey, firstKey].map((rowKey) => transaction.record<VersionRecord>(rowKey));
        // Another clean-up was faster, or the space has been erased and these numbers belong to other versions.
        if (newestGone?.at !== last.at || newestGone.content?.hash !== last.content?.hash) return "gone";
        if (record?.content?.delta) {
          if (!bytes || record.content.hash !== first?.content?.hash) return { ...record, version: last.version + 1 };
          if (!this.#rebaseItem(transaction, first as Filled, bytes, itemRow)) return "damaged";
          for (const row of blob) if (transaction.peek(row.key) === undefined) transaction.put(space, row);
          transaction.putRecord(space, firstKey, { ...record, content: { ...record.content, delta: undefined } });
        }
        transaction.holdSpace(space);
        for (const { version } of gone) transaction.delete(space, this.#rowKey(version));
        // From this event, other processes' indexes learn of the item's new row, and a sweep learns of the new blob.
        transaction.journal(space, undefined, [ledger.withTime({ action: "prune", key, version: last.version })]);
        return "pruned";
      },
    });
    // Another clean-up has made the first version a delta meanwhile.
    return typeof outcome === "string" ? outcome === "pruned" : this.prune(gone, outcome);
  }

  /**
   * Lets the item rest on the new snapshot, if it rested on an older one. `seen` is its row as it was just read.
   * False if the deltas since that snapshot are damaged, and do not lead to the item's bytes.
   */
  #rebaseItem(
    transaction: Transaction,
    { version, content }: Filled,
    bytes: Uint8Array,
    seen: Row | undefined,
  ): boolean {
    const item = transaction.record<ItemRecord>(this.#itemKey);
    if (!item?.base || item.base.version >= version) return true;
    const deltas: Delta[] = [];
    for (let later = version + 1; later <= item.version; later++)
      deltas.push(transaction.record<VersionRecord>(this.#rowKey(later))?.content?.delta ?? []);
    const patch = deltas.length > 0 ? composeDeltas(deltas) : undefined;
    if (deltas.length > 0 && !patched(bytes, { ...item, patch })) return false;
    const base = patch && { hash: content.hash, size: content.size, version };
    // A commit cannot read a signature. If a writer has just replaced it, the file is searched without one.
    const signature = parseRecord<ItemRecord>(seen?.value)?.hash === item.hash ? seen?.data : undefined;
    transaction.putRecord(this.#space, this.#itemKey, storedItem(item, { base, patch }), signature);
    return true;
  }

  /** Turns snapshots into deltas, as far as chains stay short. The newest snapshot stays, since the item rests on it. */
  async convert(versions: readonly Version[]): Promise<void> {
    const own = versions.filter(({ content }) => !content?.since);
    const bounds = own.flatMap(({ content }, index) => (content?.delta ? [] : index));
    const waiting: Conversion[] = [];
    const pacer = new Pacer();
    let chainStart: number | undefined;
    let known: { version: number; bytes: Uint8Array | undefined } | undefined;
    for (const [position, index] of bounds.slice(0, -1).entries()) {
      const [before, snapshot] = [own[index - 1], own[index]] as [Filled | undefined, Filled];
      const chainEnd = (own[bounds[position + 1] as number] as Version).version;
      const fits = chainStart !== undefined && chainEnd - chainStart <= MAX_CHAIN;
      let delta: Delta | undefined;
      if (fits && before?.content && isSnapshot(snapshot) && snapshot.content.text === undefined && !snapshot.unlike) {
        const old = known?.version === before.version ? known.bytes : await this.#bytesOf(before);
        known = { version: snapshot.version, bytes: await this.#bytesOf(snapshot) };
        if (old && known.bytes) {
          delta = deltaBetween(old, known.bytes, maxDeltaBytes(known.bytes.length));
          waiting.push({ before, snapshot, delta });
        }
      }
      if (!delta) chainStart = snapshot.version;
      if (waiting.length >= CONVERSIONS_PER_COMMIT) await this.#commitConversions(waiting.splice(0));
      if (pacer.due) await pacer.rest();
    }
    if (waiting.length > 0) await this.#commitConversions(waiting);
  }

  /** Nothing is journalled. A record that was read before still leads to the blob, or else is looked up again. */
  #commitConversions(conversions: readonly Conversion[]): Promise<void> {
    const space = this.#space;
    const rowKeys = conversions.flatMap(({ before, snapshot }) =>
      [before, snapshot].map(({ version }) => this.#rowKey(version)),
    );
    return this.#ledger.transact({
      spaces: [space],
      savesRoom: true,
      reads: [this.#itemKey, ...rowKeys],
      run: (transaction) => {
        const item = transaction.record<ItemRecord>(this.#itemKey);
        const needed = item ? (item.base ?? item).version : Infinity;
        const current = ({ version, content }: Filled): VersionRecord | undefined => {
          const record = transaction.record<VersionRecord>(this.#rowKey(version));
          return record?.content?.hash === content.hash ? record : undefined;
        };
        for (const { before, snapshot, delta } of conversions) {
          const record = current(before) && current(snapshot);
          if (!record || !isSnapshot(record) || snapshot.version >= needed) continue;
          const update = delta ? { content: { ...record.content, delta } } : { unlike: true };
          transaction.putRecord(space, this.#rowKey(snapshot.version), { ...record, ...update });
        }
      },
    });
  }
}

/**
 * Removes a key's `expendable` oldest versions, and stores the others as compactly as it can: snapshots become deltas,
 * and appends are packed. The blobs that this frees are left for a sweep. Gives the number of versions that it removed.
 */
export async function reencode(
  ledger: Ledger,
  space: Space,
  { key, versions }: KeyVersions,
  expendable: number,
): Promise<number> {
  const rewrite = new KeyRewrite(ledger, space, key);
  const [gone, kept] = [versions.slice(0, expendable), versions.slice(expendable)];
  const [first] = kept;
  if (gone.length > 0) {
    if (!(await rewrite.prune(gone, first))) return 0;
    if (first?.content) kept[0] = { ...first, content: { ...first.content, delta: undefined } };
  }
  await rewrite.convert(kept);
  const { version = 0, content } = kept.at(-1) ?? {};
  const since = content?.since;
  if (mayHavePacks(version, since)) await packSeries(ledger, { space: space.id, key, since }, version);
  return gone.length;
}
