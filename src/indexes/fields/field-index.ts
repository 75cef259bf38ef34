import type { CacheSection } from "../../core/cache.ts";
import { batchesOf, chunksOf, Pacer, readAhead } from "../../core/concurrency.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { packedIn, packedOfSpaces, partsHolding, type Stretch } from "../../ledger/rows/packed-items.ts";
import { namespacesBeneath, type StatedSpace } from "../../ledger/rows/spaces.ts";
import { type Copy, copiesOf, follow, ifCurrent } from "../follower.ts";
import { type Cells, type Column, FieldBlock } from "./field-block.ts";

/** A namespace's items in stored order. No block is empty, and a namespace that is too large to keep has none. */
type Blocks = readonly FieldBlock[];

/** A namespace that fits one block and has to be read. */
interface Small extends StatedSpace {
  before: FieldBlock | undefined;
  /** Equal for namespaces that one scan can read, because only others like them lie between them. */
  scan: number;
}

interface Visit {
  columns: readonly Column[];
  visitor(block: FieldBlock, cells: Cells): void;
  pacer: Pacer;
}

/** After a change to one item, at most this many are read again. */
const BLOCK_ITEMS = 256;
/** Small namespaces are read together, within these limits. */
const GROUP = { maxItems: 64, maxBytes: 8 * 1024 * 1024 };
/** Each item counts as this much at least, so that a group has about a thousand at most. */
const MIN_ITEM_BYTES = 8 * 1024;

const bytesOf = ({ value }: Copy<Blocks>): number => value.reduce((sum, { bytes }) => sum + bytes, 0);

/**
 * Keeps each namespace's items with the fields that searches filter and sort by, so that a search parses only the
 * values that changed.
 */
export class FieldIndex {
  readonly #ledger: Ledger;
  readonly #copies: CacheSection<Copy<Blocks>>;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
    this.#copies = ledger.cache.section("derived", "fields", bytesOf);
  }

  /** Visits every item beneath the prefix once, in no fixed order. */
  async visit(prefix: readonly string[], columns: readonly Column[], visitor: Visit["visitor"]): Promise<void> {
    const pacer = new Pacer();
    const visit = { columns, visitor, pacer };
    for await (const spaces of namespacesBeneath(this.#ledger, prefix)) {
      const small: Small[] = [];
      for (const [position, stated] of spaces.entries()) {
        const known = this.#copies.get(stated.space);
        const block = known?.value[0];
        const cells = ifCurrent(known, stated)?.length === 1 && block?.knownCells(columns);
        if (block && cells) visitor(block, cells);
        else if (stated.state.items > BLOCK_ITEMS) await this.#visitLarge(stated, block && known, visit);
        else small.push({ ...stated, before: block, scan: position - small.length });
        if (pacer.due) await pacer.rest();
      }
      for await (const group of readAhead(this.#loadSmall(small))) {
        const visits = group.map(async ({ space, state, block }) => {
          const visited = await this.#visitBlock(block, visit);
          return { space, state, value: visited.keys.length > 0 ? [visited] : [] };
        });
        for (const [space, copy] of await copiesOf(this.#ledger, await Promise.all(visits)))
          this.#copies.set(space, copy);
        if (pacer.due) await pacer.rest();
      }
    }
  }

  /** Gives one block for each namespace, a group at a time. */
  async *#loadSmall(small: readonly Small[]): AsyncGenerator<(StatedSpace & { block: FieldBlock })[]> {
    for (const group of batchesOf(small, GROUP, ({ state }) => Math.max(state.bytes, state.items * MIN_ITEM_BYTES))) {
      const scans = Array.from(Map.groupBy(group, ({ scan }) => scan).values(), (neighbours) =>
        packedOfSpaces(
          this.#ledger,
          neighbours.map(({ space }) => space),
        ),
      );
      const items = (await Promise.all(scans)).flat();
      yield group.map(({ space, state, before }, at) => ({
        space,
        state,
        block: new FieldBlock(space, items[at] ?? [], before),
      }));
    }
  }

  /** Gives the block that was visited. It is a newer one if some of the values to be read were no longer kept. */
  async #visitBlock(block: FieldBlock, visit: Visit): Promise<FieldBlock> {
    const { space, keys } = block;
    const cells = block.knownCells(visit.columns) ?? (await block.cells(this.#ledger, visit.columns, visit.pacer));
    if (cells) {
      visit.visitor(block, cells);
      return block;
    }
    const items = await Array.fromAsync(packedIn(this.#ledger, space, { from: keys[0], through: keys.at(-1) }));
    return this.#visitBlock(new FieldBlock(space, block.withoutLost(items.flat()), block), visit);
  }

  /** Blocks are visited as they are read, so that a namespace that outgrows the cache is never in memory whole. */
  async #visitLarge(stated: StatedSpace, known: Copy<Blocks> | undefined, visit: Visit): Promise<void> {
    const visitAll = async (source: AsyncIterable<FieldBlock>, before?: Blocks): Promise<Blocks> => {
      const blocks: FieldBlock[] = [];
      let bytes = 0;
      for await (const listed of source) {
        const block = await this.#visitBlock(listed, visit);
        bytes += block.bytes;
        if (bytes > this.#copies.maxBytes) blocks.length = 0;
        else if (block.keys.length > 0) blocks.push(block);
        if (visit.pacer.due) await visit.pacer.rest();
      }
      return before?.length === blocks.length && blocks.every((block, at) => block === before[at]) ? before : blocks;
    };
    const { space } = stated;
    const copy = await follow(this.#ledger, stated, known, {
      load: () => visitAll(this.#read(space, {})),
      update: (blocks, changed) => visitAll(this.#updated(space, blocks, changed), blocks),
    });
    this.#copies.set(space, copy);
  }

  /** Reads again only the blocks that a change has fallen into. */
  async *#updated(space: SpaceId, blocks: Blocks, changed: readonly string[]): AsyncGenerator<FieldBlock> {
    const cuts = blocks.slice(1).map(({ keys }) => keys[0] as string);
    const stale = partsHolding(space, cuts, changed);
    for (const [at, block] of blocks.entries()) {
      if (stale.has(at)) yield* this.#read(space, { from: cuts[at - 1], before: cuts[at] }, block);
      else yield block;
    }
  }

  async *#read(space: SpaceId, stretch: Stretch, before?: FieldBlock): AsyncGenerator<FieldBlock> {
    for await (const items of readAhead(packedIn(this.#ledger, space, stretch))) {
      // The parts are equal, so that a full block that gains an item becomes two that have room.
      const size = Math.ceil(items.length / Math.ceil(items.length / BLOCK_ITEMS));
      for (const part of chunksOf(items, size)) yield new FieldBlock(space, part, before);
    }
  }
}
