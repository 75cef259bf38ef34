import type { Backend } from "../backends/backend.ts";
import { CompositeBackend } from "../backends/composite.ts";
import { checkOptions } from "../core/arguments.ts";
import { KeyedQueue } from "../core/concurrency.ts";
import { type Context, withRunId } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { parseSpaceId } from "../ledger/format/names.ts";
import { Journal } from "../ledger/journal/journal.ts";
import { sweepExpired } from "../ledger/rows/expiry.ts";
import type { Party } from "../ledger/space.ts";
import { pruneJournal } from "../ledger/upkeep/journal-retention.ts";
import { checkRetention, pastRetention, pruneHistory, type Retention } from "../ledger/upkeep/retention.ts";
import { type JournalHead, journalHead, type Verification, verify } from "../ledger/upkeep/verify.ts";
import { Store } from "../store/store.ts";
import { Approvals } from "./approvals/approvals.ts";
import { Files } from "./files.ts";
import { checkNativeShell } from "./gate/native-shell.ts";
import { compileRules, type Rules } from "./gate/rules.ts";
import { type Setup, View } from "./gate/view.ts";
import { type DeleteThreadOptions, deleteThread, type ThreadReceipt } from "./privacy/delete-thread.ts";
import { type EraseOptions, type ErasureReceipt, erase } from "./privacy/erase.ts";
import { exportParty, type PartyExport, type StreamedExport, streamParty } from "./privacy/export.ts";
import type { PartyOptions } from "./privacy/subject.ts";
import { type Explanation, explain } from "./runs/explain.ts";
import { reconcile } from "./runs/reconcile.ts";
import { type Reversion, type RevertOptions, revert } from "./runs/revert.ts";

export interface WorkspaceOptions {
  /** Holds StoreBackend files, thread files, all history and the journal. */
  store: Store;
  /** Default: a StateBackend. */
  backend?: Backend | CompositeBackend | undefined;
  rules?: Rules | undefined;
  /** What `gc` removes from history. Default: nothing. */
  retention?: Retention | undefined;
}

/** Routes, rules and a record, over one store. It holds nothing that another process needs. */
export class Workspace {
  readonly store: Store;
  readonly approvals: Approvals;
  readonly journal: Journal;
  readonly #setup: Setup;
  readonly #retention: Retention;

  constructor(options: WorkspaceOptions) {
    if (!(options?.store instanceof Store))
      throw invalidArgument('A Workspace needs a store: { store: await openStore("sqlite:agent.db") }.');
    checkOptions(options, ["store", "backend", "rules", "retention"]);
    const { store, backend, rules = [], retention = {} } = options;
    const { routes } = backend instanceof CompositeBackend ? backend : new CompositeBackend({ default: backend });
    this.store = store;
    this.#setup = {
      ledger: store.ledger,
      indexes: store.indexes,
      routes,
      rules: compileRules(rules),
      fileTurns: new KeyedQueue(),
    };
    checkNativeShell(this.#setup, rules);
    this.#retention = checkRetention(retention);
    this.approvals = new Approvals(this.#setup);
    this.journal = new Journal(store.ledger);
  }

  /** The tree as this caller sees it. Cheap: make one per run. A `runId` is generated if none is given. */
  as(context: Context = {}): Files {
    return new Files(new View(this.#setup, { context: withRunId(context) }));
  }

  /** The same view without the rules, for the host application. It is journalled too. */
  admin(context: Context = {}): Files {
    return new Files(new View(this.#setup, { context: withRunId(context), admin: true }));
  }

  /** What a run read, changed, was refused and asked for. Empty for an unknown run. `whose` narrows a shared id. */
  explain(runId: string, whose: Party = {}): Promise<Explanation> {
    return explain(this.#setup, runId, whose);
  }

  /**
   * Undoes a run's changes as new versions, past the rules. Running it again finishes what an interruption left.
   * `not_found` for an unknown run, and `invalid_argument` if several tenants or users had its id and none is named.
   */
  revert(runId: string, options: RevertOptions = {}): Promise<Reversion> {
    return revert(this.#setup, runId, options);
  }

  /** Keep it where whoever can write to the store cannot, and pass it to `verify` later. */
  head(): Promise<JournalHead> {
    return journalHead(this.store.ledger);
  }

  /** Checks every journal chain, and every version against its entry. */
  async verify(options: { head?: JournalHead | undefined } = {}): Promise<Verification> {
    checkOptions(options, ["head"]);
    return verify(this.store.ledger, options.head);
  }

  /** A party's own files with their history, their journal entries and their requests. */
  export(who: Party, options: PartyOptions = {}): Promise<PartyExport> {
    return exportParty(this.#setup, who, options);
  }

  /** The same for a party of any size: its lists are fetched as they are read. */
  exportStream(who: Party, options: PartyOptions = {}): Promise<StreamedExport> {
    return streamParty(this.#setup, who, options);
  }

  /** Removes what `export` gives, for good. Shared files stay, and `verify` still passes. A rerun is safe. */
  erase(who: Party, options: EraseOptions = {}): Promise<ErasureReceipt> {
    return erase(this.#setup, who, options);
  }

  /** Removes a thread's files and their history. Give the tenant and user that it ran with. The journal stays. */
  async deleteThread(context: Context, options: DeleteThreadOptions = {}): Promise<ThreadReceipt> {
    return deleteThread(this.#setup, withRunId(context), options);
  }

  /** Removes what has expired and what is past the retention policy. Call it now and then; agents may keep working. */
  async gc(): Promise<{ expired: number; prunedVersions: number; prunedEntries?: number }> {
    const { ledger } = this.store;
    const totals = { expired: 0, prunedVersions: 0 };
    await reconcile(this.#setup);
    for (const space of await ledger.spaces()) {
      if (!["store", "thread", "mirror"].includes(parseSpaceId(space.id).kind)) continue;
      totals.expired += await sweepExpired(ledger, space);
      totals.prunedVersions += await pruneHistory(ledger, space, pastRetention(this.#retention, ledger.now()));
    }
    const { maxJournalAgeSeconds: seconds } = this.#retention;
    const ofJournal = seconds !== undefined && {
      prunedEntries: await pruneJournal(ledger, ledger.now() - seconds * 1000),
    };
    await ledger.shrink();
    return { ...totals, ...ofJournal };
  }

  /** Closes the store. */
  close(): Promise<void> {
    return this.store.close();
  }
}
