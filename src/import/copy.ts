import { checkOptions } from "../core/arguments.ts";
import { Pacer } from "../core/concurrency.ts";
import { onFirstUse } from "../core/lazy.ts";
import { compareText } from "../core/order.ts";
import { isUnchangedCopy, movedOutOf, moveOwnReads } from "../ledger/copy/own-reads.ts";
import { copyRunIndex } from "../ledger/copy/run-index.ts";
import { type CopiedHead, Overtaken, SpaceCopy } from "../ledger/copy/space-copy.ts";
import { keys, parseSpaceId, type SpaceId, type SpaceKind } from "../ledger/format/keys.ts";
import { type Head, type PageRecord, parseRecord } from "../ledger/format/records.ts";
import { pagesOfChain } from "../ledger/journal/journal.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { SYSTEM_SPACE } from "../ledger/space.ts";
import { type StoreOrUrl, withSource, withStore } from "./stores.ts";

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

type Decision = "copy" | "unchanged" | "unrelated" | SkippedSpace["reason"];

const SPACES_AT_ONCE = 8;
const MAX_PASSES = 8;

const isCallers = (space: SpaceId): boolean => parseSpaceId(space).kind === "actor";

/** The chains that a store's erasures removed. */
class ErasedChains {
  readonly #ledger: Ledger;
  readonly ids = new Set<string>();
  #seq = 0;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  async refresh(): Promise<ReadonlySet<string>> {
    for await (const { seq, record } of pagesOfChain(this.#ledger, SYSTEM_SPACE.id, this.#seq + 1)) {
      for (const id of record.page.events.flatMap((event) => event.dropped ?? [])) this.ids.add(id);
      this.#seq = seq;
    }
    return this.ids;
  }
}

async function passesThrough(ledger: Ledger, space: SpaceId, { seq, hash }: Head): Promise<boolean> {
  return seq === 0 || (await ledger.record<PageRecord>(keys.page(space, seq)))?.hash === hash;
}

class StoreCopy {
  readonly #source: Ledger;
  readonly #target: Ledger;
  readonly #erasedInSource: ErasedChains;
  readonly #erasedInTarget: ErasedChains;
  readonly #onProgress: CopyOptions["onProgress"];
  readonly #progress: CopyProgress = { spacesDone: 0, spacesTotal: 0, rows: 0 };
  readonly #report: CopyReport = { copied: 0, unchanged: 0, removed: 0, items: 0, skipped: [] };
  readonly #reached = new Map<SpaceId, number>();
  readonly #targetIsUnchanged = onFirstUse(() => isUnchangedCopy(this.#target));
  readonly #pacer = new Pacer();

  constructor(source: Ledger, target: Ledger, { onProgress }: CopyOptions) {
    this.#source = source;
    this.#target = target;
    this.#erasedInSource = new ErasedChains(source);
    this.#erasedInTarget = new ErasedChains(target);
    this.#onProgress = onProgress;
  }

