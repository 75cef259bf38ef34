import { retry } from "../../core/concurrency.ts";
import { sha256 } from "../../core/hash.ts";
import type { Path } from "../../core/path.ts";
import { sameBytes } from "../../core/text.ts";
import type { Change } from "../../ledger/commit/change.ts";
import { type NewContent, newContent } from "../../ledger/content/new-content.ts";
import type { ItemRecord } from "../../ledger/format/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { expiryAfter } from "../../ledger/rows/expiry.ts";
import {
  type Announced,
  announce,
  intentsOn,
  recordFound,
  type StoredIntent,
  settle,
} from "../../ledger/rows/intents.ts";
import type { Actor, Space } from "../../ledger/space.ts";
import type { Step } from "../backend.ts";
import type { Loaded } from "../kept-bytes.ts";
import type { PlainFile } from "./plain.ts";

export interface Observed {
  item: ItemRecord;
  file: PlainFile;
}

export const mirroredContent = (bytes: Uint8Array): NewContent => newContent(bytes, { indexed: false });

/** The file as it was, if it ends in part of an announced append: one under way, or one that a crash cut short. */
function withoutHalfAppend(file: PlainFile, item: ItemRecord, intents: readonly StoredIntent[]): PlainFile | undefined {
  const tail = file.bytes.subarray(item.size);
  const isHalf = ({ intent, appended: data }: StoredIntent): boolean =>
    intent.base === item.version &&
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

  async matches(key: Path, item: ItemRecord | undefined, file: PlainFile | undefined): Promise<boolean> {
    if (!item || !file) return !item && !file;
    if (item.size !== file.bytes.length) return false;
    if (!item.since) {
      const isSame = item.hash === sha256(file.bytes);
      if (isSame) this.#ledger.contents.keep(item.hash, file.bytes);
      return isSame;
    }
    const kept = await this.#ledger.contents.readIfKept(this.#space.id, { key, version: item.version, content: item });
    return kept !== undefined && sameBytes(file.bytes, kept);
  }

  /** Reads the file, and records it as a new version if the mirror has something else. */
  observe(key: Path, path: Path, read: () => Promise<PlainFile | undefined>): Promise<Observed | undefined> {
    return retry(async () => {
      // The mirror is read first. Then a file that differs from it is newer, or the commit below fails.
      const item = await this.#ledger.item(this.#space.id, key);
      const file = await read();
      if (await this.matches(key, item, file)) return item && file && { item, file };
      const intents = await intentsOn(this.#ledger, this.#space.id, key);
      const beforeAppend = item && file && withoutHalfAppend(file, item, intents);
      if (beforeAppend && (await this.matches(key, item, beforeAppend))) return { item, file: beforeAppend };
      const recorded = await this.#record(key, path, item, file, intents);
      return recorded && file && { item: recorded, file };
    });
  }

  #change(key: Path, path: Path, fields: Pick<Change, "action" | "content"> & Partial<Change>): Change {
    return { space: this.#space, key, path, expiresAt: expiryAfter(this.#ledger.now(), this.#ttlSeconds), ...fields };
  }

  async #record(
    key: Path,
    path: Path,
    item: ItemRecord | undefined,
    file: PlainFile | undefined,
    intents: readonly StoredIntent[],
  ): Promise<ItemRecord | undefined> {
    const base = item?.version ?? null;
    const found = intents.findLast(
      ({ intent }) => intent.base === base && intent.hash === (file && sha256(file.bytes.subarray(intent.offset))),
    );
    const { action = "external", details } = found?.intent ?? {};
    const content = file ? mirroredContent(file.bytes) : null;
    const change = this.#change(key, path, { action, details, content, ifVersion: base, tag: file?.tag });
    return recordFound(this.#ledger, change, found);
  }

  /** Makes the intents durable, with all that the run has read. */
  announce(
    actor: Actor,
    steps: readonly { key: Path; step: Loaded<Step>; base: ItemRecord | undefined }[],
  ): Promise<Announced[]> {
    const planned = steps.map(({ key, step: { path, action, bytes, append, details }, base }) => {
      const content = bytes && mirroredContent(bytes);
      const { context, admin } = actor;
      const target = { base: base?.version ?? null, hash: content?.piece.hash, offset: append ? (base?.size ?? 0) : 0 };
      return {
        intent: { context, admin, at: this.#ledger.now(), path, action, details, ...target },
        change: this.#change(key, path, { action, content, append, details }),
      };
    });
    return announce(this.#ledger, this.#space, actor, planned);
  }

  /** Records changes that have been made. A reader who came by in between has recorded them already. */
  settle(
    actor: Actor,
    announced: readonly Announced[],
    tags: readonly (string | undefined)[],
  ): Promise<(number | undefined)[]> {
    return Promise.all(
      announced.map((one, index) =>
        settle(this.#ledger, actor, { ...one, change: { ...one.change, tag: tags[index] } }),
      ),
    );
  }
}
