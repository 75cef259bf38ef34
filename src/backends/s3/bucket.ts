// The only code that talks to S3. Its errors name no path; the caller adds one.
import { randomUUID } from "node:crypto";
import type { S3Client, S3ClientConfig } from "@aws-sdk/client-s3";
import { CairnError, hasCode } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import { loadPeer } from "../../core/optional-peer.ts";
import type { PlainFile } from "../mirror/plain.ts";
import {
  changedMeanwhile,
  failedCondition,
  isMissing,
  nameOf,
  objectError,
  refusal,
  unavailable,
  unknownOutcome,
  wasRefused,
} from "./errors.ts";

type Sdk = typeof import("@aws-sdk/client-s3");

interface Connection {
  sdk: Sdk;
  client: S3Client;
}

export interface BucketOptions {
  bucket: string;
  client: S3Client | undefined;
  clientOptions: S3ClientConfig | undefined;
  timeoutMs: number;
  unconditionalDeletes: boolean;
}

export interface ObjectInfo {
  key: string;
  size: number;
  modifiedAt: number;
  tag: string;
}

export interface ObjectPage {
  objects: ObjectInfo[];
  /** The prefixes of the folders. Each ends in a slash. */
  folders: string[];
  /** The server has real folders, and lists one for a while after its last object has gone. */
  mayListEmptyFolders: boolean;
}

/** Object metadata that tells our own write from another with the same bytes. */
const WRITE_ID = "cairnfs-write";

const PROBE = ".cairnfs-probe-";
/** An ETag that no object has. */
const WRONG_TAG = `"${"0".repeat(32)}"`;

const PROBE_KEY = new RegExp(`(?:^|/)${RegExp.escape(PROBE)}[0-9a-f-]{36}$`);

export const isProbe = (key: string): boolean => PROBE_KEY.test(key);

/** Fewer than the SDK's 50 sockets, since it counts the wait for one against its time to connect. */
const MAX_IN_FLIGHT = 32;

export class Bucket {
  readonly #options: BucketOptions;
  readonly #name: { Bucket: string };
  readonly #waiting: (() => void)[] = [];
  #inFlight = 0;
  #connection: Promise<Connection> | undefined;
  #conditionsChecked: Promise<void> | undefined;
  /** Whether the server honours If-Match on a DELETE. It has no answer if the bucket's policy forbids the probe. */
  #honoursDeletes: Promise<boolean | undefined> | undefined;

  constructor(options: BucketOptions) {
    this.#options = options;
    this.#name = { Bucket: options.bucket };
  }

