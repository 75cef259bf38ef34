import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { runScript } from "./support/processes.ts";
import { scratchFolder } from "./support/scratch.ts";

const runExample = (name, env = {}) => runScript(`examples/${name}.ts`, [], { env: { CAIRNFS_MODEL: "", ...env } });

test("three places: another thread and another process have the memory and the report, not the draft", async () => {
  const folder = scratchFolder();
  const output = await runExample("three-places", { CAIRNFS_EXAMPLE_DIR: folder });
  const [, threadB, landed, secondProcess] = output.split(/thread-b: |Where each file landed|A second process/);
  expect(output).toContain("scripted, not a language model");
  expect(threadB).toMatch(/\/draft.md: does not exist[\s\S]*Prefers TypeScript[\s\S]*All systems normal/);
  expect(landed).toMatch(/state +\/draft.md\n.*users\/alice, key \/preferences.md/);
  expect(secondProcess.match(/\/\S+(?=:)/g)).toEqual(["/memories/preferences.md", "/workspace/report.md"]);
  expect(readFileSync(join(folder, "workspace/report.md"), "utf8")).toBe("All systems normal\n");
});

test("scoped memory: one path gives three memories", async () => {
  expect(await runExample("scoped-memory")).toMatch(/agent-wide: .*whatever.*\nalice: .*Python.*\nbob: .*TypeScript/);
});

test("a named model is called on its OpenAI-compatible base URL", async () => {
  const server = createServer(async (request, response) => {
    const { model, messages } = await json(request);
    const content = `${model} read ${/Preferred language: \w+/.exec(JSON.stringify(messages))[0]}`;
    response.setHeader("content-type", "application/json");
    response.end(
      JSON.stringify({
        id: "1",
        choices: [{ index: 0, finish_reason: "stop", message: { role: "assistant", content } }],
      }),
    );
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const env = {
    CAIRNFS_MODEL: "local:7b",
    OPENAI_BASE_URL: `http://127.0.0.1:${server.address().port}/v1`,
    OPENAI_API_KEY: "test",
  };
  expect(await runExample("scoped-memory", env)).toContain("bob: local:7b read Preferred language: TypeScript");
});

test("security duty: the record answers the customer's questions after the policy has changed", async () => {
  const output = await runExample("security-duty/main");
  expect(output).toContain("tenant acme, site north-yard, device cam-07, event evt-1042");
  expect(output).toContain("screenshot.png (version 1)");
  expect(output).toMatch(/version 1: .*0\.8 or more.*\n.*version 2: .*0\.5 or more/);
  expect(output).toContain("final-report.md: applied, by shift-lead");
  expect(output).toMatch(/changed 6 files and was refused: write \/policies\/intrusion.md\n.*verifies: true/);
  expect(output).not.toContain("globex");
});
