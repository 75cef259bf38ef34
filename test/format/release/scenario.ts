// What the samples in ../v1-engines hold. Each function takes the library, since both releases run them.
import { hash } from "node:crypto";

export const ANN = { tenantId: "acme", userId: "ann", threadId: "t1" };
/** The same ids in another tenant. */
export const OTHER_ANN = { tenantId: "globex", userId: "ann", threadId: "t1" };
export const ZHANG = { tenantId: "acme", userId: "张三", threadId: "t2" };
export const ERASED = { tenantId: "acme", userId: "erased", threadId: "t3" };
export const CALLERS = [ANN, OTHER_ANN, ZHANG];

export const WRITTEN_AT = Date.UTC(2026, 0, 1);
export const HOUR_MS = 3_600_000;
export const LARGE_TEXT = `${"A line of a file that needs three chunks.\n".repeat(55_000)}The last line.\n`;
const NOTES = 260;
const TOPICS = ["harbour", "glacier", "orchard", "深色主题"];

/** Counts the topics, so that the same text always gives the same vector. */
export const embed = (texts) => texts.map((text) => [0.01, ...TOPICS.map((topic) => text.split(topic).length - 1)]);

/** Starts at `start`, and moves on by a millisecond with every look. */
export function clock(start) {
  let at = start;
  return () => at++;
}

export async function openWorkspace(library, source, rootDir, { retention, ...options } = {}) {
  const { CompositeBackend, FilesystemBackend, openStore, StoreBackend, Workspace } = library;
  const routes = {
    "/memories/": new StoreBackend({ namespace: ["users", "{tenantId}", "{userId}"] }),
    "/shared/": new StoreBackend({ namespace: ["shared", "{tenantId}"] }),
    "/disk/": new FilesystemBackend({ rootDir, id: "sample" }),
  };
  return new Workspace({
    store: await openStore(source, { now: clock(WRITTEN_AT + HOUR_MS), embed, embedModel: "topics", ...options }),
    backend: new CompositeBackend({ routes }),
    rules: [
      { path: "/shared/reports", access: "ask" },
      { path: "/shared/locked", access: "deny" },
    ],
    retention,
  });
}

const requestOf = (change) =>
  change.then(
    () => Promise.reject(new Error("The change did not wait for approval.")),
    (error) => error.approvalId,
  );

/** The workspace keeps one version of each file. */
export async function fillWithPruning(workspace) {
  const files = workspace.as({ ...ANN, runId: "pruned" });
  for (const text of ["one", "two", "three"]) await files.write("/memories/pruned.md", text.repeat(200));
  await workspace.gc();
}

/** The part that the sample backup has too. */
export async function fillBeforeBackup({ createFileData }, workspace) {
  const { store, approvals } = workspace;
  for (const caller of [...CALLERS, ERASED]) {
    const name = `${caller.tenantId}-${caller.userId}`;
    const files = workspace.as({ ...caller, runId: `first-${name}` });
    await files.write("/memories/profile.md", `${name}\n${"Long enough to be a blob.\n".repeat(40)}mood: calm\n`);
    await files.edit("/memories/profile.md", "calm", "busy");
    await files.read("/memories/profile.md");
    // This leaves a bookmark of what the thread has read.
    await files.memory();
    await files.append("/shared/log", `${name} was here\n`);
    await files.write("/draft.md", `a draft of ${name}`);
    await files.write("/shared/locked/x", "").catch(() => {});
    const id = await requestOf(files.write(`/shared/reports/${name}.md`, `${name}: final\n`.repeat(60)));
    await approvals.attachTicket(id, `ticket-${name}`);
  }

  const files = workspace.as({ ...ANN, runId: "second" });
  await files.write("/memories/deep/er/large.txt", LARGE_TEXT);
  await files.edit("/memories/deep/er/large.txt", "The last line.", "The changed line.");
  await files.write(
    "/memories/logo.png",
    Uint8Array.from({ length: 700 }, (_, index) => index % 256),
  );
  await files.write("/memories/empty", "");
  for (let line = 0; line < 12; line++) await files.append("/memories/diary.md", `day ${line}\n`.repeat(line * 9 + 1));
  await files.write("/memories/gone.md", "deleted since");
  await files.delete("/memories/gone.md");
  await files.write("/memories/old-name.md", "moved since");
  await files.move("/memories/old-name.md", "/memories/deep/new-name.md");
  await files.write("/disk/kept.md", "on disk\n");
  await files.write("/disk/log", "one\n");
  const applied = await requestOf(files.write("/shared/reports/applied.md", "applied"));
  await approvals.attachTicket(applied, "ticket-applied");
  await approvals.approve(applied, { by: "dana" });
  await approvals.reject(await requestOf(files.delete("/shared/reports/applied.md")), { by: "dana", reason: "no" });

  await store.put(["sessions"], "lapsed", { n: 1 }, { ttlSeconds: 60 });
  await store.put(["sessions"], "tomorrow", { n: 2 }, { ttlSeconds: 86_400 });
  await store.put(["sessions"], "lasting", { n: 3 }, { context: { ...ANN, runId: "second" } });
  // Enough texts, and long enough ones, for a search to save a segment of the word index.
  const noteOf = (index) => `note${index} ${`${TOPICS[index % 3]} `.repeat(60)}\n`;
  await store.batch(
    Array.from({ length: NOTES }, (_, index) => ({
      type: "put",
      namespace: ["shared", "globex"],
      key: `/notes/${index}.md`,
      value: createFileData(noteOf(index)),
    })),
  );
  await workspace.as({ ...OTHER_ANN, runId: "searching" }).search("glacier", { path: "/shared" });
}

