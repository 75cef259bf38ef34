import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { isPlainObject } from "../../core/arguments.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { JournalHead } from "../../ledger/upkeep/verify.ts";
import { parseJson } from "../../text/json.ts";
import { EXIT } from "../failure.ts";
import { counted, jsonPieces, namespaceText, table } from "../format.ts";
import { checkVacant, writeHostFile } from "../host-files.ts";
import type { Invocation } from "../invocation.ts";

/** A damaged head must pass neither for a damaged journal nor for a check that was made. */
function readHead(file: string): JournalHead {
  const head = parseJson(readFileSync(file), file);
  const chains = isPlainObject(head) ? head.chains : undefined;
  const isLink = (link: unknown): boolean =>
    isPlainObject(link) && Number.isInteger(link.seq) && typeof link.hash === "string";
  if (!isPlainObject(chains) || !Object.values(chains).every(isLink))
    throw invalidArgument(`${file} is not a head that "cairnfs verify --save-head" wrote.`);
  return head as unknown as JournalHead;
}

export async function verify(
  call: Invocation,
  _args: [],
  { head, saveHead, overwrite }: { head?: string; saveHead?: string; overwrite?: boolean },
): Promise<void> {
  const saved = head === undefined ? undefined : readHead(head);
  // A head that has just been checked is safe to replace: the new one vouches for all that it did.
  if (saveHead) checkVacant(saveHead, overwrite || (head !== undefined && resolve(head) === resolve(saveHead)));
  const { workspace } = await call.open({ keepFormat: true });
  // Taken first, so that it holds nothing that the check has not covered.
  const present = saveHead && (await workspace.head());
  const result = await call.terminal.progress("Verifying", () => workspace.verify({ head: saved }));
  if (!result.ok) call.exitCode = EXIT.damaged;
  else if (saveHead) await writeHostFile(saveHead, jsonPieces(present));
  await call.show(result, () => [
    ...table(
      result.problems.map(({ kind, space, key = "", version, message }) => [
        [kind, "red"],
        space ? `${space.kind} ${namespaceText(space.namespace)}` : "",
        version === undefined ? key : `${key} v${version}`,
        message,
      ]),
    ),
    result.ok
      ? `The journal and every version are intact${head ? `, and follow on from ${head}` : ""}.`
      : `Found ${counted(result.problems.length, "problem")}.`,
    ...(saveHead ? [result.ok ? `Saved the head to ${saveHead}.` : "The head was not saved."] : []),
  ]);
}
