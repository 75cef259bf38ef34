import { hash } from "node:crypto";

export function sha256(data: string | Uint8Array): string {
  return hash("sha256", data, "base64url");
}

/** 132 bits of a hash of the JSON form: enough to name something without spelling it out. */
export function fingerprint(value: unknown): string {
  return sha256(JSON.stringify(value)).slice(0, 22);
}
