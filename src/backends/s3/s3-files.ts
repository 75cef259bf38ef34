import { isUtf8 } from "node:buffer";
import { chunksOf } from "../../core/concurrency.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import { mimeTypeOf } from "../../core/mime-type.ts";
import { joinPaths, nameOf, type Path, parentOf, prefixOf, ROOT, segmentsOf, tryParsePath } from "../../core/path.ts";
import { composed } from "../../core/spelling.ts";
import type { Candidate, Listed, TextQuery, WalkQuery } from "../backend.ts";
import { DIRECTORY_STAT } from "../mirror/path-map-files.ts";
import type { PlainChange, PlainFile, PlainFiles, PlainStat } from "../mirror/plain.ts";
import type { SignatureCache } from "../mirror/signature-cache.ts";
import { type Bucket, isProbe, type ObjectInfo } from "./bucket.ts";

const MAX_KEY_BYTES = 1024;
const REQUESTS_AT_ONCE = 16;

/** A Mac uploads `é` as `e` and an accent. A name that is not composed is a twin's, and means only itself. */
const spellingsOf = (name: string): string[] =>
  name === composed(name) ? [...new Set([name, name.normalize("NFD")])] : [name];

const fits = (key: string): boolean => Buffer.byteLength(key) <= MAX_KEY_BYTES;

/** The path of what follows a directory's prefix in a key, if looking that path up leads back to the key. */
function pathBeneath(directory: Path, rest: string): Path | undefined {
  const path = tryParsePath(prefixOf(directory) + rest);
  const names = path?.slice(prefixOf(directory).length);
  if (names === undefined || names === "") return undefined;
  if (names === rest) return path;
  const [found, wanted] = [rest.split("/"), names.split("/")];
  return found.every((name, index) => name !== "" && spellingsOf(wanted[index] ?? "").includes(name))
    ? path
    : undefined;
}

/** Orders the spellings of one path as a lookup tries them. */
function rankOf(key: string): string {
  return key
    .split("/")
    .map((name) => Number(name !== name.normalize()))
    .join("");
}

const lastNameOf = (key: string): string => key.slice(key.lastIndexOf("/") + 1);

/** Gives each object its path. Of two whose own names differ only in Unicode form, each keeps its spelling. */
function withPaths(found: readonly [Path, ObjectInfo][]): Map<Path, ObjectInfo> {
  const files = new Map<Path, ObjectInfo>();
  const isComposed = ([path, { key }]: [Path, ObjectInfo]): boolean => lastNameOf(key) === nameOf(path);
  const taken = new Set(found.filter(isComposed).map(([path]) => path));
  for (const [composedPath, object] of found) {
    const name = `/${lastNameOf(object.key)}` as Path;
    const path = taken.has(composedPath) ? joinPaths(parentOf(composedPath), name) : composedPath;
    const rival = files.get(path);
    if (!rival || rankOf(object.key) < rankOf(rival.key)) files.set(path, object);
  }
  return files;
}

function listed(path: Path, { size, modifiedAt, tag }: ObjectInfo): Listed {
  return { path, type: "file", size, modifiedAt, tag };
}

function failingAt(path: Path): (error: unknown) => never {
  return (error) => {
    throw error instanceof CairnError ? error.at(path) : error;
  };
}

/** The objects under one prefix. A key is the prefix and the path, with each name in either Unicode form. */
export class S3Files implements PlainFiles {
  readonly exactTags = true;
  readonly #bucket: Bucket;
  readonly #prefix: string;
  readonly #signatures: SignatureCache | undefined;

  constructor(bucket: Bucket, prefix: string, signatures: SignatureCache | undefined) {
    this.#bucket = bucket;
    this.#prefix = prefix;
    this.#signatures = signatures;
  }

  async #inUse(prefixes: readonly string[]): Promise<string[]> {
    const inUse: string[] = [];
    for (const batch of chunksOf(prefixes, REQUESTS_AT_ONCE)) {
      const answers = await Promise.all(batch.map((prefix) => this.#bucket.holdsAny(prefix)));
      inUse.push(...batch.filter((_, index) => answers[index]));
    }
    return inUse;
  }

  /**
   * The spellings of a directory that the bucket has, or else the usual one. Only a name with two spellings costs
   * requests.
   */
  async #prefixesOf(directory: Path): Promise<string[]> {
    let prefixes = [this.#prefix];
    for (const name of segmentsOf(directory)) {
      prefixes = prefixes.flatMap((prefix) => spellingsOf(name).map((spelling) => `${prefix}${spelling}/`));
      if (prefixes.length === 1) continue;
      const inUse = await this.#inUse(prefixes.filter(fits));
      prefixes = inUse.length > 0 ? inUse : prefixes.slice(0, 1);
    }
    return prefixes.filter(fits);
  }

  async #keysOf(path: Path): Promise<string[]> {
    const prefixes = await this.#prefixesOf(parentOf(path));
    return prefixes.flatMap((prefix) => spellingsOf(nameOf(path)).map((name) => prefix + name)).filter(fits);
  }

