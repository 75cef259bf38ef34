// How a few index rows stand for all the paths of a journal page, which may be thousands.
// A name is any text of segments that each start with "/". The directory above all names is "".

/** One index row: a name, or with a `filter`, a directory that stands for all of the page's names beneath it. */
export interface Term {
  name: string;
  filter?: string;
}

const MAX_TERMS = 16;
const FILTER_BYTES_PER_NAME = 2;
const BITS_SET_PER_NAME = 4;
const FNV = { start: 0x811c9dc5, prime: 0x01000193 };
const SLASH = 47;

/** Gives `use` the FNV-1a hash of the part of the name after the directory, and of each beginning of it in whole segments. */
function hashSegments(name: string, directory: string, use: (hash: number) => void): void {
  let hash = FNV.start;
  for (let index = directory.length; index < name.length; index++) {
    const unit = name.charCodeAt(index);
    if (unit === SLASH && index > directory.length) use(hash >>> 0);
    hash = Math.imul(hash ^ unit, FNV.prime);
  }
  use(hash >>> 0);
}

const bitOf = (hash: number, turn: number, { length }: Uint8Array): number =>
  (hash + turn * ((hash >>> 15) | 1)) % (length * 8);

/** A Bloom filter of the names, and of the directories between them and this one. */
function filterOf(names: readonly string[], directory: string): string {
  const bytes = new Uint8Array(names.length * FILTER_BYTES_PER_NAME);
  const add = (hash: number): void => {
    for (let turn = 0; turn < BITS_SET_PER_NAME; turn++) {
      const bit = bitOf(hash, turn, bytes);
      bytes[bit >>> 3] = (bytes[bit >>> 3] as number) | (1 << (bit & 7));
    }
  };
  for (const name of names) hashSegments(name, directory, add);
  return bytes.toBase64();
}

/** False only if the directory's term stands for neither this name nor any beneath it. */
export function mayHold(directory: string, filter: string, name: string): boolean {
  const bytes = Buffer.from(filter, "base64");
  let mayBeIn = true;
  hashSegments(name, directory, (hash) => {
    for (let turn = 0; turn < BITS_SET_PER_NAME; turn++) {
      const bit = bitOf(hash, turn, bytes);
      mayBeIn &&= ((bytes[bit >>> 3] as number) & (1 << (bit & 7))) !== 0;
    }
  });
  return mayBeIn;
}

/** The names must be distinct, and lie beneath the directory. Its entries share the budget equally. */
function termsBeneath(directory: string, names: readonly string[], budget: number): Term[] {
  if (names.length <= budget) return names.map((name) => ({ name }));
  const whole = (): Term[] => [{ name: directory, filter: filterOf(names, directory) }];
  const entries: Term[] = [];
  const folders = new Map<string, string[]>();
  for (const name of names) {
    const end = name.indexOf("/", directory.length + 1);
    if (end < 0) entries.push({ name });
    else folders.getOrInsert(name.slice(0, end), []).push(name);
    if (entries.length + folders.size > budget) return whole();
  }
  const share = Math.floor((budget - entries.length) / folders.size);
  return entries.concat([...folders].flatMap(([folder, inner]) => termsBeneath(folder, inner, share)));
}

/** At most 16 terms that together stand for all the names. */
export const termsFor = (names: ReadonlySet<string>): Term[] => termsBeneath("", [...names], MAX_TERMS);

/** The directories above a name, from the top. */
export const directoriesAbove = (name: string): string[] =>
  Array.from(name.matchAll(/\//g), ({ index }) => name.slice(0, index));
