import { CairnError, type ErrorCode, systemCode } from "../core/errors.ts";
import { showUrl } from "../store/store-url.ts";

export const EXIT = {
  ok: 0,
  nothingFound: 1,
  usage: 2,
  notFound: 3,
  denied: 4,
  awaitsApproval: 5,
  conflict: 6,
  unavailable: 7,
  damaged: 8,
  overLimit: 9,
  notConfirmed: 10,
  unexpected: 70,
} as const;

const EXIT_BY_CODE: Record<ErrorCode, number> = {
  invalid_argument: EXIT.usage,
  invalid_path: EXIT.usage,
  missing_identity: EXIT.usage,
  is_directory: EXIT.usage,
  not_directory: EXIT.usage,
  not_text: EXIT.usage,
  no_match: EXIT.usage,
  ambiguous_match: EXIT.usage,
  not_found: EXIT.notFound,
  denied: EXIT.denied,
  approval_required: EXIT.awaitsApproval,
  conflict: EXIT.conflict,
  exists: EXIT.conflict,
  unavailable: EXIT.unavailable,
  corrupt: EXIT.damaged,
  too_large: EXIT.overLimit,
  quota_exceeded: EXIT.overLimit,
};

const HOST_FAILURES: Record<string, [code: ErrorCode, summary: string]> = {
  ENOENT: ["not_found", "does not exist"],
  EEXIST: ["exists", "already exists"],
  EISDIR: ["is_directory", "is a folder"],
  ENOTDIR: ["not_directory", "has a file where a folder should be"],
  EACCES: ["denied", "permission denied"],
  EPERM: ["denied", "permission denied"],
  EROFS: ["denied", "is on a read-only disk"],
  ENOSPC: ["unavailable", "the disk is full"],
};

const FLAGS: Record<string, string> = { tenantId: "--tenant", userId: "--user", threadId: "--thread" };

/** Why a command ended badly, in words for the operator. */
export class Failure extends Error {
  readonly code: string;
  readonly exitCode: number;
  readonly details: { path?: string | undefined; approvalId?: string | undefined };

  constructor(code: string, exitCode: number, message: string, details: Failure["details"] = {}) {
    super(message);
    this.code = code;
    this.exitCode = exitCode;
    this.details = details;
  }

  /** With one more sentence. */
  and(sentence: string): Failure {
    return new Failure(this.code, this.exitCode, `${this.message} ${sentence}`, this.details);
  }
}

/** The library's hints speak to a model or a programmer. Where the operator's next step is another, it is put in. */
function messageFor({ code, path, hint, approvalId, message, cause }: CairnError): string {
  const subject = path === undefined ? "" : `${path}: `;
  const field = code === "missing_identity" ? /must set (\w+)/.exec(hint ?? "")?.[1] : undefined;
  if (field)
    return `${subject}needs a ${field}. Add ${FLAGS[field] ? `${FLAGS[field]} ID` : `--field ${field}=VALUE`}.`;
  if (code === "approval_required")
    return `${subject}waits for approval, so nothing has changed yet. To apply it: cairnfs approvals approve ${approvalId}`;
  // No flag lifts what the operating system refuses.
  if (code === "denied" && systemCode(cause)) return `${subject}access denied. ${hint}`;
  if (code === "denied")
    return `${subject}access denied. ${hint ? `${hint.split(/(?<=\.) /)[0]} ` : ""}--admin lifts the rules.`;
  if (code === "not_found" && path && !path.startsWith("/")) return `${path} does not exist.${hint ? ` ${hint}` : ""}`;
  return code === "invalid_argument" && hint ? subject + hint : message;
}

export function failureOf(error: unknown): Failure {
  if (error instanceof Failure) return error;
  if (error instanceof CairnError) {
    const { code, path, approvalId } = error;
    return new Failure(code, EXIT_BY_CODE[code], messageFor(error), { path, approvalId });
  }
  const [code, summary] = HOST_FAILURES[systemCode(error) ?? ""] ?? [];
  const { path, dest = path } = (error ?? {}) as { path?: string; dest?: string };
  if (code) return new Failure(code, EXIT_BY_CODE[code], `${dest ? `${dest}: ` : ""}${summary}.`);
  return new Failure("unexpected", EXIT.unexpected, error instanceof Error ? error.message : String(error));
}

/** The command's own arguments go first, since a password in one may hold a space. */
export function withoutCredentials(message: string, args: readonly string[]): string {
  const urls = args.flatMap((arg) => /[a-z+]+:\/\/.*/is.exec(arg)?.[0] ?? []);
  return urls
    .reduce((text, url) => text.replaceAll(url, () => showUrl(url)), message)
    .replace(/\b[a-z+]{1,20}:\/\/\S*[@?][^\s'"]*/gi, showUrl);
}
