// A file outside the store cannot change in the store's commit. So the change is announced first, and recorded after.
import { randomUUID } from "node:crypto";
import type { Context } from "../../core/context.ts";
import type { Path } from "../../core/path.ts";
import type { Row } from "../../engines/engine.ts";
import type { Change } from "../commit/change.ts";
import { deleteRows } from "../commit/deleting.ts";
import { keys, spaceOfRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type ChangeAction, type Details, type ItemRecord, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { Actor, type Space } from "../space.ts";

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

export interface StoredIntent {
  id: string;
  space: SpaceId;
  intent: Intent;
  /** The bytes of an append that is made in place, so that half of one can be told from a person's change. */
  appended: Uint8Array | undefined;
}

export interface Announced extends StoredIntent {
  change: Change;
}

/** The most that an intent can carry. */
export const MAX_APPEND_IN_PLACE_BYTES = 1024 * 1024;

function storedIntent({ key, value, data }: Row): StoredIntent {
  return { id: key, space: spaceOfRow(key), intent: parseRecord(value), appended: data };
}

export async function intentsOn(ledger: Ledger, space: SpaceId, key: string): Promise<StoredIntent[]> {
  return (await ledger.rows(keys.intents(space, key), { withData: true })).map(storedIntent);
}

/** Of the whole store, without their bytes. Only changes that are under way, or were cut short, have one. */
export async function allIntents(ledger: Ledger): Promise<StoredIntent[]> {
  return (await ledger.rows(keys.allIntents())).map(storedIntent);
}

/** Makes the intents durable, with all that the run has read. */
export async function announce(
  ledger: Ledger,
  space: Space,
  actor: Actor,
  planned: readonly { intent: Intent; change: Change }[],
): Promise<Announced[]> {
  const announced = planned.map(({ intent, change }): Announced => {
    const bytes = change.append ? change.content?.bytes : undefined;
    const appended = bytes?.length && bytes.length <= MAX_APPEND_IN_PLACE_BYTES ? bytes : undefined;
    return { id: keys.intents(space.id, change.key) + randomUUID(), space: space.id, intent, appended, change };
  });
  await ledger.transact({
    spaces: [space],
    actors: [actor],
    run(transaction) {
      for (const { id, intent, appended } of announced) transaction.putRecord(space, id, intent, appended);
    },
  });
  return announced;
}

/** Records a change that has been made, and gives its version. A reader who came by in between has recorded it already. */
export function settle(ledger: Ledger, actor: Actor, { id, intent, change }: Announced): Promise<number | undefined> {
  const { space, key } = change;
  const job = ledger.changeJob(actor, [change]);
  return ledger.transact({
    ...job,
    reads: [...job.reads, id],
    run(transaction) {
      const current = transaction.record<ItemRecord>(keys.item(space.id, key))?.version;
      if (transaction.get(id) !== undefined) {
        transaction.delete(space, id);
        // An append fits only the version that it was made on. A reader who got past that recorded the whole file.
        if (!change.append || intent.base === null || current === intent.base) return job.run(transaction)[0];
      }
      if (intent.base !== null) return intent.base + 1;
      return current ?? transaction.record<number>(keys.tombstone(space.id, key));
    },
  });
}

/** Records what a reader found, in the name of the intent that explains it, if one does. Gives the item as it then is. */
export function recordFound(
  ledger: Ledger,
  change: Change,
  explained: StoredIntent | undefined,
): Promise<ItemRecord | undefined> {
  const { space, key } = change;
  const job = ledger.changeJob(explained && new Actor(explained.intent.context, explained.intent.admin), [change]);
  return ledger.transact({
    ...job,
    run(transaction) {
      job.run(transaction);
      if (explained) transaction.delete(space, explained.id);
      return transaction.record<ItemRecord>(keys.item(space.id, key));
    },
  });
}

export async function withdraw(ledger: Ledger, intents: readonly StoredIntent[]): Promise<void> {
  for (const [id, own] of Map.groupBy(intents, ({ space }) => space)) {
    const rowKeys = own.map((intent) => intent.id);
    await deleteRows(ledger, { id }, rowKeys);
  }
}
