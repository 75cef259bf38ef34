// Every index is a copy of some of a space's items. This keeps all of them current, with any process's writes.
import { changedKeys, currentState, isLevel, type Span } from "../ledger/feed.ts";
import type { SpaceId } from "../ledger/format/names.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { type StatedSpace, statesOf } from "../ledger/rows/spaces.ts";

/** What an index made of a space's items, and when it read them. */
export interface Copy<Value> extends Span {
  value: Value;
}

/** How one index reads items. */
export interface Reader<Value> {
  load(): Promise<Value>;
  /**
   * Reads again the items with these keys, of which there may be none. It gives nothing if it would rather load.
   * If it is given no key and reads items all the same, it must return a new value.
   */
  update(value: Value, changed: string[]): Value | undefined | Promise<Value | undefined>;
  /** Whether the value depends on this item. Default: on every item. */
  covers?(value: Value, key: string): boolean;
  /** Loading is cheaper than replaying more journal pages than this. */
  maxPages?: number | undefined;
}

/** The value, if the copy can be used as it is. */
export function ifCurrent<Value>(copy: Copy<Value> | undefined, { state }: StatedSpace): Value | undefined {
  return copy && isLevel(copy, state) ? copy.value : undefined;
}

/** A copy that shows every change up to the given state. It is `known` itself if that needed no change. */
export async function follow<Value>(
  ledger: Ledger,
  { space, state }: StatedSpace,
  known: Copy<Value> | undefined,
  reader: Reader<Value>,
): Promise<Copy<Value>> {
  const all = known && (await changedKeys(ledger, space, known, state, reader.maxPages));
  const changed = all && [...all].filter((key) => reader.covers?.(known.value, key) ?? true);
  const updated = changed && (await reader.update(known.value, changed));
  if (changed?.length === 0 && updated === known?.value)
    return isLevel(known as Span, state) ? (known as Copy<Value>) : { value: updated as Value, from: state, to: state };
  const value = updated ?? (await reader.load());
  return { value, from: state, to: await currentState(ledger, space) };
}

/** Makes copies of values that were just loaded together, from spaces that are in order and near each other. */
export async function copiesOf<Value>(
  ledger: Ledger,
  loaded: readonly (StatedSpace & { value: Value })[],
): Promise<Map<SpaceId, Copy<Value>>> {
  const after = await statesOf(
    ledger,
    loaded.map(({ space }) => space),
  );
  return new Map(loaded.map(({ space, state, value }) => [space, { value, from: state, to: after.get(space) }]));
}
