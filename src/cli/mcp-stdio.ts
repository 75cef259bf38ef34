import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { ErrorCode, type JSONRPCMessage, type RequestId } from "@modelcontextprotocol/sdk/types.js";

/** The SDK's transport does not notice that its input has ended. This one then closes, once all is answered. */
export class ClosingStdioTransport extends StdioServerTransport {
  /** The client's requests that are in progress. */
  readonly #owed = new Set<unknown>();
  /** Our own questions to the client. */
  readonly #awaited = new Set<RequestId>();
  #ended = false;

  readonly closed = new Promise<void>((resolve) => {
    this.onclose = resolve;
  });

  /** The SDK keeps this handler, and calls it before its own. */
  override onmessage = (message: JSONRPCMessage): void => {
    if (!("method" in message)) this.#awaited.delete(message.id as RequestId);
    else if ("id" in message) this.#owed.add(message.id);
    else if (message.method === "notifications/cancelled") this.#owed.delete(message.params?.requestId);
  };

  override async start(): Promise<void> {
    await super.start();
    const end = (): void => {
      this.#ended = true;
      this.#windDown();
    };
    process.stdin.once("end", end).once("error", end);
    process.stdout.on("error", () => void this.close());
  }

  override async send(message: JSONRPCMessage): Promise<void> {
    if ("method" in message && "id" in message) this.#awaited.add(message.id);
    await super.send(message);
    if (!("method" in message)) this.#owed.delete(message.id);
    this.#windDown();
  }

  #windDown(): void {
    if (!this.#ended) return;
    // No answer can come now, so a change that waits for one stays pending.
    const error = { code: ErrorCode.ConnectionClosed, message: "The client has gone." };
    for (const id of this.#awaited) this.onmessage({ jsonrpc: "2.0", id, error });
    if (this.#owed.size === 0) process.stdout.write("", () => void this.close());
  }
}
