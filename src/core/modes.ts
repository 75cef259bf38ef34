/** The modes of a new entry, and of every entry on a backend without modes. */
export const USUAL_MODES = { file: 0o644, directory: 0o755, program: 0o755 } as const;
/** For what only its owner may see. */
export const PRIVATE_MODES = { file: 0o600, directory: 0o700 } as const;

export const PERMISSION_BITS = 0o777;
/** Also setgid and sticky, which shared folders rely on. */
export const FOLDER_BITS = 0o3777;
export const READ_WRITE_BITS = 0o666;
export const OWNER_BITS = 0o700;
/** What a mode allows the group and others. */
export const SHARED_BITS = 0o077;
export const SHARED_READ_BITS = 0o055;

/** `mode` without any rights for the group, or for others, if `source` does not let them read. */
export function closedLike(mode: number, source: number): number {
  return mode & ~((source & 0o040 ? 0 : 0o070) | (source & 0o004 ? 0 : 0o007));
}
