import type { FileState, OpenFile, Step, Volume } from "../../backends/backend.ts";
import { checkCount, checkIfVersion, checkOptions, checkString } from "../../core/arguments.ts";
import { CairnError, type ErrorCode, hasCode, invalidArgument } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import type { Path } from "../../core/path.ts";
import { encode, UTF8 } from "../../core/text.ts";
import { versionConflict } from "../../ledger/commit/change.ts";
import type { Attributes, Shape } from "../../ledger/format/records.ts";
import { type Insertion, insertIn, replaceIn } from "../../text/replace.ts";
import { authorize, checkMayChange, type Plan, type PlannedStep } from "../gate/plan.ts";
import { retryOnFile } from "../gate/races.ts";
import type { View } from "../gate/view.ts";
import { carryOut } from "./carry-out.ts";
import { aliasOf } from "./members.ts";
import { deletedIn, openFile, pastVersion } from "./read.ts";
import { threadKnows } from "./thread-knowledge.ts";

export interface Written {
  path: string;
  version: number;
}

export interface WriteOptions {
  /** Fail with `conflict` unless the file is at this version. `null`: fail with `exists` if there is a file. */
  ifVersion?: number | null | undefined;
}

export interface EditOptions extends WriteOptions {
  replaceAll?: boolean | undefined;
}

/** One try at changing one file. */
interface Attempt {
  volume: Volume;
  path: Path;
  isRetry: boolean;
  /** The file to make the change from. It fails if there is none. */
  open(): Promise<OpenFile>;
}

/** A step in the making. */
type Draft = Pick<PlannedStep, "action" | "attributes" | "bytes" | "append"> &
  Pick<Plan, "occurrences"> & {
    /** The version that it was made from. `null`: there was no file. */
    base?: FileState | null;
    /** It is a whole new content, and keeps neither the shape nor the expiry of `base`. */
    startsAfresh?: boolean;
    shape?: Shape | undefined;
    /** Why it must not be made. The rules speak first, and another try would not help. */
    objection?: CairnError | undefined;
  };

type Drafter = (attempt: Attempt) => Draft | Promise<Draft>;
type Changed = Written & { occurrences?: number };

const REFUSALS_OF_CONTENT: ErrorCode[] = [
  "no_match",
  "ambiguous_match",
  "not_text",
  "not_directory",
  "invalid_argument",
  "too_large",
];
/** Beyond this, preparing a content in vain costs more than a lookup does. */
const CHEAP_TRY_LENGTH = 32 * 1024;

function planOf(draft: Draft, place: Pick<PlannedStep, "path" | "alias" | "volume">, asked: Step["ifVersion"]): Plan {
  const { base, startsAfresh, action, attributes, bytes, append, occurrences } = draft;
  const { path } = place;
  const ifVersion = base === undefined ? asked : (base?.item.version ?? null);
  if (asked !== undefined && ifVersion !== asked) throw versionConflict(path, asked, ifVersion ?? null);
  if (bytes) checkLimit("fileBytes", bytes.length, path);
  const kept = startsAfresh ? undefined : base?.item;
  const inherits = { shape: draft.shape ?? kept?.shape, expiresAt: kept?.expiresAt };
  // An append that waits for approval may land after other appends, so it names no hash.
  const ifHash = append ? undefined : base?.item.hash;
  const step = { ...place, action, attributes, bytes, append, ifVersion, ifHash, inherits };
  return { operation: action, path, steps: [step], occurrences };
}

/** Drafts a change to one file and carries it out, afresh whenever another writer gets in between. */
async function changeFile(view: View, rawPath: unknown, rawIfVersion: unknown, drafter: Drafter): Promise<Changed> {
  const ifVersion = checkIfVersion(rawIfVersion);
  const target = await view.find(rawPath);
  const { path } = target;
  const alias = aliasOf(path, target, rawPath);
  checkMayChange(view, { path, alias });
  const volume = view.volumeForFile(target);
  let draft: Draft | undefined;
  let mayBeStale = false;

  const attempt = async (failures: number): Promise<Changed | undefined> => {
    const isRetry = failures > 0;
    const open = async (): Promise<OpenFile> => {
      const file = await openFile(volume, path, !isRetry && ifVersion === undefined);
      mayBeStale = file.mayBeStale === true;
      if (ifVersion === undefined || ifVersion === file.item.version) return file;
      throw versionConflict(path, ifVersion, file.item.version);
    };
    try {
      mayBeStale = false;
      draft = await drafter({ volume, path, isRetry, open });
      const plan = planOf(draft, { path, alias, volume }, ifVersion);
      if (draft.objection) {
        await authorize(view, plan);
        throw draft.objection;
      }
      const [version] = (await carryOut(view, plan)) as [number];
      return plan.occurrences ? { path, version, occurrences: plan.occurrences } : { path, version };
    } catch (error) {
      if (!isLostRace(error)) throw error;
      // Another writer may have just created the name, or its folder, in another case.
      if (volume.ignoresCase(path) && view.resolve(rawPath).path !== path) return undefined;
      throw ifVersion === null ? new CairnError("exists", { path, cause: error }) : error;
    }
  };
  const isLostRace = (error: unknown): boolean => hasCode(error, "conflict") && error !== draft?.objection;
  // Only the file as it is now can refuse a change, so a refusal of one that may be stale is not final.
  const when = (error: unknown): boolean =>
    (ifVersion === undefined && isLostRace(error)) || (mayBeStale && hasCode(error, ...REFUSALS_OF_CONTENT));

  const written = await view.setup.fileTurns.run(volume.space.id + path, () =>
    retryOnFile(view, { volume, path }, attempt, when),
  );
  return written ?? changeFile(view, rawPath, rawIfVersion, drafter);
}

