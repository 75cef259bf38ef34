import type { FileState, OpenFile, Volume } from "../../backends/backend.ts";
import { checkCount, checkIfVersion, checkOptions, checkString } from "../../core/arguments.ts";
import { Backoff } from "../../core/concurrency.ts";
import { CairnError, hasCode, invalidArgument } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import { type Path, parsePath } from "../../core/path.ts";
import { encode, UTF8 } from "../../core/text.ts";
import { versionConflict } from "../../ledger/commit/change.ts";
import type { Attributes, Shape } from "../../ledger/format/records.ts";
import { type Insertion, insertIn, type Replacement, replaceIn } from "../../text/replace.ts";
import { authorize, checkMayChange, type Plan, type PlannedStep } from "../gate/plan.ts";
import type { View } from "../gate/view.ts";
import { carryOut } from "./carry-out.ts";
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

type Draft = Pick<PlannedStep, "action" | "attributes" | "bytes" | "append" | "ifHash" | "ifVersion"> &
  Pick<Plan, "occurrences"> & {
    /** The version that it was made from. `null`: there was no file. */
    base?: FileState | null;
    shape?: Shape | undefined;
    /** Why it must not be made. The rules speak first, and another try would not help. */
    objection?: CairnError | undefined;
  };

/** Beyond this, preparing a content in vain costs more than a lookup does. */
const CHEAP_TRY_LENGTH = 32 * 1024;

/** Drafts a change to one file and carries it out, afresh whenever another writer gets in between. */
async function changeFile(
  view: View,
  rawPath: unknown,
  rawIfVersion: unknown,
  draft: (volume: Volume, path: Path, isRetry: boolean) => Draft | Promise<Draft>,
): Promise<Written & { occurrences?: number }> {
  const ifVersion = checkIfVersion(rawIfVersion);
  const target = await view.find(rawPath);
  const { path } = target;
  const named = parsePath(rawPath);
  const alias = named === path ? undefined : named;
  checkMayChange(view, { path, alias });
  const volume = view.volumeForFile(target);

  const written = await view.setup.fileTurns.run(volume.space.id + path, async () => {
    let backoff: Backoff | undefined;
    for (let isRetry = false; ; isRetry = true) {
      let isRecalled = false;
      let objection: CairnError | undefined;
      try {
        const {
          base,
          shape = base?.item.shape,
          occurrences,
          objection: objected,
          ...drafted
        } = await draft(volume, path, isRetry);
        isRecalled = !isRetry && drafted.ifHash !== undefined;
        objection = objected;
        const baseVersion = base === undefined ? ifVersion : (base?.item.version ?? null);
        if (ifVersion !== undefined && baseVersion !== ifVersion)
          throw versionConflict(path, ifVersion, baseVersion ?? null);
        if (drafted.bytes) checkLimit("fileBytes", drafted.bytes.length, path);
        const inherits = { shape, expiresAt: base?.item.expiresAt };
        const step: PlannedStep = { path, alias, volume, ifVersion: baseVersion, inherits, ...drafted };
        const plan = { operation: step.action, path, steps: [step], occurrences };
        if (objection) {
          await authorize(view, plan);
          throw objection;
        }
        const [version] = await carryOut(view, plan);
        return occurrences ? { path, version: version as number, occurrences } : { path, version: version as number };
      } catch (error) {
        // These come before the commit, which alone finds out whether a recalled file is current.
        if (isRecalled && hasCode(error, "invalid_argument", "too_large", "not_directory")) continue;
        if (!hasCode(error, "conflict") || error === objection) throw error;
        // Another writer may have just created the name, or its folder, in another case.
        if (volume.ignoresCase?.(path) && view.resolve(rawPath).path !== path) return undefined;
        if (ifVersion === null) throw new CairnError("exists", { path, cause: error });
        backoff ??= new Backoff();
        if (ifVersion !== undefined || !(await backoff.wait())) throw error;
      }
    }
  });
  return written ?? changeFile(view, rawPath, rawIfVersion, draft);
}

