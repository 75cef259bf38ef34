// All that a page shows is in the address after the #, so every view has a link, and no server log sees it.
import type { Who } from "../protocol.ts";
import { Signal } from "./signal.ts";

export type Params = Record<string, string | undefined>;
type Changes = Record<string, string | number | undefined>;

export interface Place {
  page: string;
  params: Params;
}

function parse(hash: string): Place {
  const [, page = "", query = ""] = hash.match(/^#\/([^?]*)\??(.*)$/) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

export const place = new Signal(parse(location.hash));
addEventListener("hashchange", () => place.set(parse(location.hash)));

export function link(page: string, params: Changes = {}): string {
  const pairs = Object.entries(params).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  const query = new URLSearchParams(pairs).toString().replaceAll("%2F", "/");
  return `#/${page}${query && `?${query}`}`;
}

/** The present page, with some parameters changed. */
export const here = (changes: Changes): string => link(place.value.page, { ...place.value.params, ...changes });

export function go(href: string, { replace = false } = {}): void {
  history[replace ? "replaceState" : "pushState"](null, "", href);
  place.set(parse(href));
}

/** A link is typed by people too, so a part that is not JSON counts as absent. */
export function jsonParam(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? "");
  } catch {
    return undefined;
  }
}

export function identityParams({ tenantId, userId, threadId, runId: _run, operator: _operator, ...rest }: Who): Params {
  const fields = Object.keys(rest).length > 0 ? JSON.stringify(rest) : undefined;
  return { tenant: tenantId, user: userId, thread: threadId, fields };
}

export function identityIn({ tenant, user, thread, fields }: Params): Who {
  return { ...(jsonParam(fields) as object), tenantId: tenant, userId: user, threadId: thread };
}

export const fileLink = (as: Who, path: string, more: Changes = {}): string =>
  link("files", { ...identityParams(as), path, ...more });

export const runLink = ({ runId, operator }: Who): string => link("runs", { by: operator && "operators", run: runId });
