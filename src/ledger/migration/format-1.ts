// The keys of the rows that format 1 kept outside any space, and that format 2 replaces.
import { FIRST_LANE, keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";

export const oldKeys = {
  runLink: (run: string, space: SpaceId, seq: number) => `r${run}+${keys.page(space, FIRST_LANE, seq).slice(1)}`,
  runs: "u",
  run: (at: number, actor: string) => keys.run("u", at, actor),
  requests: "q",
  request: (id: string) => `q${id}`,
  openRequest: (change: string) => `p${change}`,
};
