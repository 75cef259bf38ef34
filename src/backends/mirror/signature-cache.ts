import { isUtf8 } from "node:buffer";
import type { Cache, CacheSection } from "../../core/cache.ts";
import { type Literals, signatureFilter, signatureOf } from "../../ledger/format/signature.ts";

const ENTRY_OVERHEAD_BYTES = 200;
/** A signature is a whole number of bytes, at two bits for each byte of the file. */
const MIN_FILE_BYTES = 4;

/** Grep signatures of remote files. Each is filed under a name for that exact content, so none is ever stale. */
export class SignatureCache {
  readonly #signatures: CacheSection<Uint8Array>;

  /** `backendId` keeps apart the names of different backends, which may be equal for different content. */
  constructor(cache: Cache, backendId: string) {
    const bytesOf = (signature: Uint8Array): number => signature.length + ENTRY_OVERHEAD_BYTES;
    this.#signatures = cache.section("paths", `signature ${backendId}`, bytesOf);
  }

  learn(name: string, bytes: Uint8Array): void {
    if (this.#signatures.get(name) || bytes.length < MIN_FILE_BYTES || !isUtf8(bytes)) return;
    this.#signatures.set(name, signatureOf(bytes));
  }

  /** False only for content that was seen, and cannot hold the literals. */
  filter(literals: Literals): (name: string) => boolean {
    const mayMatch = signatureFilter(literals);
    return (name) => {
      const signature = this.#signatures.get(name);
      return !signature || mayMatch(signature);
    };
  }
}
