import { invalidArgument } from "./errors.ts";
import { lazyModule } from "./lazy.ts";

const re2 = lazyModule<typeof import("re2js")>("re2js");

export type LinearRegex = import("re2js").RE2JS;

/** RE2 syntax. Matching takes time linear in the input, whatever the pattern. */
export function compileLinear(source: string, ignoreCase = false): LinearRegex {
  const { RE2JS } = re2();
  try {
    return RE2JS.compile(source, ignoreCase ? RE2JS.CASE_INSENSITIVE : 0);
  } catch (error) {
    throw invalidArgument(
      `The regular expression is not valid (${(error as Error).message}). Lookarounds and backreferences are not supported.`,
    );
  }
}
