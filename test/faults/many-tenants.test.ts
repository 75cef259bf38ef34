import { openStore, StoreBackend, Workspace } from "cairnfs";
import { expect, onTestFinished, test } from "vitest";
import { textOf, times } from "../../src/testing/fixtures.ts";
import { storeUrl } from "../engines/support.ts";
import { ALL_THE_TIME, effort, LONG } from "../support/effort.ts";
import { runScript } from "../support/processes.ts";
import { describeServer } from "../support/servers.ts";

const [PROCESSES, TENANTS, SECONDS] = effort([3, 50, 3], [8, 1000, 300]);

describeServer("postgres", (server) =>
  test(
    `${PROCESSES} processes and ${TENANTS} tenants lose no update and see nothing of each other`,
    ALL_THE_TIME,
    async () => {
      const url = storeUrl("postgres", server);
      const workspace = new Workspace({
        store: await openStore(url),
        backend: new StoreBackend({ namespace: ["tenants", "{tenantId}"] }),
      });
      onTestFinished(() => workspace.close());
      const tenants = times(TENANTS, (tenant) => workspace.as({ tenantId: `tenant-${tenant};` }));
      await Promise.all(tenants.map((files) => files.write("/counter", `owner ${files.context.tenantId}\nEND`)));

      const env = { NODE_OPTIONS: "--expose-gc" };
      const outputs = await Promise.all(
        times(PROCESSES, (name) =>
          runScript("test/faults/tenant-worker.ts", [url, name, TENANTS, SECONDS].map(String), { env }),
        ),
      );
      const workers = outputs.map((output) => JSON.parse(output));
      const made = times(TENANTS, (tenant) => workers.reduce((sum, { increments }) => sum + increments[tenant], 0));
      const present = await Promise.all(
        tenants.map(async (files) => (await textOf(files, "/counter")).split("+").length - 1),
      );
      expect(present).toEqual(made);
      expect(Math.max(...made)).toBeGreaterThan(1);
      expect((await workspace.verify()).problems).toEqual([]);
      if (!LONG) return;
      console.log(
        `${made.reduce((sum, count) => sum + count)} edits. MB in use:`,
        workers.map(({ heapMb }) => heapMb.map(Math.round).join(" ")),
      );
      // A sample includes whatever was in flight. A leak raises the lowest ones.
      for (const { heapMb } of workers)
        expect(Math.min(...heapMb.slice(-3))).toBeLessThan(Math.min(...heapMb.slice(0, 3)) * 1.2);
    },
  ),
);