  async #firstOf(keys: readonly string[]): Promise<ObjectInfo | undefined> {
    for (const key of keys) {
      const found = await this.#bucket.head(key);
      if (found) return found;
    }
    return undefined;
  }

  async stat(path: Path): Promise<PlainStat | undefined> {
    const found = path === ROOT ? undefined : await this.#firstOf(await this.#keysOf(path));
    if (found) return { type: "file", size: found.size, modifiedAt: found.modifiedAt, tag: found.tag };
    const [prefix] = await this.#prefixesOf(path);
    return prefix !== undefined && (await this.#bucket.holdsAny(prefix)) ? DIRECTORY_STAT : undefined;
  }

  async read(path: Path): Promise<PlainFile | undefined> {
    for (const key of await this.#keysOf(path)) {
      const file = await this.#bucket.get(key).catch(failingAt(path));
      if (!file) continue;
      this.#signatures?.learn(key + file.tag, file.bytes);
      return file;
    }
    return undefined;
  }

  async list(directory: Path): Promise<Listed[]> {
    const entries = new Map<Path, Listed>();
    const found: [Path, ObjectInfo][] = [];
    for (const Prefix of await this.#prefixesOf(directory)) {
      for await (const { objects, folders, mayListEmptyFolders } of this.#bucket.pages({ Prefix, Delimiter: "/" })) {
        for (const object of objects) {
          const path = pathBeneath(directory, object.key.slice(Prefix.length));
          if (path && !isProbe(object.key)) found.push([path, object]);
        }
        for (const folder of mayListEmptyFolders ? await this.#inUse(folders) : folders) {
          const path = pathBeneath(directory, folder.slice(Prefix.length, -1));
          if (path) entries.set(path, { path, type: "directory", size: 0 });
        }
      }
    }
    for (const [path, object] of withPaths(found)) entries.set(path, listed(path, object));
    return [...entries.values()];
  }

  /** The accepted files, and the folders that have a marker: an empty object whose key ends in a slash. */
  async #scan(directory: Path, query: WalkQuery): Promise<{ files: Map<Path, ObjectInfo>; marked: Set<Path> }> {
    const found: [Path, ObjectInfo][] = [];
    const marked = new Set<Path>();
    let hasUnreachable = false;
    for (const Prefix of await this.#prefixesOf(directory)) {
      for await (const { objects } of this.#bucket.pages({ Prefix })) {
        query.signal?.throwIfAborted();
        for (const object of objects) {
          const rest = object.key.slice(Prefix.length);
          const isMarker = object.key.endsWith("/") && object.size === 0;
          const path =
            isMarker && rest === "" ? directory : pathBeneath(directory, isMarker ? rest.slice(0, -1) : rest);
          if (!path) hasUnreachable = true;
          if (!path || path === ROOT || isProbe(object.key) || !query.accept(path)) continue;
          if (isMarker) marked.add(path);
          else found.push([path, object]);
        }
      }
    }
    const files = withPaths(found);
    if (hasUnreachable || files.size < found.length) query.skip(directory);
    return { files, marked };
  }

  async walk(directory: Path, query: WalkQuery): Promise<Listed[]> {
    const { files, marked } = await this.#scan(directory, query);
    const markers = query.everything ? [...marked].reverse() : [];
    return [
      ...[...files].map(([path, object]) => listed(path, object)),
      ...markers.map((path): Listed => ({ path, type: "other", size: 0 })),
    ];
  }

  /** The listing has each object's ETag, so an unchanged file that cannot match is not downloaded again. */
  async candidates(directory: Path, query: TextQuery): Promise<Candidate[]> {
    const mayMatch = this.#signatures?.filter(query.literals) ?? (() => true);
    const { files } = await this.#scan(directory, query);
    return [...files].flatMap(([path, { key, tag }]) => (mayMatch(key + tag) ? { path } : []));
  }

  async checkAhead(written: readonly Path[], deleted: readonly Path[]): Promise<void> {
    const reserved = written.find(isProbe);
    if (reserved)
      throw new CairnError("invalid_path", { path: reserved, hint: "cairnfs keeps such names for itself." });
    if (deleted.length > 0) await this.#bucket.checkDeletes(this.#prefix);
  }

  async commit(changes: readonly PlainChange[]): Promise<(string | undefined)[]> {
    const written = changes.filter(({ bytes }) => bytes).map(({ path }) => path);
    const deletedIfUnchanged = changes.filter(({ bytes, ifTag }) => !bytes && ifTag).map(({ path }) => path);
    await this.checkAhead(written, deletedIfUnchanged);
    if (written.length > 0) await this.#bucket.checkConditions(this.#prefix);
    const tags: (string | undefined)[] = [];
    for (const batch of chunksOf(changes, REQUESTS_AT_ONCE)) {
      const changing = batch.map((change) => this.#change(change).catch(failingAt(change.path)));
      // The caller looks at what changed after a failure, so nothing may still be under way.
      await Promise.allSettled(changing);
      tags.push(...(await Promise.all(changing)));
    }
    return tags;
  }

  async #change({ path, bytes, ifTag }: PlainChange): Promise<string | undefined> {
    const keys = await this.#keysOf(path);
    if (!bytes && !ifTag) {
      for (const key of keys.flatMap((key) => [key, `${key}/`]).filter(fits)) await this.#bucket.delete(key);
      return undefined;
    }
    const key = (keys.length > 1 && (await this.#firstOf(keys))?.key) || keys[0];
    if (!key)
      throw new CairnError("too_large", { hint: `An S3 key, with its prefix, may have ${MAX_KEY_BYTES} bytes.` });
    if (!bytes) return this.#bucket.deleteIfUnchanged(key, ifTag as string).then(() => undefined);
    const isText = isUtf8(bytes);
    const contentType = mimeTypeOf(path, isText) + (isText ? "; charset=utf-8" : "");
    const put = (): Promise<string> => this.#bucket.put(key, bytes, contentType, ifTag);
    const tag = await put().catch(async (error) => {
      const isBlocked = ifTag === null && hasCode(error, "conflict") && !(await this.#bucket.head(key));
      if (isBlocked && (await this.#bucket.removeEmptyFolder(`${key}/`))) return put();
      throw error;
    });
    this.#signatures?.learn(key + tag, bytes);
    return tag;
  }
}
