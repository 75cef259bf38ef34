import { detailsOf, diffLines, table, timeOf, whoOf } from "../format.ts";
import type { Invocation } from "../invocation.ts";

export async function log(call: Invocation, [path]: [string], { limit }: { limit?: number }): Promise<void> {
  const { files } = await call.open();
  const history = await files.history(path, { limit });
  await call.show(history, () =>
    table(
      history.map((entry) => [
        [`v${entry.version}`, "yellow"],
        timeOf(entry.at),
        entry.action,
        entry.deleted ? "-" : String(entry.size),
        entry.context.runId ?? "",
        whoOf(entry.context),
        detailsOf(entry),
      ]),
      ["VERSION", "TIME", "ACTION", "BYTES", "RUN", "WHO", "DETAILS"],
    ),
  );
}

export async function diff(call: Invocation, [path, from, to]: [string, number?, number?]): Promise<void> {
  const { files } = await call.open();
  const text = await files.diff(path, { from, to });
  await call.show({ diff: text }, () => diffLines(text));
}

export async function restore(call: Invocation, [path, version]: [string, number]): Promise<void> {
  const { files } = await call.open();
  const written = await files.restore(path, version);
  await call.show(written, () => [`Restored version ${version} of ${written.path} as version ${written.version}.`]);
}
