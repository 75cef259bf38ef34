export type {
  Backend,
  BackendOptions,
  Candidate,
  CommandOutput,
  CommandRequest,
  EntryType,
  Listed,
  NativeShell,
  Scope,
  TextQuery,
  WalkQuery,
} from "./backends/backend.ts";
export { CompositeBackend, type CompositeBackendOptions } from "./backends/composite.ts";
export { FilesystemBackend, type FilesystemBackendOptions } from "./backends/disk/filesystem-backend.ts";
export { LocalShellBackend, type LocalShellBackendOptions } from "./backends/disk/local-shell-backend.ts";
export {
  PlainBackend,
  type PlainBackendOptions,
  type PlainChange,
  type PlainFile,
  type PlainFiles,
  type PlainLocation,
  type PlainStat,
} from "./backends/mirror/plain.ts";
export type { OwnerOptions } from "./backends/owner.ts";
export { StateBackend, type StateBackendOptions } from "./backends/store/state-backend.ts";
export { StoreBackend, type StoreBackendOptions } from "./backends/store/store-backend.ts";
export { type BackendChoice, type BackendSpec, type Config, defineConfig } from "./config/config.ts";
export type { Context, Identity } from "./core/context.ts";
export { CairnError, type ErrorCode, type ErrorDetails } from "./core/errors.ts";
export { LIMITS } from "./core/limits.ts";
export type { Path } from "./core/path.ts";
export type { Check, Commit, Engine, Row, Scan } from "./engines/engine.ts";
export type { Filter } from "./indexes/fields/filter.ts";
export type { Embed, EmbeddingOptions } from "./indexes/vectors/vectors.ts";
export type { Snippet } from "./indexes/words/snippet.ts";
export type { SpaceKind } from "./ledger/format/names.ts";
export type { Action, ChangeAction, Details } from "./ledger/format/records.ts";
export type { RequestStatus } from "./ledger/format/request-record.ts";
export type { Literals } from "./ledger/format/signature.ts";
export type { Journal, JournalEntry, JournalQuery, Run, RunQuery, Source } from "./ledger/journal/journal.ts";
export type { MigrationProgress } from "./ledger/migration/open.ts";
export type { HistoryEntry } from "./ledger/rows/history.ts";
export type { Party, Quota } from "./ledger/space.ts";
export type { Retention } from "./ledger/upkeep/retention.ts";
export type { JournalHead, Problem, Verification } from "./ledger/upkeep/verify.ts";
export { createFileData, type FileData } from "./ledger/values.ts";
export type { ItemPage, ItemQuery, NamespaceQuery, RankedItem, RankQuery, Refreshing } from "./store/queries.ts";
export {
  type Authored,
  type DeleteOptions,
  type Item,
  type Namespace,
  type Operation,
  type OperationResult,
  openStore,
  type PutOptions,
  type Store,
  type StoreOptions,
} from "./store/store.ts";
export type { ApprovalQuery, ApprovalRequest, Approvals, Decision } from "./workspace/approvals/approvals.ts";
export type { Files, ReadOptions, ReadResult } from "./workspace/files.ts";
export type { Access, Rule, Rules } from "./workspace/gate/rules.ts";
export type { Memory, MemoryOptions } from "./workspace/memory/load.ts";
export type { Folder } from "./workspace/operations/describe.ts";
export type { GrepMatch, GrepOptions, GrepResult } from "./workspace/operations/grep.ts";
export type { Entry, Listing, ListOptions, ScanOptions } from "./workspace/operations/list.ts";
export type { Rearranged } from "./workspace/operations/members.ts";
export type { TransferOptions } from "./workspace/operations/move.ts";
export type { Stat } from "./workspace/operations/read.ts";
export type { EditOptions, WriteOptions, Written } from "./workspace/operations/write.ts";
export type { DeleteThreadOptions, ThreadReceipt } from "./workspace/privacy/delete-thread.ts";
export type { ErasedPlace, EraseOptions, ErasureReceipt } from "./workspace/privacy/erase.ts";
export type { PartyExport, StreamedExport } from "./workspace/privacy/export.ts";
export type { ExportedContent, ExportedFile, StreamedFile } from "./workspace/privacy/export-files.ts";
export type { LeftPlace } from "./workspace/privacy/holdings.ts";
export type { PartyOptions, Place } from "./workspace/privacy/subject.ts";
export type { Explanation, FileVersion, ItemVersion } from "./workspace/runs/explain.ts";
export type { Reversion, RevertOptions } from "./workspace/runs/revert.ts";
export type { SearchHit, SearchOptions, SearchResult } from "./workspace/search/search.ts";
export { Workspace, type WorkspaceOptions } from "./workspace/workspace.ts";
