import { Pacer } from "../core/concurrency.ts";
import { CairnError } from "../core/errors.ts";
import type { Change } from "../ledger/commit/change.ts";
import type { NewContent } from "../ledger/content/new-content.ts";
import { BYTES_PER_COMMIT } from "../ledger/copy/row-writer.ts";
import { checkKeyLength, spaceId } from "../ledger/format/names.ts";
import type { ItemRecord } from "../ledger/format/records.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { commitUnlessChanged } from "../ledger/rows/arrivals.ts";
import { versionRecord } from "../ledger/rows/history.ts";
import { storedItems } from "../ledger/rows/items.ts";
import type { Party } from "../ledger/space.ts";

export interface SkippedItem {
  namespace: string[];
  key: string;
  /** `kept`: the target has something of its own there. `unsupported`: it has no place in a store. */
  reason: "unreadable" | "kept" | "unsupported";
  /** For people. */
  cause: string;
}

export interface ImportReport {
  imported: number;
  /** The target had them already. */
  unchanged: number;
  /** Their time was up in the source, so they were left out. */
  expired: number;
  skipped: SkippedItem[];
}

export interface ImportOptions {
  onProgress?: ((progress: { read: number; imported: number }) => void) | undefined;
}

/** Times are milliseconds since 1970. */
export interface SourceItem {
  kind?: "store" | "thread";
  namespace: string[];
  key: string;
  owner?: Party | undefined;
  content: NewContent;
  createdAt: number | undefined;
  updatedAt: number | undefined;
  expiresAt?: number | undefined;
}

/** One record of a source, named as well as it can be before it is read. */
export interface SourceRecord {
  namespace: string[];
  key: string;
  /** Whatever it throws is the cause that the record is listed with. */
  read(): SourceItem;
}

/** A record that was understood, and has no place in a store. */
export class Unsupported extends Error {}

interface Arrival {
  record: SourceRecord;
  change: Change & { content: NewContent };
}

/** Few enough that one commit, with history, blobs and journal, stays near `ROWS_PER_COMMIT`. */
const ITEMS_PER_COMMIT = 500;
const KEPT = "It was written or deleted in the target, which stays as it is.";

function causeOf(error: unknown): string {
  return (error instanceof CairnError && error.hint) || (error as Error).message;
}

function arrivalOf(record: SourceRecord): Arrival {
  const { kind = "store", namespace, key, owner, ...item } = record.read();
  if (namespace.length === 0) throw new Unsupported("Its namespace is empty, and a store needs at least one label.");
  if (key === "") throw new Unsupported("Its key is empty.");
  checkKeyLength(key);
  return { record, change: { space: { id: spaceId(kind, namespace), owner }, key, action: "import", ...item } };
}

function hasSameValue(item: ItemRecord, { piece, shape }: NewContent): boolean {
  return item.hash === piece.hash && JSON.stringify(item.shape) === JSON.stringify(shape);
}

class ItemImport {
  readonly report: ImportReport = { imported: 0, unchanged: 0, expired: 0, skipped: [] };
  readonly #ledger: Ledger;
  /** The files so far. Their keys are normalised, so two in the source may name one. */
  readonly #files = new Set<string>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  #skip({ namespace, key }: SourceRecord, reason: SkippedItem["reason"], cause: string): undefined {
    this.report.skipped.push({ namespace, key, reason, cause });
  }

  admit(record: SourceRecord): Arrival | undefined {
    let arrival: Arrival;
    try {
      arrival = arrivalOf(record);
    } catch (error) {
      return this.#skip(record, error instanceof Unsupported ? "unsupported" : "unreadable", causeOf(error));
    }
    const { space, key, expiresAt = Infinity } = arrival.change;
    if (expiresAt <= this.#ledger.now()) {
      this.report.expired++;
      return undefined;
    }
    if (!key.startsWith("/")) return arrival;
    if (this.#files.has(space.id + key)) return this.#skip(record, "kept", `Another spelling of ${key} came first.`);
    this.#files.add(space.id + key);
    return arrival;
  }

  async write(arrivals: readonly Arrival[]): Promise<void> {
    const items = await storedItems(
      this.#ledger,
      arrivals.map(({ change: { space, key } }) => ({ space: space.id, key })),
    );
    const writes = arrivals.map(async (arrival, index) => {
      const item = items[index]?.item;
      const { content, expiresAt } = arrival.change;
      const same = item && hasSameValue(item, content);
      // Reads in the target may have moved the expiry further than those in the source.
      const wasRenewed = content.shape?.slidingSeconds && (item?.expiresAt ?? 0) > (expiresAt ?? Infinity);
      if (same && (item.expiresAt === expiresAt || wasRenewed)) this.report.unchanged++;
      else if (item && !(await this.#isOutdatedImport(arrival.change, item))) this.#skip(arrival.record, "kept", KEPT);
      else return { arrival, version: item?.version };
      return undefined;
    });
    const bySpace = new Map<string, { arrival: Arrival; version: number | undefined }[]>();
    for (const write of await Promise.all(writes)) {
      const id = write?.arrival.change.space.id;
      if (write && id) bySpace.getOrInsert(id, []).push(write);
    }
    const outcomes = await Promise.allSettled([...bySpace.values()].map((inSpace) => this.#commit(inSpace)));
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  /** Only what an earlier import brought, and nobody changed since, gives way to the source. */
  async #isOutdatedImport({ space, key, updatedAt = Infinity }: Change, item: ItemRecord): Promise<boolean> {
    const newest = await versionRecord(this.#ledger, space.id, key, item.version);
    return newest?.action === "import" && updatedAt >= item.updatedAt;
  }

  /** Writes each item that is still at the version that was seen, or that the target never had. */
  async #commit(writes: readonly { arrival: Arrival; version: number | undefined }[]): Promise<void> {
    const landed = await commitUnlessChanged(
      this.#ledger,
      writes.map(({ arrival, version }) => ({ change: arrival.change, version })),
    );
    for (const [index, { arrival }] of writes.entries()) {
      if (landed[index]) this.report.imported++;
      else this.#skip(arrival.record, "kept", KEPT);
    }
  }
}

/** Writes a source's items in small commits. Running it again writes only what the source changed since. */
export async function importItems(
  records: AsyncIterable<SourceRecord> | Iterable<SourceRecord>,
  ledger: Ledger,
  { onProgress }: ImportOptions,
): Promise<ImportReport> {
  const run = new ItemImport(ledger);
  const pacer = new Pacer();
  let batch: Arrival[] = [];
  let [read, bytes] = [0, 0];
  const flush = async (): Promise<void> => {
    if (batch.length > 0) await run.write(batch);
    [batch, bytes] = [[], 0];
    onProgress?.({ read, imported: run.report.imported });
  };
  for await (const record of records) {
    read++;
    const arrival = run.admit(record);
    if (arrival) batch.push(arrival);
    bytes += arrival?.change.content.bytes.length ?? 0;
    if (batch.length >= ITEMS_PER_COMMIT || bytes >= BYTES_PER_COMMIT) await flush();
    if (pacer.due) await pacer.rest();
  }
  await flush();
  return run.report;
}
