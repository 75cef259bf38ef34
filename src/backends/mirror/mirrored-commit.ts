// How steps become changes to plain files: each is announced in the mirror, then made, then recorded.

import { batchesOf, chunksOf, Pacer } from "../../core/concurrency.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import type { Path } from "../../core/path.ts";
import { twinDepth } from "../../core/spelling.ts";
import { versionConflict } from "../../ledger/commit/change.ts";
import { checkWithinQuota } from "../../ledger/commit/quota.ts";
import type { ItemRecord } from "../../ledger/format/records.ts";
import type { Ledger, UntimedEvent } from "../../ledger/ledger.ts";
import { historyOf } from "../../ledger/rows/history.ts";
import { type Announced, MAX_APPEND_IN_PLACE_BYTES, withdraw } from "../../ledger/rows/intents.ts";
import type { Actor, Quota } from "../../ledger/space.ts";
import { isDeletion, type Step, type Versions } from "../backend.ts";
import { BATCH_BYTES, type Loaded, withBytes } from "../kept-bytes.ts";
import { checkRoomFor } from "../room.ts";
import type { Mirror } from "./mirror.ts";
import type { MirroredVolume } from "./mirrored-volume.ts";
import type { PlainChange, PlainFiles } from "./plain.ts";

/** The parts of a mirrored volume that a commit works with. */
export interface CommitSite {
  ledger: Ledger;
  volume: MirroredVolume;
  files: PlainFiles;
  mirror: Mirror;
  quota: Quota | undefined;
  inner(path: Path): Path;
  rethrow(error: unknown): never;
  sizes(): Promise<number[]>;
}

interface Based {
  key: Path;
  step: Step;
  base: ItemRecord | undefined;
  tag: string | null;
}

/** A checked step with its bytes loaded. `planned` is the step as the caller gave it. */
interface Ready extends Based {
  step: Loaded<Step>;
  planned: Step;
}

type Tag = string | undefined;

const FILES_AT_ONCE = 16;
const STEPS_PER_COMMIT = 200;
const BATCH = { maxItems: STEPS_PER_COMMIT, maxBytes: BATCH_BYTES };

async function loaded(based: readonly Based[]): Promise<Ready[]> {
  const steps = await withBytes(based.map(({ step }) => step));
  return based.map((one, index) => ({ ...one, step: steps[index] as Loaded<Step>, planned: one.step }));
}

/**
 * Orders steps on twins, names that differ only in Unicode form. A twin is written after the composed name beside it,
 * and deleted before, or one would be taken for the other.
 */
const turnOf = (step: Step): number => (isDeletion(step) ? -twinDepth(step.path) : twinDepth(step.path));

/** One caller's steps on one volume, under its lock. Every step is checked before the first file changes. */
export class MirroredCommit {
  readonly #site: CommitSite;
  readonly #volume: MirroredVolume;
  readonly #actor: Actor;
  readonly #steps: readonly Step[];
  readonly #versions = new Map<Step, number | undefined>();

  constructor(site: CommitSite, actor: Actor, steps: readonly Step[]) {
    this.#site = site;
    this.#volume = site.volume;
    this.#actor = actor;
    this.#steps = steps;
  }

