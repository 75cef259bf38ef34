import { openStore, Workspace } from "cairnfs";
import { startConsole } from "cairnfs/console";
import { expect, onTestFinished, test, vi } from "vitest";

vi.mock("node:os", async (original) => ({
  ...(await original()),
  userInfo() {
    throw new Error("uv_os_get_passwd returned ENOENT");
  },
}));

test("the console starts where the user id has no name, as in a container", async () => {
  const { url, token, close } = await startConsole(new Workspace({ store: await openStore("memory:") }));
  onTestFinished(close);
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`${url}/api/session`, { method: "POST", headers, body: "{}" });
  expect((await response.json()).operator).toBe(`uid-${process.getuid?.()}`);
});
