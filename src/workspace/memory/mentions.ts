// Finds `@path` in prose. Prose does not say where a path ends, so a mention has several readings,
// and the files that exist decide between them.

export interface Mention {
  /** The paths that it could stand for, longest first. */
  readings: string[];
  /** The reading that is plainly meant as a file, so that its absence deserves a warning. `@alice` has none. */
  meant: string | undefined;
}

/** Scripts that put no space around a path. */
const UNSPACED = String.raw`\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\p{scx=Thai}`;
const NAME = String.raw`[\p{L}\p{N}\p{M}\p{Extended_Pictographic}_.~+%&=$/-]`;
/** What comes before the @ of an address or in a URL. */
const ADDRESS = String.raw`(?![${UNSPACED}])[\p{L}\p{N}\p{M}]`;
const MENTION = new RegExp(
  String.raw`@(?<!(?:${ADDRESS}[_+-]{0,3}|[/@=])@)(?:["“]([^"“”\n]{1,1024})["”]|((?:${NAME}|\\ |(?<=/)@|\(${NAME}{1,64}\)|\[${NAME}{1,64}\]){1,1024}))`,
  "gu",
);
const ENDS_UNSPACED = new RegExp(String.raw`(?=\p{L})[${UNSPACED}]$`, "u");
const POSSIBLE_END = new RegExp(String.raw`(?<=\w)(?=[${UNSPACED}([]|--|\.\.)`, "gu");
const TRAILING_PUNCTUATION = /[._~=&+-]{1,8}$/;
const HAS_EXTENSION = /[^/]\.[A-Za-z][A-Za-z0-9]{0,9}$/;
const STARTS_AS_PATH = /^(?:~|\.{0,2})\/./;
const NOT_A_DOMAIN = /\/|\.(?:mdx?|markdown|txt|json|ya?ml)$/i;
const MAX_READINGS = 6;

function mentionOf(written: string, mayBeAddress: boolean): Mention {
  const whole = written.replaceAll("\\ ", " ");
  const ends = Array.from(whole.matchAll(POSSIBLE_END), ({ index }) => index).slice(0, MAX_READINGS - 1);
  const cuts = [whole, ...ends.reverse().map((end) => whole.slice(0, end))];
  const readings = [...new Set(cuts.map((cut) => cut.replace(TRAILING_PUNCTUATION, "")))].filter((reading) =>
    /[^./~]/.test(reading),
  );
  const meant =
    readings.find((reading) => HAS_EXTENSION.test(reading)) ?? readings.find((reading) => STARTS_AS_PATH.test(reading));
  return { readings, meant: meant && (!mayBeAddress || NOT_A_DOMAIN.test(meant)) ? meant : undefined };
}

export function mentionsIn(prose: string): Mention[] {
  return Array.from(prose.matchAll(MENTION), ({ 1: quoted, 2: bare = "", index }) =>
    quoted
      ? { readings: [quoted], meant: HAS_EXTENSION.test(quoted) || STARTS_AS_PATH.test(quoted) ? quoted : undefined }
      : mentionOf(bare, ENDS_UNSPACED.test(prose.slice(Math.max(index - 2, 0), index))),
  ).filter(({ readings }) => readings.length > 0);
}
