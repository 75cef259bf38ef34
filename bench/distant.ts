// Puts a server on loopback some milliseconds away. The proxy has a thread of its own, so a busy caller does not delay it.
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";

export interface Distant extends AsyncDisposable {
  url: string;
}

export async function distant(serverUrl: string, roundTripMs: number): Promise<Distant> {
  const { host, port } = new URL(serverUrl);
  const worker = new Worker(new URL(import.meta.url), { workerData: { port: Number(port), roundTripMs } });
  const [proxyPort] = await once(worker, "message");
  return {
    url: serverUrl.replace(host, `127.0.0.1:${proxyPort}`),
    [Symbol.asyncDispose]: async () => void (await worker.terminate()),
  };
}

if (!isMainThread) {
  const { port, roundTripMs } = workerData as { port: number; roundTripMs: number };
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: "127.0.0.1", port, noDelay: true });
    // Timers of one length fire in the order that they were set, so the bytes keep theirs.
    client.on("data", (chunk) => setTimeout(() => server.write(chunk), roundTripMs));
    server.pipe(client);
    client.on("error", () => {}).on("close", () => setTimeout(() => server.destroy(), roundTripMs));
    server.on("error", () => client.destroy());
  }).listen(0, "127.0.0.1", () => parentPort?.postMessage((proxy.address() as AddressInfo).port));
}
