import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import tsconfig from "./tsconfig.json" with { type: "json" };

const { paths } = tsconfig.compilerOptions;
const inProject = (file: string) => fileURLToPath(new URL(file, import.meta.url));

/** Tests import the package by name, as users do, and get the source. */
function sourceOf(id: string): string | undefined {
  if (id === "cairnfs") return paths.cairnfs.map(inProject)[0];
  if (!id.startsWith("cairnfs/")) return undefined;
  const subpath = id.slice("cairnfs/".length);
  return paths["cairnfs/*"].map((pattern) => inProject(pattern.replace("*", subpath))).find(existsSync);
}

export default defineConfig({
  plugins: [{ name: "cairnfs-source", enforce: "pre", resolveId: sourceOf }],
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/missing-servers.ts",
    // Many tests wait for a server or a disk, so no core is set aside.
    maxWorkers: "100%",
    silent: "passed-only",
    testTimeout: 120_000,
    hookTimeout: 120_000,
    env: { LANGSMITH_TRACING: "false", LANGCHAIN_TRACING_V2: "false" },
  },
});
