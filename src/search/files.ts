import { invalidArgument } from "../core/errors.ts";
import type { View } from "../workspace/view.ts";

export type SearchOptions = object;
export type SearchResult = object;

export async function searchFiles(_view: View, _query: unknown, _options: SearchOptions): Promise<SearchResult> {
  throw invalidArgument("Ranked search is not built yet.");
}
