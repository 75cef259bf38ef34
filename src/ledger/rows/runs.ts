// Reads the records of runs.
import type { Context } from "../../core/context.ts";
import { keys, parseRunLink } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { parseRecord, type RunRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { Actor, runKey } from "../space.ts";

/** Every context that a run was made in, with the key of the row that lists it. */
export async function* runRecords(ledger: Ledger): AsyncGenerator<{ context: Context; rowKey: string }> {
  for await (const rows of ledger.pages(keys.runs))
    for (const { key, value } of rows) yield { context: parseRecord<RunRecord>(value).context, rowKey: key };
}

/** The spaces whose journals have a page that was made in this context. */
export async function spacesUsedBy(ledger: Ledger, context: Context): Promise<SpaceId[]> {
  const run = runKey(context.runId);
  const actors = [false, true].map((admin) => new Actor(context, admin).fingerprint);
  const links = await ledger.rows(keys.runLinks(run));
  return links.filter(({ value }) => actors.includes(value)).map(({ key }) => parseRunLink(run, key).space);
}
