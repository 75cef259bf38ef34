import { randomUUID } from "node:crypto";
import { Backoff } from "../../core/concurrency.ts";
import type { Context } from "../../core/context.ts";
import { hasCode } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import type { Path } from "../../core/path.ts";
import { sameBytes } from "../../core/text.ts";
import type { Row } from "../../engines/engine.ts";
import type { Change } from "../../ledger/commit/change.ts";
import { type NewContent, newContent } from "../../ledger/content/new-content.ts";
import { keys, prefixRange } from "../../ledger/format/keys.ts";
import { type ChangeAction, type Details, type ItemRecord, parseRecord } from "../../ledger/format/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { expiryAfter } from "../../ledger/rows/expiry.ts";
import { Actor, type Space } from "../../ledger/space.ts";
import { deleteRange, deleteRows } from "../../ledger/upkeep/erasure.ts";
import type { Step } from "../backend.ts";
import type { PlainFile } from "./plain.ts";

/** A change that was about to be made outside the store. After a crash it tells whose change was found there. */
export interface Intent {
  context: Context;
  admin?: true | undefined;
  at: number;
  path: Path;
  action: ChangeAction;
  details?: Details | undefined;
  base: number | null;
  /** Of the bytes from `offset` on. Absent for a deletion. */
  hash?: string | undefined;
  offset: number;
}

export interface Observed {
  item: ItemRecord;
  file: PlainFile;
}

export interface Announced {
  rowKey: string;
  intent: Intent;
  change: Change;
}

/** An intent carries the bytes of such an append, so that half of one can be told from a person's change. */
export const MAX_APPEND_IN_PLACE_BYTES = 1024 * 1024;

export const mirroredContent = (bytes: Uint8Array): NewContent => newContent(bytes, { indexed: false });

/** The file as it was, if it ends in part of an announced append: one under way, or one that a crash cut short. */
function withoutHalfAppend(file: PlainFile, item: ItemRecord, intents: readonly Row[]): PlainFile | undefined {
  const tail = file.bytes.subarray(item.size);
  const isHalf = ({ value, data }: Row): boolean =>
    parseRecord<Intent>(value).base === item.version &&
    tail.length < (data?.length ?? 0) &&
    sameBytes(tail, data?.subarray(0, tail.length) ?? tail);
  return intents.some(isHalf) ? { ...file, bytes: file.bytes.subarray(0, item.size) } : undefined;
}

/** The store's copy of files that live elsewhere. It gives them versions, whoever changed them. */
export class Mirror {
  readonly #ledger: Ledger;
  readonly #space: Space;
  readonly #ttlSeconds: number | undefined;

  constructor(ledger: Ledger, space: Space, ttlSeconds?: number) {
    this.#ledger = ledger;
    this.#space = space;
    this.#ttlSeconds = ttlSeconds;
  }

  item(key: Path): Promise<ItemRecord | undefined> {
    return this.#ledger.item(this.#space.id, key);
  }

