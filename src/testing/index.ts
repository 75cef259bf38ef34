import { describe } from "vitest";
import type { Backend } from "../backends/backend.ts";
import { StoreBackend } from "../backends/store/store-backend.ts";
import type { Engine } from "../engines/engine.ts";
import { openStore } from "../store/store.ts";
import { approvalCases } from "./approval-cases.ts";
import { contentCases } from "./content-cases.ts";
import { engineCases } from "./engine-cases.ts";
import { type BackendTraits, Fixtures } from "./fixtures.ts";
import { isolationCases } from "./isolation-cases.ts";
import { laneCases } from "./lane-cases.ts";
import { privacyCases } from "./privacy-cases.ts";
import { recordCases } from "./record-cases.ts";
import { rewindCases } from "./rewind-cases.ts";
import { ruleCases } from "./rule-cases.ts";
import { runCases } from "./run-cases.ts";
import { searchCases } from "./search-cases.ts";
import { storeCases } from "./store-cases.ts";
import { treeCases } from "./tree-cases.ts";

export type { BackendTraits };

function backendCases(fixtures: Fixtures): void {
  treeCases(fixtures);
  contentCases(fixtures);
  searchCases(fixtures);
  ruleCases(fixtures);
  approvalCases(fixtures);
  recordCases(fixtures);
  runCases(fixtures);
}

/** Declares the conformance suite for an engine, in a Vitest file. Each call of `open` must give an empty engine. */
export function testEngine(name: string, open: () => Engine | Promise<Engine>): void {
  const backend = (): Backend => new StoreBackend({ namespace: ["files"] });
  const fixtures = new Fixtures((options) => openStore(open(), options), backend, {});
  describe(`engine ${name}`, () => {
    engineCases(open);
    rewindCases(open);
    laneCases(open);
    storeCases(fixtures);
    isolationCases(fixtures);
    privacyCases(fixtures);
    backendCases(fixtures);
  });
}

/** Declares the conformance suite for a backend, in a Vitest file. Each call of `create` must give an empty backend. */
export function testBackend(name: string, create: () => Backend | Promise<Backend>, traits: BackendTraits = {}): void {
  describe(`backend ${name}`, () =>
    backendCases(new Fixtures((options) => openStore("memory:", options), create, traits)));
}
