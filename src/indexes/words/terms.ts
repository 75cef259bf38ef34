// What counts as a word. Scripts that put no spaces between words are indexed by single characters and by pairs.
import { characterBoundary } from "../../core/text.ts";
import { fold } from "../item-text.ts";

const GAP = 1;
export const LETTER = 2;
export const UNSPACED = 3;

const UNSPACED_SCRIPTS =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}ー\p{Surrogate}]/u;
const MAX_QUERY_TERMS = 256;
const MAX_QUERY_CHARS = 16 * 1024;
const MIN_STEM_LETTERS = 3;
/** How much another form of a word counts beside the form that was asked for. */
const INFLECTED_WEIGHT = 0.5;

/** By UTF-16 unit, filled in as units are met. */
const kinds = new Uint8Array(0x10000);

function classify(unit: number): number {
  const character = String.fromCharCode(unit);
  const isLetter = /[\p{L}\p{N}\p{M}]/u.test(character) && !/\p{Variation_Selector}/u.test(character);
  kinds[unit] = UNSPACED_SCRIPTS.test(character) ? UNSPACED : isLetter ? LETTER : GAP;
  return kinds[unit] as number;
}

export const kindOf = (unit: number): number => kinds[unit] || classify(unit);

/** Folded, and without the accents that people leave out when they type. Line breaks stay where they are. */
export function searchable(text: string): string {
  if (Buffer.byteLength(text) === text.length) return text.toLowerCase();
  const bare = (letter: string): string => letter.normalize("NFD").charAt(0);
  return fold(text)
    .replace(/[\u00c0-\u024f\u0386-\u03ce\u1e00-\u1fff]/g, bare)
    .replace(/[\u0300-\u036f]/g, "");
}

const SLICE_CHARS = 64 * 1024;
const BETWEEN_WORDS = /[\n ,。]/;
const NOT_IN_A_WORD = /[^\p{L}\p{N}\p{M}\p{Surrogate}]/u;

/** Parts that are quick to work on one at a time, cut between words unless a word is longer than a part. */
export function* slicesOf(text: string): Generator<string> {
  for (let start = 0, end = 0; start < text.length; start = end) {
    const beyond = text.slice(start + SLICE_CHARS, start + 2 * SLICE_CHARS);
    const gap = (BETWEEN_WORDS.exec(beyond) ?? NOT_IN_A_WORD.exec(beyond))?.index ?? beyond.length;
    end = characterBoundary(text, start + SLICE_CHARS + gap);
    yield text.slice(start, end);
  }
}

/** One word of a query, in each spelling that counts as that word. */
export type Term = readonly { text: string; weight: number }[];

/** What an English word may be a form of. Wrong stems, such as "runn", are harmless: no text holds them. */
function stemsOf(word: string): string[] {
  if (/i(?:es|ed)$/.test(word)) return [`${word.slice(0, -3)}y`, word.slice(0, -1)];
  if (/(?:ss|x|z|ch|sh)es$/.test(word)) return [word.slice(0, -2), word.slice(0, -1)];
  if (/[^s]s$/.test(word)) return [word.slice(0, -1)];
  const stem = word.replace(/(?:(?<!e)ed|ing)$/, "");
  if (stem === word || !/[aeiouy]/.test(stem)) return [];
  if (/(.)\1$/.test(stem)) return [stem, stem.slice(0, -1)];
  // "noted" is from "note", since "not" would have doubled its last letter.
  return /^[^aeiou]*[aeiou][^aeiouwxy]$/.test(stem) ? [`${stem}e`] : [stem, `${stem}e`];
}

function formsOf(stem: string): string[] {
  if (/[^aeiou]y$/.test(stem)) return [stem, `${stem.slice(0, -1)}ies`, `${stem.slice(0, -1)}ied`, `${stem}ing`];
  const plural = /(?:s|x|z|ch|sh)$/.test(stem) ? `${stem}es` : `${stem}s`;
  const doubled = stem + stem.slice(-1);
  const isShort = /^[^aeiou]*[aeiou][^aeiouwxy]$/.test(stem);
  const bases = stem.endsWith("e") ? [stem.slice(0, -1)] : isShort ? [doubled] : [stem, doubled];
  return [stem, plural, ...bases.flatMap((base) => [`${base}ed`, `${base}ing`])];
}

function wordTerm(word: string): Term {
  const stems = /^[a-z]+$/.test(word) ? [word, ...stemsOf(word)] : [];
  const forms = new Set([word, ...stems.filter((stem) => stem.length >= MIN_STEM_LETTERS).flatMap(formsOf)]);
  return Array.from(forms, (text) => ({ text, weight: text === word ? 1 : INFLECTED_WEIGHT }));
}

let segmenter: Intl.Segmenter | undefined;

/** Each pair of neighbours, and the characters that are words by themselves, such as 猫 in 我的猫叫什么. */
function unspacedWords(run: string): string[] {
  if (run.length <= 2) return [run];
  segmenter ??= new Intl.Segmenter("zh", { granularity: "word" });
  const pairs = Array.from({ length: run.length - 1 }, (_, index) => run.slice(index, index + 2));
  const words = Array.from(segmenter.segment(run), ({ segment }) => segment);
  return [...pairs, ...words.filter((word) => /^\p{sc=Han}$/u.test(word))];
}

/** The distinct terms of a query. A very long one is cut to its first terms. */
export function termsOf(query: string): Term[] {
  const text = searchable(query.slice(0, MAX_QUERY_CHARS));
  const words = new Set<string>();
  for (let start = 0, end = 0; start < text.length && words.size < MAX_QUERY_TERMS; start = end) {
    const kind = kindOf(text.charCodeAt(start));
    while (end < text.length && kindOf(text.charCodeAt(end)) === kind) end++;
    const run = text.slice(start, end);
    if (kind === LETTER) words.add(run);
    if (kind === UNSPACED) for (const word of unspacedWords(run.slice(0, MAX_QUERY_TERMS))) words.add(word);
  }
  return Array.from(words, wordTerm);
}
