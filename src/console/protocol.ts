// What the server and the web app say to each other. Both compile it, so it imports nothing that needs Node.
import type { Context } from "../core/context.ts";

/** A context as the journal keeps it. */
export type Who = Context;

export interface Failure {
  code: string;
  message: string;
}

export interface Route {
  path: string;
  kind: string;
  lifetime: string;
  description: string | undefined;
  limits: string[];
  namespace: string[] | undefined;
}

export interface Layout {
  routes: Route[];
  rules: { pattern: string; access: string }[];
  /** Routes that this identity cannot use, and why. */
  closed: { path: string; reason: string }[];
}

export interface Child {
  path: string;
  type: "file" | "directory";
  /** The rules that bind it, if its folder is not bound by the same. */
  limits?: string[];
}

export interface Content {
  size: number;
  mimeType: string;
  /** Absent if the bytes are not text. */
  text?: string | undefined;
  /** `text` is only the beginning. */
  clipped: boolean;
}

export interface Revision {
  version: number;
  action: string;
  at: string;
  context: Who;
  size: number;
  deleted: boolean;
  by?: string | undefined;
  reason?: string | undefined;
  revertOf?: string | undefined;
}

export type SearchMode = "text" | "regex" | "names" | "ranked";

export interface Hit {
  path: string;
  line?: number;
  text?: string;
}

export interface Run {
  runId: string;
  context: Who;
  startedAt: string;
}

export interface Step {
  action: string;
  at: string;
  /** Which of the run's `contexts` took it. */
  actor: number;
  admin?: true | undefined;
  operation?: string | undefined;
  path?: string | undefined;
  version?: number | undefined;
  /** Where the version is kept. */
  source?: Source | undefined;
  created?: true | undefined;
  /** How a change left the file. Absent on every other step. */
  effect?: "written" | "deleted" | undefined;
  /** How many entries a listing showed. */
  listed?: number | undefined;
  command?: string | undefined;
  from?: string | undefined;
  to?: string | undefined;
  approvalId?: string | undefined;
  by?: string | undefined;
  reason?: string | undefined;
  revertOf?: string | undefined;
}

export interface Source {
  kind: "store" | "thread" | "mirror" | "actor" | "system";
  namespace: string[];
  key: string;
}

export interface Approval {
  id: string;
  status: string;
  operation: string;
  path: string;
  paths: string[];
  context: Who;
  requestedAt: string;
  by?: string;
  reason?: string;
  decidedAt?: string;
}

export interface StoreItem {
  namespace: string[];
  key: string;
  version: number;
  createdAt: string;
  updatedAt: string;
  expiresAt?: string;
}

export interface FileAddress {
  as: Who;
  path: string;
  version?: number | undefined;
  /** Reads the version from where the journal says it is, wherever the path leads today. */
  source?: Source | undefined;
}

interface FileChange {
  as: Who;
  path: string;
  /** `null`: there must be no file. */
  ifVersion: number | null;
  /** Goes past a rule that limits the file. A denied path stays denied. */
  override?: boolean | undefined;
}

type Nothing = Record<string, never>;
type Paged<Row> = { rows: Row[]; more: boolean };

/** Each is `POST /api/<name>`, with JSON both ways. */
export interface Calls {
  session(input: Nothing): { operator: string; version: string; context: Who };
  identities(input: Nothing): Who[];

  layout(input: { as: Who }): Layout;
  ls(input: { as: Who; path: string; after?: string | undefined; limit: number }): Paged<Child>;
  /** `version` is `null` if the agent finds no file, whatever its history holds. */
  file(input: { as: Who; path: string }): { version: number | null; limits: string[]; newest: Revision | undefined };
  content(input: FileAddress): Content;
  history(input: { as: Who; path: string; limit: number }): Paged<Revision>;
  diff(input: { as: Who; path: string; from?: number | undefined; to: number }): string;
  search(input: { as: Who; query: string; mode: SearchMode }): Paged<Hit> & { skipped: number };
  save(input: FileChange & { text: string }): { version: number };
  restore(input: FileChange & { version: number }): { version: number };
  delete(input: FileChange & { ifVersion: number }): Nothing;

  runs(input: { by: "agents" | "operators"; filter: string; limit: number }): Paged<Run>;
  run(input: { runId: string }): { contexts: Who[]; steps: Step[] };
  stepDiff(input: Required<FileAddress> & { version: number; source: Source; created: boolean }): string;
  previewRevert(input: { runId: string }): {
    reverted: { path: string; diff?: string | undefined }[];
    conflicts: string[];
    /** How many changes the run had made. `revert` refuses if it has made more. */
    changes: number;
  };
  revert(input: { runId: string; changes: number }): { reverted: string[]; conflicts: string[] };

  approvals(input: { decided: boolean }): Approval[];
  approval(input: { id: string }): Approval & { diff: string };
  decide(input: { id: string; approve: boolean; reason: string }): Approval;

  namespaces(input: { prefix: string[]; offset: number; limit: number }): Paged<{ label: string; branches: boolean }>;
  items(input: {
    namespace: string[];
    query: string;
    filter: string;
    offset: number;
    limit: number;
  }): Paged<StoreItem & { preview: string }> & { total: number };
  item(input: { namespace: string[]; key: string }): StoreItem & { content: Content };
}

export type CallName = keyof Calls;
export type Input<Name extends CallName> = Parameters<Calls[Name]>[0];
export type Output<Name extends CallName> = ReturnType<Calls[Name]>;