  async apply(): Promise<Versions> {
    const { based, others } = await this.#check();
    for (const turn of [...new Set(this.#steps.map(turnOf))].sort((a, b) => a - b)) {
      const due = others.filter((step) => turnOf(step) === turn);
      // Links go first, so that a disk which cannot hold one refuses before any file is written.
      const links = new Set(due.filter((step) => step.attributes?.entry?.type === "link"));
      if (links.size > 0) await this.#changeOthers([...links]);
      const files = based.filter(({ step }) => turnOf(step) === turn);
      for (const some of batchesOf(files, BATCH, ({ step }) => step.bytes?.length ?? 0)) {
        const batch = await loaded(some);
        const changes = await Promise.all(batch.map((one) => this.#plainChange(one)));
        await this.#record(batch, () => this.#site.files.commit(changes));
      }
      if (due.length > links.size) await this.#changeOthers(due.filter((step) => !links.has(step)));
    }
    return this.#steps.map((step) => this.#versions.get(step));
  }

  /** For steps that together only change the case of one name. One rename makes them all. */
  async respell(from: Path, to: Path): Promise<Versions> {
    const { files, inner } = this.#site;
    const { based, others } = await this.#check();
    await this.#journalOthers(others);
    await this.#record(await loaded(based), async () => {
      await files.respell?.(inner(from), inner(to));
      return [];
    });
    return this.#steps.map((step) => this.#versions.get(step));
  }

  async #check(): Promise<{ based: Based[]; others: Step[] }> {
    const based: Based[] = [];
    const others: Step[] = [];
    const pacer = new Pacer();
    for (const batch of chunksOf(this.#steps, FILES_AT_ONCE)) {
      based.push(...(await Promise.all(batch.filter((step) => !step.other).map((step) => this.#withBase(step)))));
      for (const step of batch) if (step.other) others.push(await this.#checkOther(step));
      // A small change that rested would miss the commit that it shares with its neighbours.
      if (this.#steps.length > FILES_AT_ONCE && pacer.due) await pacer.rest();
    }
    await this.#checkQuota(based);
    return { based: based.filter(({ step, base }) => step.bytes || base), others };
  }

  async #withBase(step: Step): Promise<Based> {
    const { path, bytes, ifVersion } = step;
    const state = await this.#volume.stat(path, step.append);
    const version = state?.item.version ?? null;
    if (ifVersion !== undefined && ifVersion !== version) throw versionConflict(path, ifVersion, version);
    if (bytes && step.append) checkLimit("fileBytes", bytes.length + (state?.item.size ?? 0), path);
    const folder = bytes && !state ? await checkRoomFor(this.#volume, path, this.#volume.root) : undefined;
    if (folder && this.#site.files.isEmptyFolder?.(this.#site.inner(folder)))
      step.details = { ...step.details, filled: { path: folder, ...(await this.#volume.attributesOf(folder)) } };
    // The journal keeps the attributes that this step does away with, for a revert.
    const lost = state && (!bytes || step.attributes) && (await this.#volume.attributesOf(path));
    if (lost) step.details = { ...step.details, ...lost };
    return { key: this.#site.inner(path), step, base: state?.item, tag: state?.tag ?? null };
  }

  async #checkOther(step: Step): Promise<Step> {
    const { path } = step;
    const type = await this.#volume.typeOf(path);
    // A file has no version here that could bring it back.
    if (isDeletion(step) ? type === "file" : type && type !== "directory")
      throw new CairnError("conflict", {
        path,
        hint: "Something else is there now. Look again, then repeat the change.",
      });
    if (!isDeletion(step) && step.attributes?.entry?.type === "link")
      await checkRoomFor(this.#volume, path, this.#volume.root);
    return { ...step, details: { ...step.details, ...(step.attributes ?? (await this.#volume.attributesOf(path))) } };
  }

  async #checkQuota(based: readonly Based[]): Promise<void> {
    const { quota } = this.#site;
    if (quota?.maxBytes === undefined && quota?.maxFiles === undefined) return;
    const sizes = await this.#site.sizes();
    const before = { items: sizes.length, bytes: sizes.reduce((sum, size) => sum + size, 0) };
    const after = { ...before };
    for (const { step, base } of based) {
      after.items += Number(Boolean(step.bytes)) - Number(Boolean(base));
      after.bytes += (step.bytes?.length ?? 0) - (step.append ? 0 : (base?.size ?? 0));
    }
    checkWithinQuota(quota, before, after, based[0]?.step.path);
  }

  async #plainChange({ key, step, base, tag }: Ready): Promise<PlainChange> {
    const { ledger, files } = this.#site;
    const { action, bytes, append, like, attributes, namedFolders } = step;
    const change = { path: key, bytes, ifTag: tag, namedFolders, ...attributes };
    if (like) return { ...change, mode: (await this.#volume.attributesOf(like))?.mode };
    if (bytes && !base && !attributes && (action === "restore" || action === "revert")) {
      const [deletion] = await historyOf(ledger, this.#volume.space.id, key, 1);
      return { ...change, mode: deletion?.mode };
    }
    if (!append || !base || !bytes) return change;
    if (files.canAppend && bytes.length <= MAX_APPEND_IN_PLACE_BYTES) return { ...change, appendAt: base.size };
    const before = await ledger.contents.read(this.#volume.space.id, { key, version: base.version, content: base });
    return { ...change, bytes: Buffer.concat([before, bytes]) };
  }

  /** Announces the steps, has `change` make them, and gives each its version. */
  async #record(based: readonly Ready[], change: () => Promise<Tag[]>): Promise<void> {
    const { ledger, mirror, rethrow } = this.#site;
    const announced: Announced[] = [];
    for (const batch of chunksOf(based, STEPS_PER_COMMIT))
      announced.push(...(await mirror.announce(this.#actor, batch)));
    let tags: Tag[];
    try {
      tags = await change();
    } catch (error) {
      // Reading records the files that did change. If that fails too, the intents stay for a later reader.
      // A lone change that lost a race made none, and must not be credited with the winner's equal bytes.
      const mayHaveChanged = based.length === 1 && hasCode(error, "conflict") ? [] : based;
      await Promise.all(mayHaveChanged.map(({ step }) => this.#volume.stat(step.path)))
        .then(() => withdraw(ledger, announced))
        .catch(() => {});
      return rethrow(error);
    }
    const settled = await mirror.settle(this.#actor, announced, tags);
    for (const [index, { planned }] of based.entries()) this.#versions.set(planned, settled[index]);
  }

  /** Links and empty folders have no versions. Their journal entries are all that can bring them back, so those go first. */
  async #journalOthers(steps: readonly Step[]): Promise<void> {
    if (steps.length === 0) return;
    const { ledger } = this.#site;
    const events = steps.map((step): UntimedEvent => {
      const created = isDeletion(step) ? undefined : true;
      return { ...step.details, action: step.action, path: step.path, space: this.#volume.space.id, created };
    });
    await ledger.note(this.#actor, events);
    await ledger.flush(this.#actor.space.id);
  }

  async #changeOthers(steps: readonly Step[]): Promise<void> {
    const { files, inner, rethrow } = this.#site;
    for (const batch of chunksOf(steps, STEPS_PER_COMMIT)) {
      await this.#journalOthers(batch);
      const changes = batch.map(({ path, attributes, namedFolders }) => ({
        path: inner(path),
        bytes: null,
        namedFolders,
        ...attributes,
      }));
      // A server with real folders removes one only once those inside it have gone.
      for (const some of files.attributesOf ? [changes] : chunksOf(changes, 1)) await files.commit(some).catch(rethrow);
    }
  }
}
