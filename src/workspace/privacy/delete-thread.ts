import { threadSpaces } from "../../backends/store/state-backend.ts";
import { checkFlag, checkOptions } from "../../core/arguments.ts";
import { chunksOf } from "../../core/concurrency.ts";
import { type Context, identityOf } from "../../core/context.ts";
import { ROOT } from "../../core/path.ts";
import { forgetRequest, requestsToChange } from "../../ledger/rows/requests.ts";
import { forgetThreadReads } from "../../ledger/rows/thread-reads.ts";
import type { Space } from "../../ledger/space.ts";
import { ofDeletedFiles, pruneHistory } from "../../ledger/upkeep/retention.ts";
import { type Setup, View } from "../gate/view.ts";
import { holdingsOf, type LeftPlace, leftPlace } from "./holdings.ts";
import { patternOf } from "./leads.ts";
import { claimOf } from "./ownership.ts";
import { threadSubject } from "./subject.ts";

export interface DeleteThreadOptions {
  /** Give the receipt, and remove nothing. */
  dryRun?: boolean | undefined;
}

export interface ThreadReceipt {
  files: number;
  /** Places that a route gives to this thread id, and whose files are still there. */
  left?: LeftPlace[];
}

const FILES_PER_COMMIT = 500;

/** The namespaces that routes give to the thread alone. Files outside the store are there for people, and stay. */
async function routedSpaces(view: View): Promise<{ spaces: Space[]; left: LeftPlace[] }> {
  const { setup, tree, options } = view;
  const subject = threadSubject(options.context);
  // A route that needs a field which this context lacks may have led the thread's runs somewhere.
  const isByThread = tree.mounts.some(({ route, volume }) =>
    claimOf((volume?.space ?? patternOf(setup, route, route.backend, subject.ids))?.owner, subject),
  );
  if (!isByThread) return { spaces: [], left: [] };
  const { own, left } = await holdingsOf(setup, subject);
  const outside = own.filter(({ volume, head }) => volume && head);
  return {
    spaces: own.filter(({ place }) => place.kind === "store").map(({ id }) => ({ id })),
    left: [...left, ...outside.map((holding) => leftPlace(holding, "outside"))],
  };
}

export async function deleteThread(
  setup: Setup,
  context: Context,
  options: DeleteThreadOptions,
): Promise<ThreadReceipt> {
  checkOptions(options, ["dryRun"]);
  const dryRun = checkFlag("dryRun", options.dryRun);
  const { ledger } = setup;
  const scratch = Object.values(threadSpaces(context, identityOf(context, new Set()).threadId));
  const view = new View(setup, { context, admin: true });
  const { actor } = view;
  const routed = await routedSpaces(view);
  const spaces = [...scratch, ...routed.spaces];
  const left = routed.left.length > 0 && { left: routed.left };
  if (dryRun) {
    const heads = await Promise.all(spaces.map(({ id }) => ledger.state(id)));
    return { files: heads.reduce((sum, head) => sum + (head?.items ?? 0), 0), ...left };
  }
  for (const { id } of spaces)
    for await (const request of requestsToChange(ledger, id)) await forgetRequest(ledger, request);
  let files = 0;
  for (const space of spaces) {
    for (const batch of chunksOf(await setup.indexes.paths.entries(space.id, ROOT), FILES_PER_COMMIT)) {
      // The action is an expiry, so that files whose time is already up go too.
      await ledger.commit(
        actor,
        batch.map(({ key }) => ({ space, key, action: "expire", content: null })),
      );
      files += batch.length;
    }
    await pruneHistory(ledger, space, ofDeletedFiles);
  }
  await forgetThreadReads(ledger, context);
  return { files, ...left };
}
