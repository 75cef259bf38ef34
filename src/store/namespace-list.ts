import { checkCount, checkOptions } from "../core/arguments.ts";
import { parseSpaceId, spacePrefix } from "../ledger/format/names.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { countLive, namespacesBeneath } from "../ledger/rows/spaces.ts";
import { checkNamespace } from "./item.ts";
import type { NamespaceQuery } from "./queries.ts";

export async function listNamespaces(ledger: Ledger, request: NamespaceQuery): Promise<string[][]> {
  checkOptions(request, ["prefix", "suffix", "maxDepth", "offset", "limit"]);
  const suffix = checkNamespace(request.suffix ?? []);
  const maxDepth = checkCount("maxDepth", request.maxDepth, 1);
  const offset = checkCount("offset", request.offset) ?? 0;
  const end = offset + (checkCount("limit", request.limit) ?? Infinity);
  const found = new Map<string, string[]>();
  for await (const spaces of namespacesBeneath(ledger, checkNamespace(request.prefix ?? []))) {
    for (const stated of spaces) {
      const { namespace } = parseSpaceId(stated.space);
      if (!suffix.every((label, index) => namespace.at(index - suffix.length) === label)) continue;
      const shown = namespace.slice(0, maxDepth);
      const id = spacePrefix("store", shown);
      if (!found.has(id) && (await countLive(ledger, stated)) > 0) found.set(id, shown);
    }
    if (found.size >= end) break;
  }
  return [...found.values()].slice(offset, end);
}
