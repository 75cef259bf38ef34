// Runs one scenario in a process that the test has put under a limit, and prints the outcomes.
import { LIMITS } from "cairnfs";
import { openThreePlaces } from "../support/three-places.ts";

const [scenario, folder] = process.argv.slice(2);
const outcome = (call) =>
  call.then(
    () => "ok",
    (error) => `${error.code}${error.message.includes(folder) ? " with a host path" : ""}`,
  );
const workspace = await openThreePlaces(folder, { url: scenario === "full" ? undefined : "memory:" });
const files = workspace.as({ userId: "alice", threadId: "t1" });
const { store } = workspace;

const scenarios = {
  full: () =>
    ["/memories/a", "/workspace/a"].flatMap((path) => [
      () => files.write(path, "x".repeat(9_000_000)),
      () => files.append(path, "+"),
    ]),

  async "read-only"() {
    await files.write("/workspace/a", "old");
    await import("node:fs").then(({ chmodSync }) => [
      chmodSync(folder, 0o755),
      chmodSync(`${folder}/workspace`, 0o555),
    ]);
    // Permissions do not bind root.
    if (process.getuid() === 0) process.setuid(65534);
    return [
      () => files.write("/workspace/a", "new"),
      () => files.delete("/workspace/a"),
      () => files.read("/workspace/a"),
      () => openThreePlaces(`${folder}/workspace`),
    ];
  },

  async oversized() {
    let deep = {};
    for (let depth = 0; depth < 1_000_000; depth++) deep = { deep };
    let wide = [0];
    for (let depth = 0; depth < 60; depth++) wide = [wide, wide];
    await files.write("/many", "a".repeat(1_000_000));
    return [
      () => files.write("/a", new Uint8Array(LIMITS.fileBytes + 1)),
      () => files.edit("/many", "a", "b".repeat(1000), { replaceAll: true }),
      () => files.read("/a".repeat(10_000_000)),
      () => files.glob("{a,b}".repeat(500)),
      () => files.grep("a".repeat(10_000_000), { regex: true }),
      () => files.glob("**", { exclude: Array(100_000).fill("a") }),
      () => store.put(["n"], "k", deep),
      () => store.put(["n"], "k", { wide }),
      () => store.put(["n".repeat(10_000_000)], "k", {}),
      () => store.batch(Array(1_000_000).fill({ type: "get", namespace: ["n"], key: "k" })),
    ];
  },
};

const outcomes = [];
for (const call of await scenarios[scenario]()) outcomes.push(await outcome(call()));
console.log(JSON.stringify(outcomes));
await workspace.close();
