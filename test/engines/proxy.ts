import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/**
 * A loopback proxy in front of one of the tests' servers. While frozen it holds all traffic, as a hung server does.
 * After `cutAfter(pattern)`, the next request that matches reaches the server, and its answer closes the connection.
 */
export async function startProxy(serverUrl) {
  const target = new URL(serverUrl);
  const sockets = new Set();
  const state = { pattern: undefined, held: undefined };
  const forward = (chunk, to) => (state.held ? state.held.push([chunk, to]) : to.write(chunk));
  const proxy = {
    url: "",
    cuts: 0,
    cutAfter(pattern) {
      state.pattern = pattern;
    },
    freeze() {
      state.held = [];
    },
    thaw() {
      for (const [chunk, to] of state.held) to.write(chunk);
      state.held = undefined;
    },
  };
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
    let doomed = false;
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket);
      socket.on("error", () => {}).on("close", () => other.destroy());
    }
    client.on("data", (chunk) => {
      if (state.pattern?.test(chunk.toString("latin1"))) [doomed, state.pattern] = [true, undefined];
      forward(chunk, upstream);
    });
    upstream.on("data", (chunk) => {
      if (doomed) {
        proxy.cuts++;
        client.destroy();
        upstream.destroy();
      } else forward(chunk, client);
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  proxy.url = serverUrl.replace(target.host, `127.0.0.1:${server.address().port}`);
  return proxy;
}
