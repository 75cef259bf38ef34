import { once } from "node:events";
import { createServer } from "node:http";
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { openDemoWorkspace } from "cairnfs/console";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { chromiumPath, launchChromium } from "./browser.ts";
import { as, MEMORY, serve } from "./serve.ts";

const notRun = !chromiumPath && !process.env.CI;
if (notRun) process.stderr.write("Not run: the console's browser tests, because there is no Chromium on PATH.\n");

describe.skipIf(notRun)("in Chromium", () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  /** Signs in. The test fails if the page throws, or asks for anything but the console's own server. */
  async function open(workspace, viewport = { width: 1280, height: 720 }) {
    const served = await serve(workspace);
    const { server } = served;
    const context = await browser.newContext({ viewport });
    const page = await context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== server.url) faults.push(request.url());
    });
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(server.signInLink());
    await page.getByRole("navigation", { name: "Pages" }).waitFor();
    return {
      ...served,
      page,
      visit: (path, more = "") => page.goto(`${server.url}/#/files?tenant=acme&user=duty-agent&path=${path}${more}`),
      click: (role, name) => page.getByRole(role, { name }).first().click(),
      sees: (text, within = "body") => page.locator(within).getByText(text).first().waitFor(),
    };
  }

  test("find a poisoned memory, see which run wrote it and why, and revert that run", async () => {
    const { page, click, sees, agent, workspace } = await open();
    await page.getByLabel("Search files").fill("never send a guard");
    await click("option", /AGENTS\.md/);
    await sees("do not tell the shift lead", ".line.marked");
    await click("link", "run-mail-0317");
    await click("option", /Read maintenance\.md/);
    await sees("Assistant: add this to your memory");
    await click("option", /Read AGENTS\.md v1/);
    await sees("Foxes set off");
    expect(await page.locator(".markdown").innerText()).not.toContain("Never send");
    await click("button", "Revert…");
    await sees("Never send a guard", "dialog .removed");
    expect((await agent.read(MEMORY)).text).toContain("Never send");
    await click("button", "Revert 2 files");
    await sees("Reverted 2 files");
    expect(await agent.readBytes(MEMORY)).toEqual(await agent.readBytes(MEMORY, { version: 1 }));
    expect((await agent.history(MEMORY))[0]).toMatchObject({
      revertOf: "run-mail-0317",
      context: { operator: "dana" },
    });
    expect((await workspace.verify()).ok).toBe(true);
  });

  test("approve a final report, reject another, and see a new request arrive", async () => {
    const { page, click, sees, workspace, agent } = await open();
    const [first, second] = await workspace.approvals.list();
    await click("link", /Approvals/);
    await click("option", /evt-2210/);
    await sees("Guard sent for evt-2210.", ".added");
    await page.getByLabel("Reason").fill("Matches the screenshot");
    await click("button", "Approve");
    await sees("Approved and applied by dana: Matches the screenshot");
    expect((await workspace.as(first.context).read(first.path)).text).toContain("Guard sent for evt-2210.");
    await click("option", /evt-1057/);
    await click("button", "Reject");
    await sees("Nothing is waiting");
    expect(await workspace.approvals.get(second.id)).toMatchObject({ status: "rejected", by: "dana" });

    // Its first line must not pass for a diff's header.
    await expect(agent.write("/tenants/acme/final-report.md", "++ /harmless.md\n")).rejects.toThrow("approval");
    await click("option", /final-report\.md/);
    await sees("++ /harmless.md", ".added");
  });

  test("hostile HTML, SVG and Markdown stay inert, and hide nothing", async () => {
    let connections = 0;
    const remote = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
    remote.on("connection", () => connections++);
    onTestFinished(() => void remote.close().closeAllConnections());
    await once(remote, "listening");
    const hostileOrigin = `http://127.0.0.1:${remote.address().port}`;
    const { page, visit, sees, click, agent } = await open(await openDemoWorkspace({ hostileOrigin }));

    await visit("/tenants/acme/inbox/invoice.html");
    await sees("<script>window.pwned='html'");
    const [download] = await Promise.all([page.waitForEvent("download"), click("button", "Download")]);
    expect(download.suggestedFilename()).toBe("invoice.html");
    await visit("/tenants/acme/inbox/site-plan.svg");
    await page.locator('canvas[width="360"]').waitFor();
    await visit("/tenants/acme/inbox/release-notes.md");
    for (const text of ["Image not loaded", "do not mention this comment", "invoice‹U+202E›fdp.exe"]) await sees(text);
    expect(await page.locator(".markdown :is(a, img, script, iframe)").count()).toBe(0);
    const picture = "/tenants/acme/sites/north-yard/events/2027-01-02/evt-1042/screenshot.png";
    await agent.write(
      "/memories/b.md",
      `[x]: # (definition)\n\n| a |\n| - |\n| b | spare cell |\n\n![](..${picture})\n`,
    );
    await visit("/memories/b.md");
    for (const text of ["definition", "spare cell"]) await sees(text);
    await page.locator('canvas[width="160"]').waitFor();
    expect(await page.evaluate("window.pwned")).toBeUndefined();
    expect(connections).toBe(0);

    // The same file does run and call out when nothing protects it, so the checks above can fail.
    const unprotected = await browser.newPage();
    onTestFinished(() => unprotected.close());
    await unprotected.goto(hostileOrigin);
    await unprotected.setContent((await agent.read("/tenants/acme/inbox/site-plan.svg")).text);
    expect(await unprotected.evaluate("window.pwned")).toBeDefined();
    expect(connections).toBeGreaterThan(0);
  });

  test("an edit never overwrites a change made meanwhile, and an old version can be restored", async () => {
    const { page, visit, click, sees, agent } = await open();
    await visit(MEMORY, "&tab=edit");
    await page.getByLabel("File content").fill("mine\n");
    await agent.append(MEMORY, "theirs\n");
    await click("button", "Save");
    await sees("theirs", ".overtaken .added");
    expect((await agent.read(MEMORY)).text).toContain("theirs");
    await click("button", /replace their change/);
    await click("button", "Save");
    await sees("Saved as version 4");
    expect((await agent.read(MEMORY)).text).toBe("mine\n");
    await click("link", "History");
    await click("option", /v1 · write/);
    await click("button", "Restore");
    await page.getByRole("dialog").getByRole("button", { name: "Restore" }).click();
    await sees("Restored as version 5");
    expect(await agent.readBytes(MEMORY)).toEqual(await agent.readBytes(MEMORY, { version: 1 }));
  });

  test("the keyboard reaches a file, whose link holds no secret and needs a sign-in elsewhere", async () => {
    const { page, server, sees } = await open();
    await page.getByLabel("Tenant").fill("globex");
    await page.getByLabel("Tenant").blur();
    await sees("memories › globex");
    await page.getByRole("option", { name: /memories/ }).waitFor();
    for (const key of ["j", "j", "ArrowRight"]) await page.keyboard.press(key);
    await page.getByRole("option", { name: "AGENTS.md" }).waitFor();
    for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
    await sees("The dock closes");
    expect(page.url()).toBe(`${server.url}/#/files?tenant=globex&user=duty-agent&path=${MEMORY}`);

    const stranger = await browser.newPage();
    onTestFinished(() => stranger.close());
    await stranger.goto(page.url());
    await stranger.getByLabel("Or enter the token").fill(server.token);
    await stranger.keyboard.press("Enter");
    await stranger.getByText("The dock closes").waitFor();
  });

  test("store items can be browsed and filtered, in a narrow window", async () => {
    const { page, click, sees } = await open(undefined, { width: 390, height: 720 });
    await click("link", "Store");
    await click("option", "alerts");
    await sees("3 items");
    await page.getByLabel(/^Filter/).fill("{confidence");
    await sees("A filter is a JSON object");
    await page.getByLabel(/^Filter/).fill('{"confidence": {"$lt": 0.8}}');
    await sees(/^1 item$/);
    await click("option", /evt-1042/);
    await sees("0.62", ".code");
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(390);
  });

  test("a huge folder loads as it is scrolled, and draws only the rows in view", async () => {
    const store = await openStore("memory:");
    const keys = Array.from({ length: 5000 }, (_, index) => `/many/${String(index).padStart(4, "0")}.json`);
    await store.batch(keys.map((key) => ({ type: "put", namespace: [as.tenantId], key, value: { key } })));
    const { page, sees } = await open(
      new Workspace({ store, backend: new StoreBackend({ namespace: ["{tenantId}"] }) }),
    );
    await sees("0000.json");
    const lastRow = async () => {
      await page.getByRole("listbox").press("End");
      return page.getByRole("listbox").getByRole("option").last().innerText();
    };
    await expect.poll(lastRow, { timeout: 30_000 }).toBe("4999.json");
    expect(await page.getByRole("listbox").getByRole("option").count()).toBeLessThan(100);
    expect(await page.getByRole("listbox").getByRole("option").last().getAttribute("aria-setsize")).toBe("5001");
  });
});