  async run(): Promise<CopyReport> {
    const [source, target] = [this.#source, this.#target];
    await Promise.all([source.flush(), target.flush()]);
    const [erasedInSource, erasedInTarget] = [
      await this.#erasedInSource.refresh(),
      await this.#erasedInTarget.refresh(),
    ];
    const hasNewErasures = !erasedInSource.isSubsetOf(erasedInTarget);
    const known = await target.spaces();
    const spaces = new Set([...(await source.spaces()), ...known].map((space) => space.id));
    spaces.delete(SYSTEM_SPACE.id);
    this.#progress.spacesTotal = spaces.size + 1;

    // Callers' journals go first, so that every version that they read or had approved is in the copy.
    await this.#copyAll([...spaces].filter(isCallers));
    await this.#copyAll([...spaces].filter((space) => !isCallers(space)));
    await copyRunIndex(source, target, this.#reached);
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

  async #decide(space: SpaceId, source: CopiedHead | undefined, target: CopiedHead | undefined): Promise<Decision> {
    if (source?.copying) return "unfinished";
    if (source && source.id === target?.id) {
      if (target.seq > source.seq) return (await passesThrough(this.#target, space, source)) ? "ahead" : "diverged";
      const isLevel = (target.copied ?? target).commits >= source.commits;
      if (target.hash === source.hash && isLevel && !target.copying) return "unchanged";
      return target.hash === source.hash || (await passesThrough(this.#source, space, target)) ? "copy" : "diverged";
    }
    if (source && this.#erasedInTarget.ids.has(source.id) && !this.#erasedInSource.ids.has(source.id)) return "erased";
    if (target && (await this.#erasedInSource.refresh()).has(target.id)) {
      return target.copied?.seq === target.seq ? "copy" : "diverged";
    }
    if (!source) return this.#erasedInSource.ids.has(movedOutOf(space) ?? "") ? "copy" : "unrelated";
    return !target || (target.seq === 0 && !target.copying) ? "copy" : "diverged";
  }

  async #copySpace(space: SpaceId): Promise<void> {
    const [source, target] = [this.#source, this.#target];
    const onCommit = (rows: number): Promise<void> => {
      this.#progress.rows += rows;
      return this.#stepDone();
    };
    for (let pass = 0; pass < MAX_PASSES; pass++) {
      const [targetRow] = await target.engine.get([keys.head(space)]);
      const sourceHead = await source.head(space);
      const targetHead = parseRecord<CopiedHead>(targetRow?.value);
      const decision = await this.#decide(space, sourceHead, targetHead);
      const hasOwnPages = targetHead && (decision === "diverged" || decision === "ahead");
      if (hasOwnPages && (await this.#setAsideReads(space, targetHead, (sourceHead ?? targetHead).id))) continue;
      if (decision === "unrelated") return;
      if (decision === "unchanged") return this.#count("unchanged", space, sourceHead);
      if (decision !== "copy") return this.#skip(space, decision);
      try {
        const copy = new SpaceCopy({ source, target, space, sourceHead, targetHead: targetRow?.value, onCommit });
        const head = await copy.run();
        return this.#count(head ? "copied" : "removed", space, head);
      } catch (error) {
        if (!(error instanceof Overtaken)) throw error;
      }
    }
    this.#skip(space, "busy");
  }

  /** False if the target's own part of the space is more than the trace of someone who looked into a backup. */
  async #setAsideReads(space: SpaceId, head: CopiedHead, chainId: string): Promise<boolean> {
    if (!isCallers(space) || !(await this.#targetIsUnchanged())) return false;
    const aside = await moveOwnReads(this.#target, space, head, chainId);
    if (aside && this.#erasedInSource.ids.has(chainId)) await this.#copySpace(aside);
    return aside !== undefined;
  }

  #count(outcome: "copied" | "unchanged" | "removed", space: SpaceId, head: Head | undefined): void {
    this.#report[outcome]++;
    this.#report.items += head?.items ?? 0;
    if (head) this.#reached.set(space, head.seq);
  }

  #skip(space: SpaceId, reason: SkippedSpace["reason"]): void {
    this.#report.skipped.push({ ...parseSpaceId(space), reason, cause: CAUSES[reason] });
  }
}

/**
 * Copies a store with its history, journal, thread files and requests, while agents go on writing to it. Each space
 * arrives as of one moment. Running it again finishes an interrupted copy, or brings a finished one up to date.
 * A space with a history of its own in the target is left alone, and listed in `skipped`.
 */
export async function copyStore(from: StoreOrUrl, to: StoreOrUrl, options: CopyOptions = {}): Promise<CopyReport> {
  checkOptions(options, ["onProgress"]);
  return withSource(from, (source) =>
    withStore(to, (target) => new StoreCopy(source.ledger, target.ledger, options).run()),
  );
}