/** Checks a whole file's content, and gives the draft of writing it. */
function draftOfWrite(content: unknown): (volume: Volume, path: Path) => Draft {
  if (typeof content !== "string" && !(content instanceof Uint8Array))
    throw invalidArgument("The content must be a string or a Uint8Array.");
  checkLimit("fileBytes", content.length);
  // Copied now, because the caller may reuse the buffer before the write has its turn.
  const kept = typeof content === "string" ? content : Buffer.from(content);
  return (volume, path) => ({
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
  return changeFile(view, rawPath, options.ifVersion, (volume, path) => ({
    ...draft(volume, path),
    attributes: volume.attributesOf && modes,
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
  return changeFile(view, rawPath, undefined, async (volume, path, isRetry) => {
    // The first try takes the file for a new one, so that creating it costs no lookup, unless a try costs far more.
    const isLarge = (content as string | Uint8Array).length > CHEAP_TRY_LENGTH;
    const mayExist = isRetry || isLarge || (volume.kind === "disk" && (await volume.typeOf(path)) === "file");
    const state = mayExist ? await volume.stat(path) : undefined;
    if (!state) return { ...draft(volume, path), ifVersion: null };
    const objection = (await threadKnows(view, volume, state)) ? undefined : unseenError(path, state, volume);
    return { ...draft(volume, path), ifVersion: state.item.version, ifHash: state.item.hash, objection };
  });
}

export function append(view: View, rawPath: unknown, rawText: unknown, options: WriteOptions): Promise<Written> {
  checkOptions(options, ["ifVersion"]);
  const text = checkString("The text to append", rawText);
  checkLimit("fileBytes", text.length);
  return changeFile(view, rawPath, options.ifVersion, async (volume, path) => {
    const state = await volume.stat(path, true);
    if (state?.item.binary && volume.encoding === UTF8) {
      throw new CairnError("not_text", { path, hint: "Its bytes are not valid utf-8, so text cannot be added to it." });
    }
    const bytes = encode(text, state?.item.bom ?? volume.encoding, path);
    return { action: "append", append: true, bytes, base: state ?? null };
  });
}

async function editOf(file: OpenFile, replacement: Replacement, { encoding }: Volume, path: Path): Promise<Draft> {
  return { action: "edit", ...(await replaceIn(file.bytes, encoding, replacement, path)), base: file };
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
  const written = await changeFile(view, rawPath, options.ifVersion, async (volume, path, isRetry) => {
    const recalled = isRetry || options.ifVersion !== undefined ? undefined : volume.recall?.(path);
    try {
      // The commit finds out whether it is still current.
      if (recalled) return { ...(await editOf(recalled, replacement, volume, path)), ifHash: recalled.item.hash };
    } catch {
      // Only the file as it is now can refuse the edit.
    }
    const file = await openFile(volume, path);
    if (options.ifVersion !== undefined && options.ifVersion !== file.item.version)
      throw versionConflict(path, options.ifVersion, file.item.version);
    return editOf(file, replacement, volume, path);
  });
  return written as Written & { occurrences: number };
}

/** An edit that adds whole lines after a line number. */
export function insertLines(view: View, rawPath: unknown, insertion: Insertion): Promise<Written> {
  return changeFile(view, rawPath, undefined, async (volume, path) => {
    const file = await openFile(volume, path);
    return { action: "edit", ...(await insertIn(file.bytes, volume.encoding, insertion, path)), base: file };
  });
}

export function restore(view: View, rawPath: unknown, rawVersion: unknown, options: WriteOptions): Promise<Written> {
  checkOptions(options, ["ifVersion"]);
  const version = checkCount("version", rawVersion ?? Number.NaN, 1) as number;
  return changeFile(view, rawPath, options.ifVersion, async (volume, path) => {
    const { bytes, shape } = await pastVersion(view, volume, (await view.findPast(rawPath)).path, version);
    if (!bytes) throw deletedIn(path, version);
    return { action: "restore", bytes, shape };
  });
}
