/** One record of an engine. Keys and values are well-formed Unicode without NUL. */
export interface Row {
  /** At most 2,600 bytes of UTF-8. Compared byte for byte: no case folding, no padding. */
  key: string;
  /** Usually under 2 KiB, and seldom over 4 MiB. */
  value: string;
  /** At most 1 MiB, and never empty. Reads leave it out unless they ask for it. */
  data?: Uint8Array | undefined;
}

export const sizeOf = ({ key, value, data }: Row): number => key.length + value.length + (data?.length ?? 0);

/** What a database that is fenced tells a process of the earlier release, where it lets an engine choose the words. */
export const FENCED = "This store was upgraded by a newer cairnfs. Upgrade this program, and restart it.";

export interface ReadOptions {
  withData?: boolean | undefined;
}

/** For engines that hold whole rows: the row without its data, unless that was asked for. */
export function visibleRow(row: Row, options: ReadOptions | undefined): Row {
  return options?.withData || !row.data ? row : { key: row.key, value: row.value };
}

/** The keys from `from` up to but not including `to`. */
export interface Range {
  from: string;
  to: string;
}

export interface Scan extends Range, ReadOptions {
  limit: number;
  reverse?: boolean | undefined;
}

/** Leads from a row to another: the key `prefix + JSON.parse(row.value)[field] + suffix`. */
export interface Link {
  /** A string field at the top of the value. */
  field: string;
  /** If the value has an object under this name, `field` is read from that. An engine that ignores it costs a read. */
  within?: string | undefined;
  prefix: string;
  suffix: string;
}

/** The id that a link's field holds. A damaged value has none, and whoever parses the row reports the damage. */
export function linkedIdIn(value: string, { field, within }: Link): string | undefined {
  try {
    const record = JSON.parse(value);
    const id: unknown = ((within && record[within]) || record)[field];
    return typeof id === "string" ? id : undefined;
  } catch {
    return undefined;
  }
}

export interface Check {
  key: string;
  /** The value that the row must have; `undefined` if it must not exist. */
  value: string | undefined;
}

/** One for each key that was asked for; `undefined` if there is no such row. */
export type Values = readonly (string | undefined)[];

/**
 * A key appears at most once in `puts` and `deletes` together, and every checked key appears in one of them.
 * Locking the checked rows is enough: where two commits write a row that neither checks, either value may stay.
 */
export interface Commit {
  checks: readonly Check[];
  /** Each replaces the whole row, data included. */
  puts: readonly Row[];
  deletes: readonly string[];
  /**
   * It stores no new file or item. Deleting, pruning and erasing are journalled, so an engine that is full should still
   * take such a commit if it can, or nobody could ever free room.
   */
  housekeeping?: boolean | undefined;
}

/**
 * A database that keeps a store: an ordered map with one atomic, conditional commit.
 * Every failure is a `CairnError`, usually `unavailable`. Callers never change the bytes they pass or receive.
 */
export interface Engine {
  /** For people: "SQLite". */
  readonly name: string;
  /** Whether rows outlive the process. */
  readonly durable: boolean;
  /** Whether commits run one at a time anyway, so that unrelated changes gain by sharing one. */
  readonly singleWriter: boolean;
  /** The real paths of the engine's own files and folders. Disk backends hide them from agents. */
  readonly hostPaths?: readonly string[];

  /** One result per key. The rows come from one snapshot, or are read in the order given. */
  get(keys: readonly string[], options?: ReadOptions): Promise<(Row | undefined)[]>;
  /** Saves a round trip: one row, with the data of the row that it links to, if there is one, in place of its own. */
  getLinked?(key: string, link: Link): Promise<Row | undefined>;
  /** Ascending by UTF-8 bytes, unless reversed. Fewer than `limit` rows means that there are no more. */
  scan(scan: Scan): Promise<Row[]>;
  /**
   * Applies everything, durably, or nothing. False if a check failed or another commit got in the way.
   * When the outcome is unknown it throws, and never sends the commit again.
   */
  commit(commit: Commit): Promise<boolean>;
  /**
   * Saves a round trip: gets the guessed rows and, if every guess is right, commits.
   * Gives nothing if it committed. Otherwise it gives the values that it got, or an empty list if the server aborted it.
   */
  commitOnGuesses?(guesses: readonly Check[], commit: Commit): Promise<Values | undefined>;
  /** Removes what deleted rows left behind in the engine's files. */
  scrub?(): Promise<void>;
  /** Gives the room of deleted rows back to the disk, as far as it can without keeping writers waiting for long. */
  shrink?(): Promise<void>;
  /**
   * Makes the database refuse the commits of cairnfs 0.1.0, which looks at a store's format only when it starts.
   * A migration calls it first, and may call it again. True means that no such commit can land any more. False means
   * that the fence could not be made, for example because the user may not change the schema.
   */
  fence?(): Promise<boolean>;
  /** Closes what the engine opened, and leaves a caller's own client open. */
  close(): Promise<void>;
}
