import { randomUUID } from "node:crypto";
import type { AnyBulkWriteOperation, ClientSession, FindOptions, MongoClient, MongoError } from "mongodb";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { loadPeer } from "../core/optional-peer.ts";
import { type Commit, type Engine, FENCED, type Row } from "./engine.ts";
import { codeOf, NO_RIGHTS, READ_ONLY, surviveErrors, UNREACHABLE, WRONG_LOGIN } from "./server/failures.ts";
import { type Deadline, type Driver, isWorthRewriting, serverEngine } from "./server/server-engine.ts";
import { parseSettings, type ServerOptions } from "./server/settings.ts";

export interface MongodbOptions extends ServerOptions {
  /** A `MongoClient`, in place of `url`. The store goes in its default database, and it is left open. */
  client?: { db(): unknown; startSession(): unknown } | undefined;
  /** Created if it is missing. Default "cairnfs". */
  collection?: string | undefined;
}

interface RowDocument {
  _id: string;
  value: string;
  data?: Uint8Array;
  /** Tells the fence that this release wrote the document. */
  upgraded?: true;
  /** The server skips a write that changes nothing, and then does not lock the checked document either. */
  nonce?: string;
}

const MONGODB = {
  name: "MongoDB",
  hints: {
    13: NO_RIGHTS,
    18: WRONG_LOGIN,
    388: "The change is too large for its cache.",
    10107: READ_ONLY,
    MongoServerSelectionError: UNREACHABLE,
  },
};
const NEEDS_REPLICA_SET =
  "This MongoDB server is standalone, and cairnfs needs transactions, which need a replica set. One member is enough: " +
  "restart mongod with --replSet rs0, then run rs.initiate() once in mongosh.";
const [UNAUTHORIZED, COLLECTION_EXISTS, DUPLICATE_KEY] = ["13", "48", "11000"];
/** A document holds 16 MiB, its key and up to 1 MiB of data included. */
const MAX_VALUE_BYTES = 14 * 1024 * 1024;
/** Whatever the caller's client says, answers are plain values. */
const PLAIN_BSON = {
  promoteBuffers: true,
  promoteValues: true,
  promoteLongs: true,
  useBigInt64: false,
  raw: false,
  fieldsAsRaw: {},
};
const DURABLY = { w: "majority", journal: true } as const;

/** Every change of cairnfs 0.1.0 replaces a row with such a key. The fence refuses it unless it is marked `upgraded`. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: it ends the id of a space
const FENCED_KEY = /^j.*\x01~$/s;
const FENCE = { $or: [{ _id: { $not: FENCED_KEY } }, { upgraded: true }], $comment: FENCED };

/** The user lacks the right, the server does not know or support the command, or a hosted plan forbids it. */
const isRefusal = (error: unknown): boolean => [UNAUTHORIZED, "59", "115", "8000"].includes(codeOf(error));

const rowOf = ({ _id, value, data }: RowDocument): Row => ({ key: _id, value, data });

/**
 * Each check is the filter of its row's write, and those come first. An upsert whose filter does not match the row
 * that is there fails as a duplicate key, so the loser of a race stops before it has written the rest.
 */
function writesOf({ checks, puts }: Commit): AnyBulkWriteOperation<RowDocument>[] {
  const unchecked = new Map(puts.map((row) => [row.key, row]));
  function upsert(filter: { _id: string; value?: unknown }, row: Row | undefined): AnyBulkWriteOperation<RowDocument> {
    const replacement: Omit<RowDocument, "_id"> = { value: row?.value ?? "" };
    if (row?.data) replacement.data = row.data;
    if (FENCED_KEY.test(filter._id)) replacement.upgraded = true;
    if (filter.value === replacement.value) replacement.nonce = randomUUID();
    return { replaceOne: { filter: filter as object, replacement, upsert: true } };
  }
  const checked = checks.map(({ key, value }) => {
    const row = unchecked.get(key);
    unchecked.delete(key);
    return upsert({ _id: key, value: value ?? { $exists: false } }, row);
  });
  return [...checked, ...[...unchecked.values()].map((row) => upsert({ _id: row.key }, row))];
}

