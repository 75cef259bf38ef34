import { Pacer } from "../../core/concurrency.ts";
import { onFirstUse } from "../../core/lazy.ts";
import { compareText } from "../../core/order.ts";
import { newHome } from "../commit/lanes.ts";
import { keys, type Lane } from "../format/keys.ts";
import { isActorSpace, parseSpaceId, type SpaceId, type SpaceKind } from "../format/names.ts";
import type { Head } from "../format/records.ts";
import { ErasedIds } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { isUnchangedCopy, moveOldReads } from "../migration/backup-reads.ts";
import { SYSTEM_SPACE } from "../space.ts";
import { compare, type Stores } from "./comparison.ts";
import { copyRuns } from "./run-index.ts";
import { Overtaken, SpaceCopy } from "./space-copy.ts";

export interface CopyProgress {
  spacesDone: number;
  spacesTotal: number;
  /** Written to the target or removed from it. */
  rows: number;
}

export interface CopyOptions {
  onProgress?: ((progress: CopyProgress) => void) | undefined;
}

const CAUSES = {
  diverged: "It has a different history in the target.",
  ahead: "The target has all of its history, and more.",
  erased: "It was erased in the target.",
  unfinished: "The source is itself a copy, and is unfinished here.",
  busy: "It kept changing faster than it could be read. Copy again.",
} as const;

export interface SkippedSpace {
  kind: SpaceKind;
  namespace: string[];
  reason: keyof typeof CAUSES;
  /** The reason, for people. */
  cause: string;
}

/** Counts are of spaces: namespaces, threads, mirrors and each caller's own journal. */
export interface CopyReport {
  copied: number;
  unchanged: number;
  /** Erased in the source since an earlier copy, and now in the target too. */
  removed: number;
  /** The current items and files of the copied and unchanged spaces. */
  items: number;
  skipped: SkippedSpace[];
}

const SPACES_AT_ONCE = 8;
const MAX_PASSES = 8;

/** Gives a new backup lanes of its own for what is read in it. */
async function giveHome(target: Ledger): Promise<void> {
  const puts = [{ key: keys.home, value: newHome() }];
  await target.engine.commit({ checks: [{ key: keys.home, value: undefined }], puts, deletes: [] });
  target.lanes.home = (await target.engine.get([keys.home]))[0]?.value;
}

export class StoreCopy {
  readonly #stores: Stores;
  readonly #onProgress: CopyOptions["onProgress"];
  readonly #progress: CopyProgress = { spacesDone: 0, spacesTotal: 0, rows: 0 };
  readonly #report: CopyReport = { copied: 0, unchanged: 0, removed: 0, items: 0, skipped: [] };
  readonly #isTargetUnchanged = onFirstUse(() => isUnchangedCopy(this.#stores.target));
  readonly #pacer = new Pacer();

  constructor(source: Ledger, target: Ledger, { onProgress }: CopyOptions) {
    this.#stores = { source, target, erasedInSource: new ErasedIds(source), erasedInTarget: new ErasedIds(target) };
    this.#onProgress = onProgress;
  }

  async run(): Promise<CopyReport> {
    const { source, target } = this.#stores;
    await Promise.all([source.flush(), target.flush()]);
    const [erasedInSource, erasedInTarget] = [
      await this.#stores.erasedInSource.refresh(),
      await this.#stores.erasedInTarget.refresh(),
    ];
    const hasNewErasures = !erasedInSource.isSubsetOf(erasedInTarget);
    const known = await target.spaces();
    if (known.every(({ id }) => isActorSpace(id)) && target.lanes.home === undefined) await giveHome(target);
    const spaces = new Set([...(await source.spaces()), ...known].map((space) => space.id));
    spaces.delete(SYSTEM_SPACE.id);
    this.#progress.spacesTotal = spaces.size + 1;

    // Callers' journals go first, so that every version that they read or had approved is in the copy.
    await this.#copyAll([...spaces].filter(isActorSpace));
    await this.#copyAll([...spaces].filter((space) => !isActorSpace(space)));
    await copyRuns(source, target);
    if (hasNewErasures && known.length > 0) await target.engine.scrub?.();
    // Last, so that it accounts for whatever was erased meanwhile.
    await this.#copyAll([SYSTEM_SPACE.id]);
    this.#report.skipped.sort((a, b) => compareText(JSON.stringify(a), JSON.stringify(b)));
    return this.#report;
  }

  /** After a failure no further space is started, and none is still being written when it is thrown. */
  async #copyAll(spaces: SpaceId[]): Promise<void> {
    const waiting = spaces.toReversed();
    const failures: unknown[] = [];
    const work = async (): Promise<void> => {
      for (let space = waiting.pop(); space && failures.length === 0; space = waiting.pop()) {
        await this.#copySpace(space);
        this.#progress.spacesDone++;
        await this.#stepDone();
      }
    };
    await Promise.all(Array.from({ length: SPACES_AT_ONCE }, () => work().catch((error) => failures.push(error))));
    if (failures.length > 0) throw failures[0];
  }

  async #stepDone(): Promise<void> {
    this.#onProgress?.({ ...this.#progress });
    if (this.#pacer.due) await this.#pacer.rest();
  }

  async #copySpace(space: SpaceId): Promise<void> {
    const { source, target } = this.#stores;
    const onCommit = (rows: number): Promise<void> => {
      this.#progress.rows += rows;
      return this.#stepDone();
    };
    for (let pass = 0; pass < MAX_PASSES; pass++) {
      const comparison = await compare(this.#stores, space);
      const { decision } = comparison;
      const hasOwnPages = decision === "diverged" || decision === "ahead";
      if (hasOwnPages && (await moveOldReads(target, space, this.#isTargetUnchanged))) continue;
      if (decision === "unrelated") return;
      if (decision === "unchanged") return this.#count("unchanged", comparison.source?.heads);
      if (decision !== "copy") return this.#skip(space, decision);
      try {
        const heads = await new SpaceCopy({ source, target, space, comparison, onCommit }).run();
        return this.#count(heads ? "copied" : "removed", heads);
      } catch (error) {
        if (!(error instanceof Overtaken)) throw error;
      }
    }
    this.#skip(space, "busy");
  }

  #count(outcome: "copied" | "unchanged" | "removed", heads: ReadonlyMap<Lane, Head> | undefined): void {
    this.#report[outcome]++;
    for (const { items } of heads?.values() ?? []) this.#report.items += items;
  }

  #skip(space: SpaceId, reason: SkippedSpace["reason"]): void {
    this.#report.skipped.push({ ...parseSpaceId(space), reason, cause: CAUSES[reason] });
  }
}
