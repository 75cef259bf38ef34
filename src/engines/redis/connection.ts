import type { Cluster, ClusterOptions, Redis, RedisOptions } from "ioredis";
import { codeOf } from "../server/failures.ts";
import type { Deadline } from "../server/server-engine.ts";
import { SCRIPTS } from "./scripts.ts";

export type Client = Redis | Cluster;

// By default ioredis reconnects and sends unanswered commands again, which could apply a commit twice.
export const NODE_OPTIONS = {
  lazyConnect: true,
  retryStrategy: null,
  reconnectOnError: null,
  autoResendUnfulfilledCommands: false,
  enableOfflineQueue: true,
  enableAutoPipelining: false,
  stringNumbers: false,
  monitor: false,
  disconnectTimeout: 0,
  protocol: 2,
  replyMapping: "legacy",
} as const satisfies RedisOptions;

export function clusterOptions(redisOptions: ClusterOptions["redisOptions"]): ClusterOptions {
  const { retryStrategy, enableOfflineQueue, ...perNode } = NODE_OPTIONS;
  return {
    lazyConnect: true,
    clusterRetryStrategy: null,
    clusterNodeRetryStrategy: retryStrategy,
    retryDelayOnFailover: 0,
    enableOfflineQueue,
    enableAutoPipelining: false,
    scaleReads: "master",
    redisOptions: { ...redisOptions, ...perNode },
  };
}

interface Attempt {
  client: Client;
  ready: Promise<void>;
}

/** A client that never reconnects by itself. One that fails is dropped, and the next call makes another. */
export class Connection {
  #create: () => Client;
  #current: Attempt | undefined;

  constructor(create: () => Client) {
    this.#create = create;
  }

  switchTo(create: () => Client): void {
    this.drop();
    this.#create = create;
  }

  async use<T>(deadline: Deadline, task: (client: Client) => Promise<T>): Promise<T> {
    if (!this.#current || this.#current.client.status === "end") this.#current = this.#connect();
    const attempt = this.#current;
    deadline.onExpiry = () => this.drop(attempt);
    try {
      await attempt.ready;
      return await task(attempt.client);
    } catch (error) {
      // An error reply leaves the connection usable, except READONLY, which means that another node is now the primary.
      if ((error as Error).name !== "ReplyError" || codeOf(error) === "READONLY") this.drop(attempt);
      throw error;
    }
  }

  drop(attempt: Attempt | undefined = this.#current): void {
    if (attempt === this.#current) this.#current = undefined;
    attempt?.client.disconnect();
  }

  #connect(): Attempt {
    const client = this.#create();
    for (const { name, lua } of SCRIPTS) client.defineCommand(name, { lua, numberOfKeys: 3 });
    // `connect` fails with "Connection is closed", and only the event tells why.
    let reason: unknown;
    client.on("error", (error) => {
      reason ??= error;
    });
    const ready = client
      .connect()
      .then(() => {
        // After a refused SELECT, ioredis would carry on in database 0.
        if ((reason as Error | undefined)?.name === "ReplyError") throw reason;
      })
      .catch((error) => {
        this.drop(attempt);
        throw reason ?? error;
      });
    const attempt = { client, ready };
    return attempt;
  }
}
