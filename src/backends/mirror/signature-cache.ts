import { isUtf8 } from "node:buffer";
import { LRUCache } from "lru-cache";
import { type Literals, signatureFilter, signatureOf } from "../../ledger/format/signature.ts";

const MAX_BYTES = 32 * 1024 * 1024;
const ENTRY_OVERHEAD_BYTES = 200;
/** A signature is a whole number of bytes, at two bits for each byte of the file. */
const MIN_FILE_BYTES = 4;

/** Grep signatures of remote files. Each is filed under a name for that exact content, so none is ever stale. */
export class SignatureCache {
  readonly #signatures = new LRUCache<string, Uint8Array>({
    maxSize: MAX_BYTES,
    sizeCalculation: (signature, name) => signature.length + name.length + ENTRY_OVERHEAD_BYTES,
  });

  learn(name: string, bytes: Uint8Array): void {
    if (this.#signatures.has(name) || bytes.length < MIN_FILE_BYTES || !isUtf8(bytes)) return;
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
