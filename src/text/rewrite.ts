import { isUtf8 } from "node:buffer";
import { Pacer } from "../core/concurrency.ts";
import { CairnError } from "../core/errors.ts";
import { asBuffer, bomOf, decode, encode, encodeLike, sameBytes, UTF8 } from "../core/text.ts";

const UTF8_BOM_BYTES = 3;

/**
 * Changes a file's text as UTF-8, and keeps its encoding and its byte order mark. `rewrite` must leave the first `kept`
 * bytes alone. Each step takes a while on a large file, as does storing it, so it rests between them.
 */
export async function rewriteAsUtf8<Result extends { bytes: Uint8Array }>(
  file: Uint8Array,
  encoding: string,
  path: string,
  rewrite: (utf8: Buffer, kept: number) => Promise<Result>,
): Promise<Result> {
  const pacer = new Pacer();
  const bom = bomOf(file);
  let result: Result;
  if ((bom ?? encoding) === UTF8 && isUtf8(file)) {
    result = await rewrite(asBuffer(file), bom ? UTF8_BOM_BYTES : 0);
  } else {
    const text = decode(file, encoding, path);
    if (pacer.due) await pacer.rest();
    // Some legacy encodings have two spellings for a character; editing such a file would respell untouched text.
    if (!bom && !sameBytes(encode(text, encoding, path), file)) {
      const hint = `Its bytes would not survive being decoded and encoded as ${encoding}.`;
      throw new CairnError("not_text", { path, hint });
    }
    result = await rewrite(Buffer.from(text), 0);
    if (pacer.due) await pacer.rest();
    const rewritten = asBuffer(result.bytes).toString();
    if (pacer.due) await pacer.rest();
    result = { ...result, bytes: encodeLike(file, rewritten, encoding, path) };
  }
  if (pacer.due) await pacer.rest();
  return result;
}
