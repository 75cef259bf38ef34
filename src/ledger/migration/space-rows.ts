// Which spaces a read is about.
import { compareText } from "../../core/order.ts";
import type { Engine, Range, Row, Scan } from "../../engines/engine.ts";
import { keys, prefixRange, spaceOfRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { scanPages } from "../scan.ts";

export const isSpaceRow = (key: string): boolean => key.startsWith(keys.spaces(""));

/** Whether the range covers only heads of that space. */
export function isAbout({ from, to }: Range, space: SpaceId): boolean {
  const heads = prefixRange(keys.heads(space));
  return compareText(from, heads.from) >= 0 && compareText(to, heads.to) <= 0;
}

/** The rows of all spaces whose heads a scan would have found, given that it found these. */
export function spaceRowsAcross(
  engine: Pick<Engine, "scan">,
  scan: Scan,
  heads: readonly Row[],
): AsyncGenerator<Row[]> {
  const range = {
    from: keys.spaces(scan.from.slice(1)),
    to: scan.to[0] === scan.from[0] ? keys.spaces(scan.to.slice(1)) : prefixRange(keys.spaces("")).to,
  };
  const last = heads.length === scan.limit ? heads.at(-1) : undefined;
  if (last && scan.reverse) range.from = keys.space(spaceOfRow(last.key));
  else if (last) range.to = prefixRange(keys.space(spaceOfRow(last.key))).to;
  return scanPages(engine, range);
}