/** Checks a whole file's content, and gives the draft of writing it. */
function draftOfWrite(content: unknown): (attempt: Attempt) => Draft {
  if (typeof content !== "string" && !(content instanceof Uint8Array))
    throw invalidArgument("The content must be a string or a Uint8Array.");
  checkLimit("fileBytes", content.length);
  // Copied now, because the caller may reuse the buffer before the write has its turn.
  const kept = typeof content === "string" ? content : Buffer.from(content);
  return ({ volume, path }) => ({
    action: "write",
    bytes: typeof kept === "string" ? encode(kept, volume.encoding, path) : kept,
  });
}

export function write(view: View, rawPath: unknown, content: unknown, options: WriteOptions): Promise<Written> {
  checkOptions(options, ["ifVersion"]);
  return changeFile(view, rawPath, options.ifVersion, draftOfWrite(content));
}

/** On a disk the file has its mode from the start, and so have the folders that are made for it. */
export function writeWithModes(
  view: View,
  rawPath: string,
  bytes: Uint8Array,
  modes: Attributes,
  options: WriteOptions,
): Promise<Written> {
  const draft = draftOfWrite(bytes);
  return changeFile(view, rawPath, options.ifVersion, (attempt) => ({
    ...draft(attempt),
    attributes: attempt.volume.traits.hasAttributes ? modes : undefined,
  }));
}

function unseenError(path: Path, { item }: FileState, { encoding }: Volume): CairnError {
  const hint =
    item.binary && encoding === UTF8
      ? "It exists, is not text, and you have not seen it as it is now. Read it first, or delete it if you mean to replace it."
      : "It exists, and you have not seen it as it is now. Read it first, then write it again, keeping what should stay.";
  return new CairnError("conflict", { path, hint });
}

/** A model's write. It creates a file, or replaces the very version that the caller's thread has seen or written. */
export function writeIfSeen(view: View, rawPath: unknown, content: unknown): Promise<Written> {
  const draft = draftOfWrite(content);
  return changeFile(view, rawPath, undefined, async (attempt) => {
    const { volume, path, isRetry } = attempt;
    // The first try takes the file for a new one, so that creating it costs no lookup, unless a try costs far more.
    const isLarge = (content as string | Uint8Array).length > CHEAP_TRY_LENGTH;
    const mayExist = isRetry || isLarge || (volume.traits.onLocalDisk && (await volume.typeOf(path)) === "file");
    const state = mayExist ? await volume.stat(path) : undefined;
    if (!state) return { ...draft(attempt), base: null };
    const objection = (await threadKnows(view, volume, state)) ? undefined : unseenError(path, state, volume);
    return { ...draft(attempt), base: state, startsAfresh: true, objection };
  });
}

export function append(view: View, rawPath: unknown, rawText: unknown, options: WriteOptions): Promise<Written> {
  checkOptions(options, ["ifVersion"]);
  const text = checkString("The text to append", rawText);
  checkLimit("fileBytes", text.length);
  return changeFile(view, rawPath, options.ifVersion, async ({ volume, path }) => {
    const state = await volume.stat(path, true);
    if (state?.item.binary && volume.encoding === UTF8) {
      throw new CairnError("not_text", { path, hint: "Its bytes are not valid utf-8, so text cannot be added to it." });
    }
    const bytes = encode(text, state?.item.bom ?? volume.encoding, path);
    return { action: "append", append: true, bytes, base: state ?? null };
  });
}

export async function edit(
  view: View,
  rawPath: unknown,
  oldText: unknown,
  newText: unknown,
  options: EditOptions,
): Promise<Written & { occurrences: number }> {
  checkOptions(options, ["replaceAll", "ifVersion"]);
  const replacement = {
    oldText: checkString("The old text", oldText),
    newText: checkString("The new text", newText),
    replaceAll: options.replaceAll === true,
  };
  const written = await changeFile(view, rawPath, options.ifVersion, async ({ volume, path, open }) => {
    const file = await open();
    return { action: "edit", ...(await replaceIn(file.bytes, volume.encoding, replacement, path)), base: file };
  });
  return written as Written & { occurrences: number };
}

/** An edit that adds whole lines after a line number. */
export function insertLines(view: View, rawPath: unknown, insertion: Insertion): Promise<Written> {
  return changeFile(view, rawPath, undefined, async ({ volume, path, open }) => {
    const file = await open();
    return { action: "edit", ...(await insertIn(file.bytes, volume.encoding, insertion, path)), base: file };
  });
}

export function restore(view: View, rawPath: unknown, rawVersion: unknown, options: WriteOptions): Promise<Written> {
  checkOptions(options, ["ifVersion"]);
  const version = checkCount("version", rawVersion ?? Number.NaN, 1) as number;
  return changeFile(view, rawPath, options.ifVersion, async ({ volume, path }) => {
    const { bytes, shape } = await pastVersion(view, volume, (await view.findPast(rawPath)).path, version);
    if (!bytes) throw deletedIn(path, version);
    return { action: "restore", bytes, shape };
  });
}
