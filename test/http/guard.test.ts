import { Hono } from "hono";
import { expect, onTestFinished, test } from "vitest";
import { checkSite, listen, requireToken, tokenTable } from "../../src/adapters/http/guard.ts";

const app = new Hono()
  .use(checkSite({ allowedHosts: ["Files.example.com"], allowedOrigins: ["https://app.example.com/"] }))
  .get("/", requireToken(tokenTable([["secret", "alice"]])), (c) => c.text(c.var.who));

test.each([
  [{}, 200],
  [{ host: "[::1]:80" }, 200],
  [{ host: "files.example.com:8443" }, 200],
  [{ host: "localhost.example.com" }, 403],
  [{ origin: "http://localhost:4280" }, 200],
  [{ origin: "https://app.example.com" }, 200],
  [{ origin: "http://localhost:3000" }, 403],
  [{ origin: "null" }, 403],
  [{ authorization: "bearer secret" }, 200],
  [{ authorization: "Bearer secre" }, 401],
  [{ authorization: "Bearer " }, 401],
  [{ authorization: "secret" }, 401],
])("headers %j get %i", async (headers, status) => {
  const response = await app.request("/", {
    headers: { host: "localhost:4280", authorization: "Bearer secret", ...headers },
  });
  expect(response.status).toBe(status);
  expect((await response.text()) === "alice").toBe(status === 200);
});

test("listens on loopback, and says when the port is taken", async () => {
  const server = await listen(app.fetch);
  onTestFinished(server.close);
  const { hostname, port } = new URL(server.url);
  expect(hostname).toBe("127.0.0.1");
  expect((await fetch(server.url)).status).toBe(401);
  await expect(listen(app.fetch, { port: Number(port) })).rejects.toThrow(/EADDRINUSE/);
});

test("a malformed allowance is refused at the start", () => {
  expect(() => checkSite({ allowedHosts: ["https://files.example.com"] })).toThrow(/not a host name/);
  expect(() => checkSite({ allowedOrigins: ["app.example.com"] })).toThrow(/not an origin/);
});
