// A store that is opened with readOnly cannot be migrated, so the migration runs into memory, over the store's rows.
// Processes of 0.1.0 may go on writing meanwhile, and another may migrate the store. So before a space's row or heads are
// read, the space is migrated again if it has changed, and a copy or a check of it sees it as of one moment.
import { KeyedQueue } from "../../core/concurrency.ts";
import type { Engine } from "../../engines/engine.ts";
import { isHeadRow, keys, spaceOfRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { keyOf, RowOverlay } from "./overlay.ts";
import { paced } from "./rows.ts";
import { migrateSpace, needsMigration } from "./space.ts";
import { isSpaceRow, spaceRowsAcross } from "./space-rows.ts";
import { forEachSpace, oldSpaces } from "./store.ts";

interface Previewed {
  /** The stored row and head that it was made from. */
  basis: string;
  rowKeys: string[];
}

class Preview {
  readonly overlay: RowOverlay;
  readonly #engine: Engine;
  readonly #spaces = new Map<SpaceId, Previewed>();
  readonly #turns = new KeyedQueue();
  readonly #paced;

  constructor(engine: Engine) {
    this.#engine = engine;
    this.#paced = paced(engine);
    this.overlay = new RowOverlay(engine);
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

  /** The new rows replace the old ones at once, so that no reader sees the space half migrated. */
  async #redo(space: SpaceId, basis: string | undefined): Promise<void> {
    if (basis === this.#spaces.get(space)?.basis) return;
    const draft = new RowOverlay(this.#paced);
    await migrateSpace(draft, space);
    const { changes } = this.overlay;
    for (const key of this.#spaces.get(space)?.rowKeys ?? []) changes.delete(key);
    const rowKeys = Array.from(draft.changes.values(), keyOf);
    for (const change of draft.changes.values()) changes.set(keyOf(change), change);
    // A damaged space gives no rows, and a space that has been migrated meanwhile needs none.
    if (basis === undefined && rowKeys.length === 0) this.#spaces.delete(space);
    else this.#spaces.set(space, { basis: basis ?? "", rowKeys });
  }
}

/** The store as it would be once migrated. Nothing is written to it. */
export async function previewMigration(engine: Engine): Promise<Engine> {
  const preview = new Preview(engine);
  const { overlay } = preview;
  for await (const spaces of oldSpaces(engine)) await preview.refresh(spaces);
  const { name, durable, singleWriter, hostPaths = [] } = engine;
  return {
    name,
    durable,
    singleWriter,
    hostPaths,

    async get(rowKeys, options) {
      const spaces = new Set(rowKeys.filter((key) => isSpaceRow(key) || isHeadRow(key)).map(spaceOfRow));
      if (spaces.size > 0) await preview.refresh([...spaces]);
      return overlay.get(rowKeys, options);
    },

    async scan(scan) {
      const rows = await overlay.scan(scan);
      if (!isSpaceRow(scan.from) && !isHeadRow(scan.from)) return rows;
      for await (const page of spaceRowsAcross(overlay, scan, rows))
        await preview.refresh(page.map(({ key }) => spaceOfRow(key)));
      return overlay.scan(scan);
    },

    ...(engine.getLinked && { getLinked: engine.getLinked.bind(engine) }),
    commit: (commit) => overlay.commit(commit),
    close: () => engine.close(),
  };
}
