const SUMMARIES = {
  not_found: "does not exist",
  exists: "already exists",
  is_directory: "is a directory",
  not_directory: "is a file, not a directory",
  invalid_path: "is not a valid path",
  invalid_argument: "invalid argument",
  not_text: "is not text",
  no_match: "does not contain the text to replace",
  ambiguous_match: "contains the text to replace more than once",
  conflict: "changed in the meantime",
  denied: "access denied",
  approval_required: "needs a person's approval",
  missing_identity: "the context lacks an identity",
  too_large: "too large",
  quota_exceeded: "quota exceeded",
  unavailable: "storage is unavailable",
  corrupt: "stored data is damaged",
} as const;

export type ErrorCode = keyof typeof SUMMARIES;

export interface ErrorDetails {
  /** The virtual path. Never a host path. */
  path?: string | undefined;
  /** The cause or the next step, in full sentences. It may reach a model, so it holds no host path or credential. */
  hint?: string | undefined;
  approvalId?: string | undefined;
  cause?: unknown;
}

/** The one error that cairnfs throws. Test `code`; the message is for people. */
export class CairnError extends Error {
  override readonly name = "CairnError";
  readonly code: ErrorCode;
  readonly path: string | undefined;
  readonly hint: string | undefined;
  /** Set with `approval_required`. */
  readonly approvalId: string | undefined;

  constructor(code: ErrorCode, { path, hint, approvalId, cause }: ErrorDetails = {}) {
    const summary = `${path === undefined ? "" : `${path}: `}${SUMMARIES[code]}.`;
    super(hint ? `${summary} ${hint}` : summary, cause === undefined ? undefined : { cause });
    this.code = code;
    this.path = path;
    this.hint = hint;
    this.approvalId = approvalId;
  }

  /** The same failure, told about another path. Layers that strip a route's prefix use it to put the prefix back. */
  at(path: string): CairnError {
    return new CairnError(this.code, { path, hint: this.hint, approvalId: this.approvalId, cause: this.cause });
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is CairnError {
  return error instanceof CairnError && codes.includes(error.code);
}

export function invalidArgument(hint: string): CairnError {
  return new CairnError("invalid_argument", { hint });
}

/** The `code` that Node and most drivers put on their errors. */
export function systemCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}