  async #call<T>(request: (connection: Connection, limit: { abortSignal: AbortSignal }) => Promise<T>): Promise<T> {
    const { client, clientOptions = {}, timeoutMs } = this.#options;
    this.#connection ??= loadPeer("@aws-sdk/client-s3", () => import("@aws-sdk/client-s3")).then((sdk) => ({
      sdk,
      client: client ?? new sdk.S3Client(clientOptions),
    }));
    const connection = await this.#connection;
    if (this.#inFlight < MAX_IN_FLIGHT) this.#inFlight++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    const limit = new AbortController();
    const timer = setTimeout(() => limit.abort(), timeoutMs);
    try {
      return await request(connection, { abortSignal: limit.signal });
    } finally {
      clearTimeout(timer);
      const next = this.#waiting.shift();
      if (next) next();
      else this.#inFlight--;
    }
  }

  /** A missing bucket also gives nothing, so follow a miss with a listing. */
  async head(Key: string): Promise<(ObjectInfo & { writeId: string | undefined }) | undefined> {
    try {
      const found = await this.#call(({ sdk, client }, limit) =>
        client.send(new sdk.HeadObjectCommand({ ...this.#name, Key }), limit),
      );
      const modifiedAt = found.LastModified?.getTime() ?? 0;
      return {
        key: Key,
        size: found.ContentLength ?? 0,
        modifiedAt,
        tag: found.ETag ?? "",
        writeId: found.Metadata?.[WRITE_ID],
      };
    } catch (error) {
      if (isMissing(error)) return undefined;
      throw unavailable(error);
    }
  }

  async get(Key: string): Promise<PlainFile | undefined> {
    try {
      return await this.#call(async ({ sdk, client }, limit) => {
        const {
          Body,
          ContentLength = 0,
          ETag = "",
          LastModified,
        } = await client.send(new sdk.GetObjectCommand({ ...this.#name, Key }), limit);
        try {
          checkLimit("fileBytes", ContentLength);
        } catch (error) {
          (Body as { destroy?(): void }).destroy?.();
          throw error;
        }
        const bytes = (await Body?.transformToByteArray()) ?? new Uint8Array();
        // SeaweedFS answers for a folder as for an empty object, but without an ETag.
        if (ETag === '""') return undefined;
        return { bytes, modifiedAt: LastModified?.getTime() ?? 0, tag: ETag };
      });
    } catch (error) {
      if (isMissing(error)) return undefined;
      throw objectError(error);
    }
  }

  /** Lists the objects under a prefix, page by page. With a delimiter, it lists one level only. */
  async *pages(query: { Prefix: string; Delimiter?: "/"; MaxKeys?: number }): AsyncGenerator<ObjectPage> {
    let ContinuationToken: string | undefined;
    do {
      const input = { ...this.#name, ...query, ContinuationToken };
      let server = "";
      const page = await this.#call(({ sdk, client }, limit) => {
        const command = new sdk.ListObjectsV2Command(input);
        command.middlewareStack.add(
          (next) => async (args) => {
            const result = await next(args);
            server = (result.response as { headers?: { server?: string } }).headers?.server ?? "";
            return result;
          },
          { step: "deserialize" },
        );
        return client.send(command, limit);
      }).catch((error) => {
        throw unavailable(error);
      });
      yield {
        objects: (page.Contents ?? []).map(({ Key = "", Size = 0, LastModified, ETag = "" }) => ({
          key: Key,
          size: Size,
          modifiedAt: LastModified?.getTime() ?? 0,
          tag: ETag,
        })),
        folders: (page.CommonPrefixes ?? []).flatMap(({ Prefix }) => Prefix ?? []),
        mayListEmptyFolders: server.startsWith("SeaweedFS"),
      };
      ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined;
    } while (ContinuationToken);
  }

  async holdsAny(Prefix: string): Promise<boolean> {
    for await (const { objects } of this.pages({ Prefix, MaxKeys: 1 })) if (objects.length > 0) return true;
    return false;
  }

  /** Removes what a server with real folders keeps of one that has no objects left. False if there is no such thing. */
  async removeEmptyFolder(Prefix: string): Promise<boolean> {
    for await (const { objects, folders, mayListEmptyFolders } of this.pages({ Prefix, Delimiter: "/" })) {
      if (!mayListEmptyFolders || objects.length > 0) return false;
      for (const folder of folders) if (!(await this.removeEmptyFolder(folder))) return false;
    }
    await this.delete(Prefix);
    return true;
  }

  /** The SDK may send it again after a lost reply. The condition then fails, and the object tells whose it is. */
  async put(Key: string, Body: Uint8Array, ContentType: string, ifTag: string | null | undefined): Promise<string> {
    const writeId = randomUUID();
    const condition = ifTag === null ? { IfNoneMatch: "*" } : { IfMatch: ifTag };
    const input = {
      ...this.#name,
      Key,
      Body,
      ContentLength: Body.length,
      ContentType,
      Metadata: { [WRITE_ID]: writeId },
      ...condition,
    };
    try {
      return (
        (await this.#call(({ sdk, client }, limit) => client.send(new sdk.PutObjectCommand(input), limit))).ETag ?? ""
      );
    } catch (error) {
      if (wasRefused(error)) throw refusal(error);
      const found = await this.head(Key).catch(() => undefined);
      if (found?.writeId === writeId) return found.tag;
      throw unknownOutcome(error);
    }
  }

  async delete(Key: string, IfMatch?: string): Promise<void> {
    try {
      await this.#call(({ sdk, client }, limit) =>
        client.send(new sdk.DeleteObjectCommand({ ...this.#name, Key, IfMatch }), limit),
      );
    } catch (error) {
      if (wasRefused(error)) throw refusal(error);
      const isGone =
        failedCondition(error) &&
        (await this.head(Key).then(
          (found) => !found,
          () => false,
        ));
      if (!isGone) throw unknownOutcome(error);
    }
  }

  /** Call `checkDeletes` first. Where the server may not compare the tag, this compares it just before the delete. */
  async deleteIfUnchanged(Key: string, tag: string): Promise<void> {
    const honours = await this.#honoursDeletes;
    if (!honours && (await this.head(Key))?.tag !== tag) throw changedMeanwhile();
    return this.delete(Key, honours === false ? undefined : tag);
  }

  /** MinIO honours conditions on a write and ignores them on a delete, which could then take a newer object with it. */
  async checkDeletes(prefix: string): Promise<void> {
    this.#honoursDeletes ??= this.#probeDelete(prefix + PROBE + randomUUID()).catch((error) => {
      this.#honoursDeletes = undefined;
      throw error;
    });
    if ((await this.#honoursDeletes) !== false || this.#options.unconditionalDeletes) return;
    throw new CairnError("unavailable", {
      hint: "This S3 server ignores conditional deletes, so nothing is deleted or moved away from it. The application can allow that with unconditionalDeletes.",
    });
  }

  async #probeDelete(Key: string): Promise<boolean | undefined> {
    try {
      await this.put(Key, new Uint8Array(1), "application/octet-stream", undefined);
    } catch (error) {
      if (hasCode(error, "denied")) return undefined;
      throw error;
    }
    try {
      await this.delete(Key, WRONG_TAG);
      return false;
    } catch (error) {
      if (hasCode(error, "conflict")) return true;
      if (hasCode(error, "denied")) return undefined;
      if (nameOf((error as Error).cause) === "NotImplemented") return false;
      throw error;
    } finally {
      await this.delete(Key).catch(() => {});
    }
  }

  /** A server that ignores conditions would lose updates without a sign. Once, it is sent a write that must fail. */
  checkConditions(prefix: string): Promise<void> {
    this.#conditionsChecked ??= this.#probe(prefix + PROBE + randomUUID()).catch((error) => {
      this.#conditionsChecked = undefined;
      throw error;
    });
    return this.#conditionsChecked;
  }

  async #probe(Key: string): Promise<void> {
    const input = { ...this.#name, Key, Body: "", ContentLength: 0, IfMatch: WRONG_TAG };
    try {
      await this.#call(({ sdk, client }, limit) => client.send(new sdk.PutObjectCommand(input), limit));
    } catch (error) {
      // A policy may allow only some keys. It then has its say on the real write.
      if (failedCondition(error) || nameOf(error) === "AccessDenied") return;
      throw unavailable(error);
    }
    await this.delete(Key);
    throw new CairnError("unavailable", {
      hint: "This S3 server ignores conditional writes, so nothing is written to it.",
    });
  }
}
