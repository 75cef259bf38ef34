import type { Backend, Volume } from "../backends/backend.ts";
import { CairnError } from "../core/errors.ts";
import { Files, viewOf } from "../workspace/files.ts";
import { View } from "../workspace/gate/view.ts";

/** What it reads reaches no model, and the real call journals its own refusals. */
class UnjournalledView extends View {
  override note(): undefined {}
}

const CHANGING: readonly PropertyKey[] = ["stage", "commit", "respell"];

function refuse(): never {
  throw new CairnError("denied", { hint: "This is a rehearsal." });
}

function withoutChanges(volume: Volume): Volume {
  return new Proxy(volume, {
    get(target, member) {
      const value: unknown = Reflect.get(target, member);
      if (typeof value !== "function") return value;
      return CHANGING.includes(member) ? refuse : value.bind(target);
    },
  });
}

/** The same files, on which a change under `ask` files its request as usual and every other change fails. */
export function rehearsalOf(files: Files): Files {
  const { setup, options } = viewOf(files);
  const routes = setup.routes.map((route) => {
    // Nothing else is passed on, so that a backend that runs real commands has no shell here.
    const { description, place } = route.backend;
    const backend: Backend = { description, place, open: (scope) => withoutChanges(route.backend.open(scope)) };
    return { ...route, backend };
  });
  return new Files(new UnjournalledView({ ...setup, routes }, options));
}