  async items(itemKeys: readonly Path[]): Promise<(ItemRecord | undefined)[]> {
    const rowKeys = itemKeys.map((key) => keys.item(this.#space.id, key));
    const rows = await this.#ledger.engine.get(rowKeys);
    return rowKeys.map((rowKey, index) => this.#ledger.liveItem(rowKey, rows[index]));
  }

  async holdsFiles(): Promise<boolean> {
    return (await this.#ledger.engine.scan({ ...prefixRange(keys.items(this.#space.id)), limit: 1 })).length > 0;
  }

  /** The first step of dropping the space, for an erasure. It leaves no version. */
  forgetFiles(): Promise<void> {
    return deleteRange(this.#ledger, this.#space, keys.items(this.#space.id));
  }

  async matches(key: Path, item: ItemRecord | undefined, file: PlainFile | undefined): Promise<boolean> {
    if (!item || !file) return !item && !file;
    if (item.size !== file.bytes.length) return false;
    if (!item.since) return item.hash === sha256(file.bytes);
    const kept = await this.#ledger.contents.readIfKept(this.#space.id, { key, version: item.version, content: item });
    return kept !== undefined && sameBytes(file.bytes, kept);
  }

  /** Reads the file, and records it as a new version if the mirror has something else. */
  async observe(key: Path, path: Path, read: () => Promise<PlainFile | undefined>): Promise<Observed | undefined> {
    const backoff = new Backoff();
    for (;;) {
      // The mirror first: then a file that differs from it is newer, or the commit below fails.
      const item = await this.item(key);
      const file = await read();
      if (await this.matches(key, item, file)) return item && file && { item, file };
      const intents = await this.#ledger.rows(keys.intents(this.#space.id, key), { withData: true });
      const beforeAppend = item && file && withoutHalfAppend(file, item, intents);
      if (beforeAppend && (await this.matches(key, item, beforeAppend))) return { item, file: beforeAppend };
      try {
        const recorded = await this.#record(key, path, item, file, intents);
        return recorded && file && { item: recorded, file };
      } catch (error) {
        if (!hasCode(error, "conflict") || !(await backoff.wait())) throw error;
      }
    }
  }

  #change(key: Path, path: Path, fields: Pick<Change, "action" | "content"> & Partial<Change>): Change {
    return { space: this.#space, key, path, expiresAt: expiryAfter(this.#ledger.now(), this.#ttlSeconds), ...fields };
  }

  async #record(
    key: Path,
    path: Path,
    item: ItemRecord | undefined,
    file: PlainFile | undefined,
    intents: readonly Row[],
  ): Promise<ItemRecord | undefined> {
    const base = item?.version ?? null;
    const found = intents
      .map((row) => ({ rowKey: row.key, intent: parseRecord<Intent>(row.value) }))
      .findLast(
        ({ intent }) => intent.base === base && intent.hash === (file && sha256(file.bytes.subarray(intent.offset))),
      );
    const { action = "external", details } = found?.intent ?? {};
    const content = file ? mirroredContent(file.bytes) : null;
    const change = this.#change(key, path, { action, details, content, ifVersion: base, tag: file?.tag });
    const job = this.#ledger.changeJob(found && new Actor(found.intent.context, found.intent.admin), [change]);
    return this.#ledger.transact({
      ...job,
      run: (transaction) => {
        job.run(transaction);
        if (found) transaction.delete(found.rowKey);
        return transaction.record<ItemRecord>(keys.item(this.#space.id, key));
      },
    });
  }

  /** Makes the intents durable, with all that the run has read. */
  async announce(
    actor: Actor,
    steps: readonly { key: Path; step: Step; base: ItemRecord | undefined }[],
  ): Promise<Announced[]> {
    const announced = steps.map(({ key, step: { path, action, bytes, append, details }, base }): Announced => {
      const content = bytes && mirroredContent(bytes);
      const { context, admin } = actor;
      const target = { base: base?.version ?? null, hash: content?.piece.hash, offset: append ? (base?.size ?? 0) : 0 };
      return {
        rowKey: keys.intents(this.#space.id, key) + randomUUID(),
        intent: { context, admin, at: this.#ledger.now(), path, action, details, ...target },
        change: this.#change(key, path, { action, content, append, details }),
      };
    });
    await this.#ledger.transact({
      spaces: [this.#space],
      actors: [actor],
      run: (transaction) => {
        transaction.head(this.#space);
        for (const { rowKey, intent, change } of announced) {
          const appended = change.append ? change.content?.bytes : undefined;
          const fits = appended && appended.length > 0 && appended.length <= MAX_APPEND_IN_PLACE_BYTES;
          transaction.putRecord(rowKey, intent, fits ? appended : undefined);
        }
      },
    });
    return announced;
  }

  /** Records changes that have been made. A reader who came by in between has recorded them already. */
  settle(
    actor: Actor,
    announced: readonly Announced[],
    tags: readonly (string | undefined)[],
  ): Promise<(number | undefined)[]> {
    const settling = announced.map(({ rowKey, intent, change }, index) => {
      const job = this.#ledger.changeJob(actor, [{ ...change, tag: tags[index] }]);
      const newest = [keys.item(this.#space.id, change.key), keys.tombstone(this.#space.id, change.key)] as const;
      return this.#ledger.transact({
        ...job,
        reads: [...job.reads, rowKey],
        run(transaction) {
          if (transaction.get(rowKey) !== undefined) {
            transaction.delete(rowKey);
            // An append fits only the version that it was made on. A reader who got past that recorded the whole file.
            const current = transaction.record<ItemRecord>(newest[0])?.version ?? null;
            if (!change.append || intent.base === null || current === intent.base) return job.run(transaction)[0];
          }
          if (intent.base !== null) return intent.base + 1;
          return transaction.record<ItemRecord>(newest[0])?.version ?? transaction.record<number>(newest[1]);
        },
      });
    });
    return Promise.all(settling);
  }

  withdraw(announced: readonly Announced[]): Promise<void> {
    return deleteRows(
      this.#ledger,
      this.#space,
      announced.map(({ rowKey }) => rowKey),
    );
  }
}
