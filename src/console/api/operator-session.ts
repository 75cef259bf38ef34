import { randomBytes } from "node:crypto";
import { z } from "zod";
import { type Context, ID_FIELDS } from "../../core/context.ts";
import type { Files } from "../../workspace/files.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { CallName, Input, Output, Who } from "../protocol.ts";

export type Handlers<Names extends CallName> = {
  [Name in Names]: {
    input: z.ZodType<Input<Name>>;
    run(session: OperatorSession, input: Input<Name>): Output<Name> | Promise<Output<Name>>;
  };
};

const id = z.string().optional();
export const who = z.looseObject({ tenantId: id, userId: id, threadId: id });
export const positive = z.int().min(1);
export const source = z.object({
  kind: z.enum(["store", "thread", "mirror"]),
  namespace: z.array(z.string()),
  key: z.string(),
});

const newRunId = (purpose: string): string => `console-${purpose}-${randomBytes(6).toString("hex")}`;

/** One operator's use of the console. Whatever they do through it is journalled in their name. */
export class OperatorSession {
  readonly workspace: Workspace;
  readonly operator: string;
  /** The identity to start with. */
  readonly startingIds: Who;
  /** The host's own context fields. They may be secrets, so the browser never gets them. */
  readonly #hostFields: Context;
  /** All looking around is one run, however long the console is open. */
  readonly #browsingRunId = newRunId("browse");

  constructor(workspace: Workspace, operator: string, context: Context) {
    const { tenantId, userId, threadId } = context;
    this.workspace = workspace;
    this.operator = operator;
    this.startingIds = { tenantId, userId, threadId };
    this.#hostFields = { ...context, ...Object.fromEntries(ID_FIELDS.map((field) => [field, undefined])) };
  }

  /** The tree as that agent sees it. */
  browse(as: Who): Files {
    return this.workspace.as(this.#contextFor(as, this.#browsingRunId));
  }

  /** Each change is a run of its own, so that it can be reverted alone. */
  change(as: Who, purpose: string, { pastRules }: { pastRules: boolean }): Files {
    const context = this.#contextFor(as, newRunId(purpose));
    return pastRules ? this.workspace.admin(context) : this.workspace.as(context);
  }

  #contextFor(as: Who, runId: string): Context {
    return { ...this.#hostFields, ...as, runId, operator: this.operator };
  }
}
