import { randomUUID } from "node:crypto";
import { systemUser } from "../config/system-user.ts";
import type { Context } from "../core/context.ts";
import type { Party } from "../ledger/space.ts";
import { type Files, viewOf } from "../workspace/files.ts";
import { EXIT } from "./failure.ts";
import { jsonPieces } from "./format.ts";
import { type GlobalOptions, openSession, type Session } from "./session.ts";
import type { Line, Terminal } from "./terminal.ts";

/** Where paths outside the routes go when no thread is named, so that they are still there for the next command. */
const DEFAULT_THREAD = "cli";

export interface OperatorSession extends Session {
  /** The tree that the flags choose, in the operator's own run. */
  files: Files;
}

/** One run of one command. */
export class Invocation {
  readonly options: GlobalOptions;
  readonly terminal: Terminal;
  /** Who is journalled as acting. */
  readonly actor = { operator: systemUser(), runId: `cli-${randomUUID()}` };
  /** For a command that has printed its answer, and the answer is no. */
  exitCode: number = EXIT.ok;
  #session: Session | undefined;

  constructor(options: GlobalOptions, terminal: Terminal) {
    this.options = options;
    this.terminal = terminal;
  }

  /** Only a command that adds something may `create` the store. With `keepFormat`, an old store is not upgraded. */
  async open({ create = false, keepFormat = false } = {}): Promise<OperatorSession> {
    this.#session ??= await openSession(this.options, { create, keepFormat });
    const { workspace, context } = this.#session;
    const own = { ...context, threadId: context.threadId ?? DEFAULT_THREAD, ...this.actor };
    return { ...this.#session, context: own, files: this.options.admin ? workspace.admin(own) : workspace.as(own) };
  }

  /** The user and the tenant that flags name. The defaults never narrow a search, or choose whom to erase. */
  get party(): Party {
    const { user, tenant } = this.options;
    return { ...(user !== undefined && { userId: user }), ...(tenant !== undefined && { tenantId: tenant }) };
  }

  /** Journals a command that goes through no file. `command` outlives an erasure, unless `about` names the party. */
  async record(command: string, about: Context = {}): Promise<void> {
    const { workspace } = await this.open();
    const view = viewOf(workspace.admin({ ...about, ...this.actor }));
    await view.note([{ action: "execute", operation: "cairnfs", command }]);
  }

  /** The result as JSON, or as lines for people. */
  show(result: unknown, lines: () => Iterable<Line>): Promise<void> {
    return this.options.json ? this.terminal.printJson(jsonPieces(result)) : this.terminal.print(lines());
  }

  /** For people only, and on standard error. */
  async remark(text: string): Promise<void> {
    if (!this.options.json) await this.terminal.note([text]);
  }

  async confirm(preview: () => Promise<Line[]> | Line[]): Promise<void> {
    if (!this.options.yes) await this.terminal.confirm(await preview());
  }

  async close(): Promise<void> {
    await this.#session?.workspace.close();
  }
}
