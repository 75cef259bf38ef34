import { ALL_READABLE } from "../../backends/backend.ts";
import type { Route } from "../../backends/composite.ts";
import { checkFlag, checkOptions } from "../../core/arguments.ts";
import { type Context, placeholdersIn } from "../../core/context.ts";
import { asSegment, type Path, segmentsOf } from "../../core/path.ts";
import { isoTime } from "../../ledger/format/records.ts";
import type { RequestRecord } from "../../ledger/format/request-record.ts";
import { forgetRequest, type Revision, requestsOf, reviseRequest } from "../../ledger/rows/requests.ts";
import { PARTY_FIELDS, type Party } from "../../ledger/space.ts";
import { ERASED, type Erased, eraseParty, isNamed, pagesNaming } from "../../ledger/upkeep/erasure.ts";
import type { Setup } from "../gate/view.ts";
import { type Holding, holdingsOf, type LeftPlace, leftPlace, type RoutedPlace } from "./holdings.ts";
import { type PartyOptions, partySubject, type Subject } from "./subject.ts";

export interface EraseOptions extends PartyOptions {
  /** Give the receipt, and remove nothing. */
  dryRun?: boolean | undefined;
}

export interface ErasedPlace extends RoutedPlace {
  files: number;
}

export interface ErasureReceipt {
  erasedAt: string;
  /** Nothing was removed. */
  dryRun?: true;
  files: number;
  /** What went, with its history. */
  places: ErasedPlace[];
  requests: number;
  /** Journal pages in shared chains that no longer name the party. */
  redactedPages: number;
  /** cairnfs cannot reach a checkpointer. The host must delete these threads' checkpoints. */
  threads: string[];
  /** Places that may be the party's, and whose files are still there. */
  left?: LeftPlace[];
  /** Routes to mounted backends, which cairnfs cannot tell from shared ones. The host must delete the party's files there. */
  routesLeft?: string[];
}

/** Whether the path is beneath the root that a route such as `/users/{userId}/` gives to the subject. */
function isBeneathOwnRoot({ template, shape }: Route, path: string, asker: Context = {}, subject: Subject): boolean {
  const fields = placeholdersIn(template);
  const names = segmentsOf(path as Path);
  if (!fields.includes(subject.field) || !shape.every((name, index) => (name ?? names[index]) === names[index]))
    return false;
  const inPath = names.filter((_, index) => index < shape.length && shape[index] === undefined);
  // A path without a tenant is about a user of the asker's own.
  return PARTY_FIELDS.every((field) => {
    const id = subject.ids[field];
    return (
      id === undefined ||
      (fields.includes(field) ? inPath[fields.indexOf(field)] === asSegment(id) : asker[field] === id)
    );
  });
}

/** Takes the user's name, as operator or decider, from someone else's request. Nothing if it never named them. */
function withoutUser(request: RequestRecord, erased: Erased): Revision | undefined {
  const { context, decision } = request;
  const [operated, decided] = [context.operator, decision?.by].map((name) => isNamed(erased, name, context));
  if (!operated && !decided) return undefined;
  const next = {
    ...request,
    context: operated ? { ...context, operator: ERASED } : context,
    decision: decision && decided ? { ...decision, by: ERASED } : decision,
  };
  return { next };
}

async function erasedPlace({ place, head, volume }: Holding): Promise<ErasedPlace[]> {
  // A mirror knows only the files that were read or written through cairnfs.
  const entries = volume?.sharedRoot ? undefined : await volume?.walk(place.route as Path, ALL_READABLE);
  const files = entries?.filter(({ type }) => type === "file").length ?? head?.items ?? 0;
  return head || files > 0 ? [{ ...place, files }] : [];
}

export async function erase(setup: Setup, who: Party, options: EraseOptions): Promise<ErasureReceipt> {
  checkOptions(options, ["dryRun", "also"]);
  const dryRun = checkFlag("dryRun", options.dryRun);
  const { ledger, routes } = setup;
  const subject = partySubject(who, options);
  const { own, left, threads } = await holdingsOf(setup, subject, { exhaustive: true });
  const erased: Erased = {
    owns: subject.owns,
    ownsPath: (path, asker) => routes.some((route) => isBeneathOwnRoot(route, path, asker, subject)),
    spaces: new Set(own.map(({ id }) => id)),
  };
  const requests = await Array.fromAsync(requestsOf(ledger, {}));
  // A request to change one of their files holds that file's text in its diff.
  const isOwn = ({ context, steps }: RequestRecord): boolean =>
    subject.owns(context) || steps.some(({ space }) => erased.spaces.has(space));
  const pages = await pagesNaming(ledger, erased);
  const places: ErasedPlace[] = [];
  for (const holding of own) places.push(...(await erasedPlace(holding)));
  const routesLeft = [...new Set(own.flatMap(({ volume }) => volume?.sharedRoot ?? []))].sort();
  // Their history goes, but the files themselves are mounted, or no route of this workspace leads to them.
  const beyondReach = own.filter(({ place, volume }) => place.kind === "mirror" && (!volume || volume.sharedRoot));
  left.push(...beyondReach.map((holding) => leftPlace(holding, "outside")));

  if (!dryRun) {
    for (const request of requests) {
      if (isOwn(request)) await forgetRequest(ledger, request);
      else if (withoutUser(request, erased))
        await reviseRequest(ledger, request, (current) => withoutUser(current, erased));
    }
    for (const { volume } of own) if (volume && !volume.sharedRoot) await volume.destroy();
    await eraseParty(ledger, erased, pages);
  }
  return {
    erasedAt: isoTime(ledger.now()),
    ...(dryRun && { dryRun }),
    files: places.reduce((sum, { files }) => sum + files, 0),
    places,
    requests: requests.filter(isOwn).length,
    redactedPages: [...pages.values()].reduce((sum, seqs) => sum + seqs.length, 0),
    threads,
    ...(left.length > 0 && { left }),
    ...(routesLeft.length > 0 && { routesLeft }),
  };
}