/** Someone who has no journal in the store that the backup was made from. */
export const AUDITOR = { tenantId: "acme", userId: "auditor", threadId: "t4" };

/** Reads inside a backup add to the callers' journals there. */
export async function lookInside(backup, runId) {
  for (const caller of [ZHANG, ERASED, AUDITOR]) await backup.as({ ...caller, runId }).read("/shared/log");
  await backup.close();
}

export async function fillAfterBackup(workspace) {
  await workspace.erase({ tenantId: ERASED.tenantId, userId: ERASED.userId });
  const files = workspace.as({ ...ZHANG, runId: "regretted" });
  await files.edit("/memories/profile.md", "busy", "用户偏好深色主题");
  await files.write("/memories/extra.md", "extra");
  await files.delete("/draft.md");
}

/** Each changes the disk, and then cannot record that it did. */
export async function leaveIntents(workspace) {
  const files = workspace.as({ ...ANN, runId: "crashed" });
  await files.write("/disk/unrecorded.md", "written before the crash").catch(() => {});
  await files.append("/disk/log", "two\n").catch(() => {});
}

const digest = (content) => hash("sha256", content, "base64url").slice(0, 12);

/** What the store says of its record. Asking adds nothing to it. */
export async function recordOf(workspace) {
  const runs = await workspace.journal.runs();
  const explained = {};
  for (const { runId } of runs) explained[runId] = await workspace.explain(runId);
  const ofEach = (ask) => Promise.all(CALLERS.map(({ tenantId, userId }) => ask({ tenantId, userId })));
  return {
    runs,
    explained,
    entries: await workspace.journal.search(),
    entriesOfLog: await workspace.journal.search({ path: "/shared/log" }),
    requests: await workspace.approvals.list({ status: "all" }),
    runsByUser: await ofEach((party) => workspace.journal.runs(party)),
    entriesByUser: await ofEach((party) => workspace.journal.search(party)),
    openRequestsByUser: await ofEach((party) => workspace.approvals.list(party)),
    requestsByUser: await ofEach((party) => workspace.approvals.list({ ...party, status: "all" })),
  };
}

/** What each caller finds in the store, with every version. The disk is left out, since reading it settles intents. */
export async function contentsOf(workspace) {
  const { store } = workspace;
  const found = { namespaces: await store.listNamespaces(), count: await store.count(), callers: [] };
  found.sessions = (await store.search({ namespace: ["sessions"] })).items;
  for (const caller of CALLERS) {
    const files = workspace.as({ ...caller, runId: "looking" }).restrict([{ path: "/disk", access: "deny" }]);
    const { entries } = await files.glob("**", { limit: 1000 });
    const versions = {};
    const paths = entries.map((entry) => entry.path).filter((path) => !/notes\/\d\d/.test(path));
    for (const path of new Set([...paths, ...(caller === ANN ? ["/memories/gone.md"] : [])])) {
      versions[path] = [];
      for (const entry of await files.history(path)) {
        const bytes = entry.action === "delete" ? "" : await files.readBytes(path, { version: entry.version });
        versions[path].push({ ...entry, digest: digest(bytes) });
      }
    }
    found.callers.push({
      entries,
      versions,
      listed: [(await files.ls("/memories")).entries, (await files.ls("/shared")).entries],
      matches: (await files.grep("changed line|day 3$|was here|深色", { regex: true })).matches,
      hits: (await files.search("note7 glacier", { path: "/shared", limit: 1 })).hits.map((hit) => hit.path),
    });
  }
  return found;
}
