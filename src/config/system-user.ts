import { userInfo } from "node:os";

/** Whoever runs this process. */
export function systemUser(): string {
  try {
    return userInfo().username;
  } catch {
    // In a container, a user id often has no name.
    return `uid-${process.getuid?.()}`;
  }
}
