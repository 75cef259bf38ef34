import { zstdDecompressSync } from "node:zlib";
import type { Engine, Row } from "../../src/engines/engine.ts";

const ZSTD_MAGIC = 0xfd2fb528;

export function rowsUnder(engine: Engine, prefix: string): Promise<Row[]> {
  return engine.scan({ from: prefix, to: `${prefix}~`, limit: 1e6, withData: true });
}

/** All that someone could read in the engine's rows, with what is compressed or in base64 spelt out. */
export async function storedText(engine: Engine): Promise<string> {
  const texts = (await rowsUnder(engine, "")).map(({ value, data = new Uint8Array() }) => {
    const bytes = Buffer.from(data);
    const plain = bytes.length > 4 && bytes.readUInt32LE() === ZSTD_MAGIC ? zstdDecompressSync(bytes) : bytes;
    return value.replace(/"base64":"(.*?)"/g, (_, encoded) => Buffer.from(encoded, "base64").toString()) + plain;
  });
  return texts.join("\n");
}
