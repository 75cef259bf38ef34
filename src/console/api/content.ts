import { z } from "zod";
import { CairnError, hasCode } from "../../core/errors.ts";
import { mimeTypeOf } from "../../core/mime-type.ts";
import { parsePath } from "../../core/path.ts";
import { characterBoundary, tryDecode, UTF8 } from "../../core/text.ts";
import { spaceId } from "../../ledger/format/names.ts";
import { readVersion } from "../../ledger/rows/history.ts";
import { unifiedDiff } from "../../text/diff.ts";
import { viewOf } from "../../workspace/files.ts";
import { readEvent } from "../../workspace/operations/read.ts";
import type { Content, FileAddress, Source } from "../protocol.ts";
import { type OperatorSession, positive, source, who } from "./operator-session.ts";

const MAX_TEXT_CHARS = 2_000_000;

export const fileAddress = z.object({
  as: who,
  path: z.string(),
  version: positive.optional(),
  source: source.optional(),
});

type JournalledFile = FileAddress & { source: Source };

export function unlessGone<T>(lookup: Promise<T>): Promise<T | undefined> {
  return lookup.catch((error: unknown) => {
    if (hasCode(error, "not_found")) return undefined;
    throw error;
  });
}

export function encodingAt(session: OperatorSession, { as, path }: FileAddress): string {
  try {
    return viewOf(session.browse(as)).tree.mountOf(parsePath(path))?.volume?.encoding ?? UTF8;
  } catch (error) {
    // The journal outlives routes, and the context fields that rules once did without.
    if (hasCode(error, "missing_identity")) return UTF8;
    throw error;
  }
}

/** `null` if that version is a deletion. */
async function journalledBytes(
  session: OperatorSession,
  file: JournalledFile,
  version: number,
): Promise<Uint8Array | null> {
  const { ledger } = session.workspace.store;
  const { kind, namespace, key } = file.source;
  const [path, space] = [parsePath(file.path), spaceId(kind, namespace)];
  const past = await readVersion(ledger, space, key, version);
  if (!past) throw new CairnError("not_found", { path, hint: `Version ${version} is no longer kept.` });
  const reader = viewOf(session.browse(file.as)).with({ admin: true });
  if (past.bytes) await reader.note([readEvent("read", path, space, key, version)]);
  return past.bytes;
}

export async function bytesAt(session: OperatorSession, file: FileAddress): Promise<Uint8Array> {
  const { as, path, version, source } = file;
  if (!source || version === undefined) return session.browse(as).readBytes(path, { version });
  const bytes = await journalledBytes(session, { ...file, source }, version);
  if (!bytes) throw new CairnError("not_found", { path, hint: `Version ${version} is its deletion.` });
  return bytes;
}

/** Version 0 is "no file". */
export async function journalledDiff(
  session: OperatorSession,
  file: JournalledFile,
  from: number,
  to: number,
): Promise<string> {
  const [before = null, after = null] = await Promise.all(
    [from, to].map((version) => (version === 0 ? null : journalledBytes(session, file, version))),
  );
  return unifiedDiff(file.path, before, after, encodingAt(session, file));
}

export function contentOf(name: string, bytes: Uint8Array, encoding: string): Content {
  const text = tryDecode(bytes, encoding);
  return {
    size: bytes.length,
    mimeType: mimeTypeOf(name, text !== undefined),
    text: text?.slice(0, characterBoundary(text, MAX_TEXT_CHARS)),
    clipped: (text?.length ?? 0) > MAX_TEXT_CHARS,
  };
}
