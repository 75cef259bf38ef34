// A store that is opened with readOnly cannot be migrated, so the migration runs into an overlay of the store's rows.
// Processes of 0.1.0 may go on writing meanwhile, and another may migrate the store. So before a space's row or heads are
// read, the space is migrated again if it has changed, and a copy or a check of it sees it as of one moment.
import { KeyedQueue } from "../../core/concurrency.ts";
import type { Engine } from "../../engines/engine.ts";
import { isHeadRow, keys, spaceOfRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type Reader, RowOverlay } from "./overlay.ts";
import { paced } from "./rows.ts";
import { migrateSpace, needsMigration } from "./space.ts";
import { isSpaceRow, spaceRowsAcross } from "./space-rows.ts";
import { forEachSpace, oldSpaces } from "./store.ts";

interface Previewed {
  /** The stored row and head that it was made from. */
  basis: string | undefined;
  /** Names its changes in the overlay. */
  author: number;
}

class Preview {
  /** The store's rows under the overlay. A read waits while a space is migrated, so that it sees none half done. */
  readonly rows: Reader;
  readonly overlay = new RowOverlay();
  readonly #engine: Engine;
  readonly #paced: Reader;
  readonly #spaces = new Map<SpaceId, Previewed>();
  readonly #turns = new KeyedQueue();
  readonly #underWay = new Set<Promise<void>>();

  constructor(engine: Engine) {
    this.#engine = engine;
    this.#paced = paced(engine);
    this.rows = this.overlay.over(engine, () =>
      this.#underWay.size > 0 ? Promise.allSettled(this.#underWay) : undefined,
    );
  }

  async refresh(spaces: readonly SpaceId[]): Promise<void> {
    const rows = await this.#engine.get(spaces.flatMap((space) => [keys.space(space), keys.fence(space)]));
    const stale = new Map<SpaceId, string | undefined>();
    for (const [index, space] of spaces.entries()) {
      const [row, head] = [rows[2 * index], rows[2 * index + 1]];
      const basis = needsMigration(row?.value) ? `${row?.value} ${head?.value}` : undefined;
      if (basis !== this.#spaces.get(space)?.basis) stale.set(space, basis);
    }
    if (stale.size > 0)
      await forEachSpace([...stale.keys()], (space) =>
        this.#turns.run(space, () => this.#redo(space, stale.get(space))),
      );
  }

  async #redo(space: SpaceId, basis: string | undefined): Promise<void> {
    const previewed = this.#spaces.getOrInsertComputed(space, () => ({ basis: undefined, author: this.#spaces.size }));
    if (basis === previewed.basis) return;
    // No row has this value, so after a failure the next read tries again.
    previewed.basis = "unfinished";
    const work = this.overlay
      .drop(previewed.author)
      .then(() => migrateSpace(this.overlay.writerOver(this.#paced, previewed.author), space));
    this.#underWay.add(work);
    await work.finally(() => this.#underWay.delete(work));
    previewed.basis = basis;
  }
}

/** The store as it would be once migrated. Nothing is written to it. */
export async function previewMigration(engine: Engine): Promise<Omit<Engine, "commit">> {
  const preview = new Preview(engine);
  const { overlay, rows: reader } = preview;
  try {
    for await (const spaces of oldSpaces(engine)) await preview.refresh(spaces);
  } catch (error) {
    overlay.close();
    throw error;
  }
  const { name, durable, singleWriter, hostPaths = [] } = engine;
  return {
    name,
    durable,
    singleWriter,
    hostPaths,

    async get(rowKeys, options) {
      const spaces = new Set(rowKeys.filter((key) => isSpaceRow(key) || isHeadRow(key)).map(spaceOfRow));
      if (spaces.size > 0) await preview.refresh([...spaces]);
      return reader.get(rowKeys, options);
    },

    async scan(scan) {
      const rows = await reader.scan(scan);
      if (!isSpaceRow(scan.from) && !isHeadRow(scan.from)) return rows;
      for await (const page of spaceRowsAcross(reader, scan, rows))
        await preview.refresh(page.map(({ key }) => spaceOfRow(key)));
      return reader.scan(scan);
    },

    ...(engine.getLinked && { getLinked: engine.getLinked.bind(engine) }),
    close: () => engine.close().finally(() => overlay.close()),
  };
}
