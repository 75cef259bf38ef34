import { chosenOf } from "../../backends/choice.ts";
import { parseSpaceId } from "../../ledger/format/names.ts";
import { showUrl } from "../../store/store-url.ts";
import { limitsOn } from "../../workspace/about-files.ts";
import { type Files, viewOf } from "../../workspace/files.ts";
import type { Access } from "../../workspace/gate/rules.ts";
import type { Mount } from "../../workspace/gate/tree.ts";
import { type Failure, failureOf, withoutCredentials } from "../failure.ts";
import { namespaceText, table, whoOf } from "../format.ts";
import type { Invocation } from "../invocation.ts";
import type { Span } from "../terminal.ts";

interface RouteReport {
  route: string;
  /** The route as this caller sees it. */
  path?: string | undefined;
  kind?: string;
  /** Of a route in the store. */
  namespace?: string[];
  /** Of files elsewhere: the folder or the bucket. */
  place?: string | undefined;
  limits?: Access[];
  /** `skipped`: it needs an identity that no flag gave. */
  status: "ok" | "skipped" | "failed";
  message?: string;
}

const STATUS_SPANS: Record<RouteReport["status"], Span> = {
  ok: ["ok", "green"],
  skipped: ["skipped", "yellow"],
  failed: ["FAILED", "red"],
};

/** `admin` tries the route, so that one that the rules deny is checked too. */
async function checkRoute(files: Files, admin: Files, mount: Mount): Promise<[RouteReport, Failure?]> {
  const { route, root, volume } = mount;
  const known = { route: route.template, path: root };
  if (!root || !volume) return [{ ...known, status: "skipped", message: failureOf(mount.failure).message }];
  const { kind, namespace } = parseSpaceId(volume.space.id);
  const where =
    kind === "mirror" ? { place: chosenOf(route.backend, files.context).place?.replace(/^disk:/, "") } : { namespace };
  const report = { ...known, kind: volume.kind, ...where, limits: limitsOn(files, root) };
  try {
    await admin.ls(root, { limit: 1 });
    return [{ ...report, status: "ok" }];
  } catch (error) {
    const failure = failureOf(error);
    return [{ ...report, status: "failed", message: withoutCredentials(failure.message, []) }, failure];
  }
}

export async function doctor(call: Invocation): Promise<void> {
  const { workspace, files, context, configFile = null, storeUrl } = await call.open();
  const { ledger } = workspace.store;
  const start = performance.now();
  const { engine, formatVersion } = await ledger.probe();
  const store = {
    url: storeUrl === undefined ? null : showUrl(storeUrl),
    engine,
    durable: ledger.durable,
    formatVersion,
    roundTripMs: Number((performance.now() - start).toFixed(1)),
  };
  const { mounts } = viewOf(files).tree;
  const checked = await Promise.all(mounts.map((mount) => checkRoute(files, workspace.admin(context), mount)));
  const routes = checked.map(([report]) => report).sort((a, b) => (a.route < b.route ? -1 : 1));
  const failure = checked.find(([, failed]) => failed)?.[1];
  if (failure) call.exitCode = failure.exitCode;
  const { userId, tenantId, threadId, operator } = context;
  const seenAs = { userId, tenantId, threadId, operator };
  await call.show({ ok: !failure, config: configFile, store, context: seenAs, routes }, () => [
    ...table([
      ["Config", configFile ?? "none, so the defaults apply"],
      ["Store", store.url ?? "opened by the config"],
      ["Engine", `${store.engine}, answered in ${store.roundTripMs} ms${store.durable ? "" : "; it keeps nothing"}`],
      ["Format", `version ${store.formatVersion}`],
      ["Seen as", whoOf(seenAs)],
    ]),
    "",
    ...table(
      routes.map(({ route, path = route, status, kind = "", namespace, place = "", limits = [], message = "" }) => [
        path,
        STATUS_SPANS[status],
        kind,
        namespace ? namespaceText(namespace) : place,
        limits.join(", "),
        message,
      ]),
      ["ROUTE", "STATUS", "KIND", "LANDS IN", "RULES", "NOTE"],
    ),
  ]);
}
