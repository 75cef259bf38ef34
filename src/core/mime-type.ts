import { lazyModule } from "./lazy.ts";

const mime = lazyModule<typeof import("mime")>("mime");

/** `.ts` is the extension of MPEG streams as well as of TypeScript. */
const NOT_FOR_TEXT = new Set(["video/mp2t", "application/octet-stream"]);

/** By extension, unless the content plainly says otherwise. */
export function mimeTypeOf(path: string, isText: boolean): string {
  const byExtension = mime().default.getType(path);
  if (isText) return byExtension && !NOT_FOR_TEXT.has(byExtension) ? byExtension : "text/plain";
  return byExtension && !byExtension.startsWith("text/") ? byExtension : "application/octet-stream";
}
