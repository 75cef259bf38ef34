import { checkNote, isPlainObject } from "./arguments.ts";
import { CairnError, invalidArgument } from "./errors.ts";

/** Who is asking, in which thread and run. It comes from the host application, never from a model. */
export interface Context {
  tenantId?: string | undefined;
  userId?: string | undefined;
  threadId?: string | undefined;
  runId?: string | undefined;
  /** The person who acts in this user's or tenant's name, from the command or the console. */
  operator?: string | undefined;
  /** Fields of your own, for namespaces and rules. Only those that one of them reads are journalled. */
  [field: string]: unknown;
}

/** The context as a namespace sees it: reading an absent field throws `missing_identity`. */
export type Identity = Readonly<Record<IdField, string> & Record<string, string>>;

export const ID_FIELDS = ["tenantId", "userId", "threadId", "runId"] as const;

export type IdField = (typeof ID_FIELDS)[number];

export const isIdField = (field: string): field is IdField => ID_FIELDS.includes(field as IdField);

const PLACEHOLDER = /\{([A-Za-z_]\w*)\}/g;

function isAbsent(value: unknown): boolean {
  return value === undefined || value === null || value === "";
}

/** A frozen copy without the absent fields. */
export function parseContext(raw: unknown): Readonly<Context> {
  if (!isPlainObject(raw)) throw invalidArgument('The context must be an object, such as { userId: "alice" }.');
  const context: Context = Object.fromEntries(Object.entries(raw).filter(([, value]) => !isAbsent(value)));
  for (const field of ID_FIELDS) {
    if (field in context && typeof context[field] !== "string") {
      throw invalidArgument(`The context's ${field} must be a string.`);
    }
  }
  return Object.freeze(context);
}

export function withRunId(raw: Context): Context {
  const context = parseContext(raw);
  return context.runId === undefined ? Object.freeze({ ...context, runId: crypto.randomUUID() }) : context;
}

/** The four ids, the operator, and whatever else a route or a rule depends on. Other fields may be secrets. */
export function journalledContext(context: Context, used: Iterable<string> = []): Context {
  const fields = [...new Set([...ID_FIELDS, "operator", ...[...used].sort()])].filter((field) =>
    Object.hasOwn(context, field),
  );
  let json: string;
  try {
    json = JSON.stringify(Object.fromEntries(fields.map((field) => [field, context[field]])));
  } catch {
    throw invalidArgument("The context fields that namespaces and rules read are journalled, so they must be JSON.");
  }
  return JSON.parse(checkNote("The context", json));
}

/** The same object, whose fields are all read through `read`. */
export function intercepted<Fields extends Context>(fields: Fields, read: (field: string) => unknown): Fields {
  return new Proxy(fields, { get: (_, field) => (typeof field === "string" ? read(field) : undefined) });
}

/** The same fields. It adds the name of each one that is read to `used`. */
export function watched<Fields extends Context>(fields: Fields, used: Set<string>): Fields {
  return intercepted(fields, (field) => used.add(field) && fields[field]);
}

/** As `watched`, but an absent field reads as `standIn`. Without one, reading it is `missing_identity`. */
export function identityOf(context: Context, used = new Set<string>(), standIn?: string): Identity {
  return intercepted({ ...context } as Identity, (field) => {
    used.add(field);
    if (Object.hasOwn(context, field)) return context[field];
    if (standIn !== undefined) return standIn;
    throw new CairnError("missing_identity", { hint: `The application must set ${field} in the context.` });
  });
}

export function placeholdersIn(template: string): string[] {
  return Array.from(template.matchAll(PLACEHOLDER), ([, field]) => field as string);
}

/** Replaces each `{field}`. Ids are inserted once and never expanded again. */
export function fillTemplate(template: string, identity: Identity, spell: (id: string) => string = String): string {
  return template.replace(PLACEHOLDER, (_, field: string) => {
    const id: unknown = identity[field];
    if (typeof id !== "string") throw invalidArgument(`The context's ${field} must be a string.`);
    return spell(id);
  });
}
