import { expect, onTestFinished } from "vitest";
import type { Backend } from "../backends/backend.ts";
import { CompositeBackend } from "../backends/composite.ts";
import { StoreBackend } from "../backends/store/store-backend.ts";
import { CairnError, type ErrorCode } from "../core/errors.ts";
import type { Store, StoreOptions } from "../store/store.ts";
import type { Files } from "../workspace/files.ts";
import type { Listing } from "../workspace/operations/list.ts";
import { Workspace, type WorkspaceOptions } from "../workspace/workspace.ts";

export interface BackendTraits {
  /** It holds UTF-8 only, and must refuse other bytes with `not_text`. */
  textOnly?: boolean;
  /** It cannot hold the characters that Windows forbids in a name, such as `?` and `*`. */
  portableNamesOnly?: boolean;
}

export const CALLER = { tenantId: "acme", userId: "alice", threadId: "thread" };

export interface Clock {
  now(): number;
  advance(seconds: number): void;
}

export function testClock(): Clock {
  let now = Date.now();
  return {
    now: () => now,
    advance(seconds) {
      now += seconds * 1000;
    },
  };
}

export class Fixtures {
  readonly traits: BackendTraits;
  readonly #openStore: (options: StoreOptions) => Promise<Store>;
  readonly #createBackend: () => Backend | Promise<Backend>;

  constructor(
    openStore: (options: StoreOptions) => Promise<Store>,
    createBackend: () => Backend | Promise<Backend>,
    traits: BackendTraits,
  ) {
    this.traits = traits;
    this.#openStore = openStore;
    this.#createBackend = createBackend;
  }

  async store(clock?: Clock): Promise<Store> {
    const store = await this.#openStore({ now: clock?.now });
    onTestFinished(() => store.close());
    return store;
  }

  /** The backend under test is at `/m/`, a store namespace at `/other/`, and thread files everywhere else. */
  async workspace({ clock, ...options }: Pick<WorkspaceOptions, "rules" | "retention"> & { clock?: Clock } = {}) {
    const routes = { "/m/": await this.#createBackend(), "/other/": new StoreBackend({ namespace: ["other"] }) };
    const settings = { store: await this.store(clock), backend: new CompositeBackend({ routes }), ...options };
    const workspace = new Workspace(settings);
    return {
      workspace,
      files: workspace.as({ ...CALLER, runId: "run" }),
      admin: workspace.admin({ ...CALLER, runId: "setup" }),
      inRun: (runId: string): Files => workspace.as({ ...CALLER, runId }),
      /** Shares the store and the backend, and no in-process lock. */
      secondWorkspace: (): Workspace => new Workspace(settings),
    };
  }
}

/** The error of a call that must fail with this code. */
export async function failure(call: Promise<unknown>, code: ErrorCode): Promise<CairnError> {
  const error: unknown = await call.then(
    (result) => expect.unreachable(`Expected ${code}, got ${JSON.stringify(result)}`),
    (reason) => reason,
  );
  if (!(error instanceof CairnError)) throw error;
  expect(error.code, error.message).toBe(code);
  return error;
}

export async function writeAll(files: Files, contents: Record<string, string | Uint8Array>): Promise<void> {
  await Promise.all(Object.entries(contents).map(([path, content]) => files.write(path, content)));
}

export const textOf = async (files: Files, path: string): Promise<string> => (await files.read(path)).text;

export const pathsOf = async (listing: Promise<Listing>): Promise<string[]> =>
  (await listing).entries.map((entry) => entry.path);

/** Every file with its text. */
export async function snapshot(files: Files): Promise<Record<string, string>> {
  const paths = await pathsOf(files.glob("**"));
  return Object.fromEntries(await Promise.all(paths.map(async (path) => [path, await textOf(files, path)])));
}

export const times = <T>(count: number, make: (index: number) => T): T[] =>
  Array.from({ length: count }, (_, index) => make(index));
