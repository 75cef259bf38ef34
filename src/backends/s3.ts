import { randomUUID } from "node:crypto";
import type { S3Client, S3ClientConfig } from "@aws-sdk/client-s3";
import { checkCount, checkOptions, checkString } from "../core/arguments.ts";
import { fillTemplate, placeholdersIn } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { percentEscape } from "../core/path.ts";
import { UTF8 } from "../core/text.ts";
import type { Scope } from "./backend.ts";
import { PlainBackend, type PlainBackendOptions, type PlainLocation } from "./mirror/plain.ts";
import { SignatureCache } from "./mirror/signature-cache.ts";
import { Bucket } from "./s3/bucket.ts";
import { S3Files } from "./s3/s3-files.ts";

export interface S3BackendOptions extends PlainBackendOptions {
  /** It must exist. */
  bucket: string;
  /** A folder in the bucket. `{tenantId}` and the like stand for context fields, at most one between two slashes. */
  prefix?: string | undefined;
  /** Your own client. It is never destroyed. */
  client?: S3Client | undefined;
  /** For a client of the backend's own. Default: the AWS SDK's usual settings. */
  clientOptions?: S3ClientConfig | undefined;
  /** For each request, with its retries and its download. Default 60 seconds. */
  timeoutMs?: number | undefined;
  /**
   * Delete and move even on a server that ignores If-Match on a DELETE, as MinIO does. What another writer saves in
   * the instant before a delete is then lost with it. Default false.
   */
  unconditionalDeletes?: boolean | undefined;
}

const MAX_TIMER_MS = 2 ** 31 - 1;

function asKeyName(id: string): string {
  if (!id.isWellFormed()) throw invalidArgument("An id with broken Unicode cannot be part of an S3 key.");
  return id.replace(/^\.|[%/\\\p{Cc}]/gu, percentEscape);
}

/** Empty, or ending in a slash, so that `acme` never reaches `acme-corp`. */
function parsePrefix(raw: unknown = ""): string {
  const names = checkString("prefix", raw).split("/").filter(Boolean);
  if (names.includes(".") || names.includes("..")) throw invalidArgument('An S3 prefix cannot hold "." or "..".');
  if (names.some((name) => placeholdersIn(name).length > 1)) {
    throw invalidArgument("Put a slash between the placeholders of an S3 prefix, or two callers could share a folder.");
  }
  return names.map((name) => `${name}/`).join("");
}

/** Plain objects in an S3 bucket, or on any server that has S3's conditional writes. */
export class S3Backend extends PlainBackend {
  readonly place: string;
  readonly keepsIdsApart = true;
  protected readonly kind = "s3";
  protected readonly lifetime = "Objects in cloud storage. They last, and people can open and change them.";
  readonly #bucket: Bucket;
  readonly #bucketName: string;
  readonly #prefix: string;
  readonly #id = randomUUID();

  constructor(options: S3BackendOptions) {
    if (typeof options?.bucket !== "string" || !/^(?:arn:.+|[^/:]+)$/.test(options.bucket)) {
      throw invalidArgument('An S3Backend needs the name of a bucket, such as "agent-files". A folder goes in prefix.');
    }
    checkOptions(options, [
      "bucket",
      "prefix",
      "client",
      "clientOptions",
      "timeoutMs",
      "unconditionalDeletes",
      "encoding",
      "description",
    ]);
    const { bucket, client, clientOptions } = options;
    if (client && clientOptions) throw invalidArgument("Give an S3Backend a client or clientOptions, not both.");
    super(options);
    const timeoutMs = Math.min(checkCount("timeoutMs", options.timeoutMs, 1) ?? 60_000, MAX_TIMER_MS);
    this.#bucket = new Bucket({
      bucket,
      client,
      clientOptions,
      timeoutMs,
      unconditionalDeletes: options.unconditionalDeletes === true,
    });
    this.#bucketName = bucket;
    this.#prefix = parsePrefix(options.prefix);
    this.place = `s3:${bucket}/${this.#prefix}`;
  }

  protected locate({ ledger, identity }: Scope): PlainLocation {
    const prefix = fillTemplate(this.#prefix, identity, asKeyName);
    const signatures = this.encoding === UTF8 ? new SignatureCache(ledger.cache, this.#id) : undefined;
    return { id: `${this.#bucketName}/${prefix}`, files: new S3Files(this.#bucket, prefix, signatures) };
  }
}
