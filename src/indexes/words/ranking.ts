import { Pacer } from "../../core/concurrency.ts";
import { TopK } from "../top-k.ts";
import { hashOf } from "./term-hash.ts";
import type { Term } from "./terms.ts";
import type { VisibleDocs } from "./visible-docs.ts";

/** How near a document's best passage is to the query, and on which line that passage starts. */
export interface Nearness {
  cosine: number;
  line: number;
}

/** How words and meaning make one ranking. */
export interface Blend {
  /** The share of a score that comes from meaning, from 0 to 1. The rest comes from the words. */
  meaningShare: number;
  /** Whether a document is ranked at all. One with nothing to embed is not near. */
  admits(near: Nearness | undefined, hasWords: boolean): boolean;
}

const EVEN_BLEND: Blend = { meaningShare: 0.5, admits: (near, hasWords) => hasWords || near !== undefined };

export interface Ranked<Doc> {
  doc: Doc;
  score: number;
  /** Absent without embeddings. */
  near: Nearness | undefined;
}

export interface Ranking<Doc> {
  /** Best first. */
  first: Ranked<Doc>[];
  total: number;
  /** One for each term. A rarer term weighs more. */
  weights: number[];
}

// The usual constants of BM25.
const K1 = 1.2;
const B = 0.75;
/** What holding a term is worth in a text of any length (BM25+). Without it, long files would hardly ever be found. */
const FLOOR = 0.5;

/** Scores of all the documents, which are numbered from 0 across all the lists. */
interface WordScores {
  scores: Float64Array;
  /** The documents with a score. */
  found: number[];
  weights: number[];
}

/** BM25. Every statistic comes from the visible documents, so nothing hidden can move a score. */
async function scoreWords(
  lists: readonly VisibleDocs<unknown>[],
  terms: readonly Term[],
  starts: readonly number[],
): Promise<WordScores> {
  const size = starts.at(-1) as number;
  const texts = lists.reduce((sum, { docs, unread }) => sum + docs.length - unread.length, 0);
  const meanLength = lists.reduce((sum, visible) => sum + visible.totalLength, 0) / texts;
  const [scores, counts] = [new Float64Array(size), new Float32Array(size)];
  const found: number[] = [];
  const addTerm = (term: Term): number => {
    const forms = term.map(({ text, weight }) => ({ hash: hashOf(text), weight }));
    const holders: number[] = [];
    const lengths: number[] = [];
    for (const [listNumber, visible] of lists.entries()) {
      const start = starts[listNumber] as number;
      for (const { index, places } of visible.parts) {
        for (const { hash, weight } of forms) {
          index.forEach(hash, (number, count) => {
            const place = places[number];
            if (!place) return;
            const doc = start + place - 1;
            if (counts[doc] === 0) {
              holders.push(doc);
              lengths.push(visible.lengths[place - 1] as number);
            }
            (counts[doc] as number) += count * weight;
          });
        }
      }
    }
    const rarity = Math.log(1 + (texts - holders.length + 0.5) / (holders.length + 0.5));
    for (let index = 0; index < holders.length; index++) {
      const doc = holders[index] as number;
      const count = counts[doc] as number;
      counts[doc] = 0;
      if (scores[doc] === 0) found.push(doc);
      const norm = K1 * (1 - B + (B * (lengths[index] as number)) / meanLength);
      (scores[doc] as number) += rarity * (FLOOR + (count * (K1 + 1)) / (count + norm));
    }
    return rarity;
  };
  const weights: number[] = [];
  const pacer = new Pacer();
  for (const term of terms) {
    weights.push(addTerm(term));
    if (pacer.due) await pacer.rest();
  }
  return { scores, found, weights };
}

/**
 * The best `count` documents. With `nearness`, a score blends the cosine with the word score as a share of
 * what a text with every term would get. Merging by rank instead would let a match on "the" count as much as any other.
 */
export async function rank<Doc>(
  lists: readonly VisibleDocs<Doc>[],
  terms: readonly Term[],
  count: number,
  breakTie: (a: Doc, b: Doc) => number,
  nearness?: ReadonlyMap<Doc, Nearness>,
  { meaningShare, admits }: Blend = EVEN_BLEND,
): Promise<Ranking<Doc>> {
  const starts = [0];
  for (const { docs } of lists) starts.push((starts.at(-1) as number) + docs.length);
  const { scores, found, weights } = await scoreWords(lists, terms, starts);
  const docs = lists.length === 1 ? (lists[0] as VisibleDocs<Doc>).docs : lists.flatMap((visible) => visible.docs);
  let listed = found;
  if (nearness) {
    const fullScore = weights.reduce((sum, weight) => sum + weight * (1 + FLOOR), 0) || 1;
    listed = [...docs.keys()].filter((doc) => admits(nearness.get(docs[doc] as Doc), scores[doc] !== 0));
    for (const doc of listed) {
      const cosine = nearness.get(docs[doc] as Doc)?.cosine ?? 0;
      scores[doc] = cosine * meaningShare + Math.min((scores[doc] as number) / fullScore, 1) * (1 - meaningShare);
    }
  }
  const best = new TopK<number>(
    count,
    (a, b) => (scores[b] as number) - (scores[a] as number) || breakTie(docs[a] as Doc, docs[b] as Doc),
  );
  for (const doc of listed) best.offer(doc);
  const first = best.sorted().map((number) => {
    const doc = docs[number] as Doc;
    return { doc, score: scores[number] as number, near: nearness?.get(doc) };
  });
  return { first, total: listed.length, weights };
}