function mongodbDriver(client: MongoClient, name: string, close: () => Promise<void>): Driver {
  surviveErrors(client);
  const database = client.db(undefined, { readPreference: "primary", ...PLAIN_BSON });
  const rows = database.collection<RowDocument>(name);

  async function find(filter: object, withData: boolean | undefined, options: FindOptions): Promise<Row[]> {
    const projection = withData ? undefined : { data: 0 };
    return (await rows.find(filter, { projection, ...options }).toArray()).map(rowOf);
  }

  async function write(commit: Commit, session: ClientSession): Promise<boolean> {
    const writes = writesOf(commit);
    if (writes.length > 0) {
      const { upsertedIds } = await rows.bulkWrite(writes, { session });
      if (commit.checks.some(({ value }, index) => value !== undefined && index in upsertedIds)) return false;
    }
    const deletes = commit.deletes.map((key) => ({ deleteOne: { filter: { _id: key } } }));
    if (deletes.length > 0) await rows.bulkWrite(deletes, { session });
    return true;
  }

  /** An index has its collection's collation. A user who may not list indexes is trusted to have set none. */
  async function checkCollation(timeoutMS: number): Promise<void> {
    const indexes = await rows.indexes({ timeoutMS }).catch((error) => {
      if (codeOf(error) === UNAUTHORIZED) return [];
      throw error;
    });
    const locale = indexes.find((index) => index.name === "_id_")?.collation?.locale ?? "simple";
    if (locale === "simple") return;
    const hint =
      "The collection has a collation, so two keys could count as one. Name another with the option collection.";
    throw new CairnError("unavailable", { hint });
  }

  return {
    async setUp({ ms: timeoutMS }: Deadline) {
      await client.connect();
      const hello = await database.command({ hello: 1 }, { timeoutMS });
      if (!hello.setName && hello.msg !== "isdbgrid") throw new CairnError("unavailable", { hint: NEEDS_REPLICA_SET });
      if (await database.listCollections({ name }, { nameOnly: true, authorizedCollections: true }).next())
        return checkCollation(timeoutMS);
      await database.createCollection(name, { writeConcern: DURABLY, timeoutMS }).catch((error) => {
        if (codeOf(error) !== COLLECTION_EXISTS) throw error;
      });
    },

    // Several keys need a snapshot, or a commit could land between two rows of one read.
    get: (keys, withData, { ms }) =>
      find({ _id: keys.length === 1 ? keys[0] : { $in: keys } }, withData, {
        readConcern: keys.length === 1 ? "majority" : "snapshot",
        batchSize: keys.length + 1,
        timeoutMS: ms,
      }),

    async guessLinked(key, marker, { prefix, suffix }, { ms }) {
      const after = { $arrayElemAt: [{ $split: ["$value", { $literal: marker }] }, 1] };
      const pipeline = [
        { $match: { _id: key } },
        { $project: { value: 1, id: { $arrayElemAt: [{ $split: [{ $ifNull: [after, ""] }, '"'] }, 0] } } },
        { $set: { target: { $concat: [{ $literal: prefix }, "$id", { $literal: suffix }] } } },
        { $lookup: { from: name, localField: "target", foreignField: "_id", as: "linked" } },
      ];
      const [found] = await rows.aggregate(pipeline, { readConcern: "majority", timeoutMS: ms }).toArray();
      return found && { key, value: found.value, data: found.linked[0]?.data, linkedId: found.id };
    },

    scan: ({ from, to, limit, reverse, withData }, { ms }) =>
      find({ _id: { $gte: from, $lt: to } }, withData, {
        sort: { _id: reverse ? -1 : 1 },
        limit,
        batchSize: limit + 1,
        readConcern: "majority",
        timeoutMS: ms,
      }),

    async commit(commit, deadline) {
      if (commit.puts.some(({ value }) => Buffer.byteLength(value) > MAX_VALUE_BYTES))
        throw new CairnError("too_large", { hint: `A record in MongoDB holds up to ${MAX_VALUE_BYTES} bytes.` });
      const session = client.startSession({ causalConsistency: false, defaultTimeoutMS: deadline.ms });
      try {
        session.startTransaction({ readConcern: "local", writeConcern: DURABLY, readPreference: "primary" });
        if (!(await write(commit, session)) || deadline.expired) return false;
        // If the answer is lost the driver asks again, by the transaction's number, which cannot apply it twice.
        await session.commitTransaction();
        return true;
      } catch (error) {
        // Under a client's promoteValues: false, the code is an object that prints as a number.
        const fromServer = /^\d+$/.test(codeOf(error));
        const rolledBack = fromServer && (error as MongoError).hasErrorLabel("TransientTransactionError");
        if (rolledBack || codeOf(error) === DUPLICATE_KEY) return false;
        throw error;
      } finally {
        // This aborts a transaction that was not committed.
        await session.endSession().catch(() => undefined);
      }
    },

    async fence({ ms: timeoutMS }) {
      try {
        await database.command({ collMod: name, validator: FENCE, writeConcern: { w: "majority" } }, { timeoutMS });
        return true;
      } catch (error) {
        if (isRefusal(error)) return false;
        throw error;
      }
    },

    async shrink({ ms: timeoutMS }) {
      try {
        const stats = await rows.aggregate([{ $collStats: { storageStats: {} } }], { timeoutMS }).next();
        const { freeStorageSize, storageSize } = stats?.storageStats ?? {};
        // Without `force` a primary refuses, although compacting has not blocked reads or writes since MongoDB 4.4.
        if (isWorthRewriting(Number(freeStorageSize), Number(storageSize)))
          await database.command({ compact: name, force: true }, { timeoutMS });
      } catch (error) {
        // Compacting is optional, since the room is reused anyway, so only an outage is an error.
        if ((error as Error).name !== "MongoServerError") throw error;
      }
    },

    close,
  };
}

/** One collection in a replica set or sharded cluster of MongoDB 5 or later. */
export async function mongodbEngine(options: MongodbOptions): Promise<Engine> {
  const settings = parseSettings(options, { client: "client", place: "collection" });
  const { url, place, timeoutMs } = settings;
  if (url === undefined) {
    if (typeof options.client?.startSession !== "function") throw invalidArgument("client must be a MongoClient.");
    return serverEngine(MONGODB, settings, () => mongodbDriver(options.client as MongoClient, place, async () => {}));
  }
  const { MongoClient } = await loadPeer("mongodb", () => import("mongodb"));
  return serverEngine(MONGODB, settings, () => {
    const client = new MongoClient(url, {
      // A little short of the deadline, so that the error can say that no server was found.
      serverSelectionTimeoutMS: Math.ceil(timeoutMs * 0.9),
      connectTimeoutMS: timeoutMs,
    });
    return mongodbDriver(client, place, () => client.close());
  });
}
