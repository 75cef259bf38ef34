import { chunksOf } from "../../core/concurrency.ts";
import type { Ledger } from "../ledger.ts";
import { type Space, SYSTEM_SPACE } from "../space.ts";

export const ROWS_PER_COMMIT = 500;

export interface DeleteOptions {
  /** Hold the space for each commit, because commits that are under way may rely on these rows. */
  holding?: boolean;
  pass?: symbol;
}

/** A few hundred to a commit, in the order given. Nothing is journalled. */
export async function deleteRows(
  ledger: Ledger,
  space: Space,
  rowKeys: readonly string[],
  { holding, pass }: DeleteOptions = {},
): Promise<void> {
  for (const batch of chunksOf(rowKeys, ROWS_PER_COMMIT)) {
    await ledger.transact({
      spaces: [space],
      pass,
      run(transaction) {
        // The space has been erased since its rows were listed, and must not come back. An erasure itself goes on.
        if (!pass && space.id !== SYSTEM_SPACE.id && !transaction.peekSpace(space)) return;
        if (holding) transaction.holdSpace(space);
        for (const key of batch) transaction.delete(space, key);
      },
    });
  }
}

export async function deleteRange(ledger: Ledger, space: Space, prefix: string): Promise<void> {
  for await (const rows of ledger.pages(prefix)) {
    const rowKeys = rows.map((row) => row.key);
    await deleteRows(ledger, space, rowKeys, { holding: true });
  }
}
