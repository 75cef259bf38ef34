import { batchesOf, Pacer } from "../core/concurrency.ts";
import { CairnError } from "../core/errors.ts";
import type { SpaceId } from "../ledger/format/names.ts";
import type { ItemRecord } from "../ledger/format/records.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Step } from "./backend.ts";

/** The bytes of a version that the store keeps. A step names them, so that a plan need not hold them. */
export class KeptBytes {
  readonly ledger: Ledger;
  readonly space: SpaceId;
  readonly key: string;
  readonly item: ItemRecord;

  constructor(ledger: Ledger, space: SpaceId, { key, item }: { key: string; item: ItemRecord }) {
    this.ledger = ledger;
    this.space = space;
    this.key = key;
    this.item = item;
  }

  get length(): number {
    return this.item.size;
  }
}

export type Loaded<S extends Step> = S & { bytes: Uint8Array | null };

/** As much content as work on many files holds at once. */
export const BATCH_BYTES = 8 * 1024 * 1024;
const FILES_PER_READ = 500;

/** The same steps, each holding its bytes. It is a `conflict` if a version is no longer kept. */
export async function withBytes<S extends Step>(steps: readonly S[]): Promise<Loaded<S>[]> {
  const kept = steps.flatMap(({ bytes }) => (bytes instanceof KeptBytes ? bytes : []));
  if (kept.length === 0) return steps as Loaded<S>[];
  const loaded = new Map<unknown, Uint8Array | undefined>();
  const pacer = new Pacer();
  for (const [space, all] of Map.groupBy(kept, ({ space }) => space)) {
    for (const some of batchesOf(all, { maxItems: FILES_PER_READ, maxBytes: BATCH_BYTES }, ({ length }) => length)) {
      if (loaded.size > 0 && pacer.due) await pacer.rest();
      const found = await (some[0] as KeptBytes).ledger.contents.readListed(space, some);
      for (const [index, one] of some.entries())
        loaded.set(one, found[index]?.item === one.item ? found[index].bytes : undefined);
    }
  }
  return steps.map((step) => {
    if (!loaded.has(step.bytes)) return step as Loaded<S>;
    const bytes = loaded.get(step.bytes);
    if (bytes) return { ...step, bytes };
    const path = step.details?.from ?? step.path;
    throw new CairnError("conflict", { path, hint: "The file was replaced or erased. Try again." });
  });
}
