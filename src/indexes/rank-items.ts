import { chunksOf, Pacer } from "../core/concurrency.ts";
import { fingerprint } from "../core/hash.ts";
import type { SpaceId } from "../ledger/format/names.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { type StoredItem, withContent } from "../ledger/rows/items.ts";
import { valueOfContent } from "../ledger/values.ts";
import type { Column } from "./fields/field-block.ts";
import { type Fields, textsAt } from "./fields/field-paths.ts";
import { byAddress, cellOf, type Match, type Selection, select, storedOf } from "./fields/selection.ts";
import type { Indexes } from "./indexes.ts";
import { textOfValue } from "./item-text.ts";
import { type Blend, type Ranked, rank } from "./words/ranking.ts";
import { SnippetFinder } from "./words/snippet.ts";
import { termsOf } from "./words/terms.ts";
import type { Reading, VisibleDocs } from "./words/visible-docs.ts";

export interface ItemRanking {
  first: Ranked<Match>[];
  total: number;
  snippets: SnippetFinder;
}

const SPACES_AT_ONCE = 16;
const ITEMS_AT_ONCE = 1000;
/** It does not use the version, since versions come again after an erasure or a restore.
 * A file value's other fields count as text. */
const CONTENT_KEY_COLUMN: Column = {
  name: "contentKey",
  cell: ({ key, item: { hash, shape } }) => `${hash} ${shape?.fields ? fingerprint(shape) : shape?.form} ${key}`,
};

/** `none` stands for the text of an item that is gone. */
async function* textsOf<Text>(
  ledger: Ledger,
  matches: readonly Match[],
  none: Text,
  textOf: (value: unknown, stored: StoredItem) => Text,
): AsyncGenerator<Reading<Text>[]> {
  for (const some of chunksOf(matches, ITEMS_AT_ONCE)) {
    for await (const batch of withContent(ledger, some.map(storedOf))) {
      yield batch.map((loaded) => ({
        text: loaded ? textOf(valueOfContent(loaded.key, loaded.item, loaded.bytes), loaded) : none,
        isNewer: loaded?.isNewer ?? true,
      }));
    }
  }
}

/** Ranks the items that pass the filter. Words count in the key and the whole value; `fields` are what is embedded. */
export async function rankItems(
  { ledger, fields: fieldIndex, words, vectors }: Indexes,
  query: string,
  selection: Omit<Selection, "query">,
  fields: Fields,
  count: number,
  blend: Blend | undefined,
): Promise<ItemRanking> {
  const terms = termsOf(query);
  const bySpace = new Map<SpaceId, Match[]>();
  await select(fieldIndex, ledger.now(), selection, [CONTENT_KEY_COLUMN], (match) => {
    bySpace.getOrInsert(match.block.space, []).push(match);
  });

  const built: VisibleDocs<Match>[] = [];
  const source = {
    contentKeyOf: (match: Match) => cellOf(match, 0) as string,
    texts: (matches: readonly Match[]) =>
      textsOf(ledger, matches, "", (value, { key }) => `${key}\n${textOfValue(value)}`),
  };
  const pacer = new Pacer();
  for (const spaces of chunksOf([...bySpace], SPACES_AT_ONCE)) {
    const builds = spaces.map(([space, docs]) => words.build(`items ${space}`, { ...source, docs }, terms));
    built.push(...(await Promise.all(builds)));
    if (pacer.due) await pacer.rest();
  }

  const fieldsOf = ({ item }: StoredItem): Fields => item.shape?.index ?? fields;
  const nearness = await vectors?.nearness(query, {
    docs: [...bySpace.values()].flat(),
    itemOf: storedOf,
    // A file's other fields are part of its value, though not of its bytes.
    variantOf: (_, stored) => JSON.stringify([fieldsOf(stored), stored.item.shape?.fields]),
    texts: (matches) => textsOf(ledger, matches, [], (value, stored) => textsAt(value, fieldsOf(stored))),
  });
  const { first, total, weights } = await rank(built, terms, count, byAddress, nearness, blend);
  return { first, total, snippets: new SnippetFinder(terms, weights) };
}
