import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** Serves `handle(request, body, response)` on loopback until the test ends, and gives the URL. */
export async function serveOnLoopback(handle) {
  const server = createServer(async (request, response) => handle(request, await buffer(request), response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://127.0.0.1:${server.address().port}`;
}
