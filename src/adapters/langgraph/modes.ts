import { invalidArgument } from "../../core/errors.ts";
import type { Blend } from "../../indexes/words/ranking.ts";
import type { GraphSearchOptions } from "./calls.ts";

const MODES = ["auto", "text", "vector", "hybrid"];
const DEFAULT_VECTOR_WEIGHT = 0.7;

function checkShare(name: string, value: unknown): number | undefined {
  if (value === undefined || (typeof value === "number" && value >= 0 && value <= 1)) return value;
  throw invalidArgument(`${name} must be a number from 0 to 1.`);
}

/**
 * How a query's words and meaning count, or nothing if only its words do. What cannot be honoured is refused.
 * Wherever meaning counts, an item that has no vector, such as one put with `index: false`, is left out.
 */
export function blendOf(options: GraphSearchOptions, hasEmbeddings: boolean): Blend | undefined {
  const { mode = "auto", distanceMetric = "cosine" } = options;
  if (!MODES.includes(mode)) throw invalidArgument(`mode is one of: ${MODES.join(", ")}.`);
  if (distanceMetric !== "cosine") throw invalidArgument('The only distanceMetric is "cosine".');
  const least = checkShare("similarityThreshold", options.similarityThreshold) ?? 0;
  const weight = checkShare("vectorWeight", options.vectorWeight);
  if (weight !== undefined && mode !== "hybrid") throw invalidArgument('vectorWeight needs the mode "hybrid".');
  if (!hasEmbeddings && (mode === "vector" || mode === "hybrid"))
    throw invalidArgument(`The mode "${mode}" needs embeddings. Give langGraphStore an index.`);
  if (!hasEmbeddings || mode === "text") {
    if (least > 0) throw invalidArgument("similarityThreshold needs embeddings, and a mode that uses them.");
    return undefined;
  }
  if (mode === "hybrid") {
    const meaningShare = weight ?? DEFAULT_VECTOR_WEIGHT;
    return { meaningShare, admits: (near, hasWords) => near !== undefined && (hasWords || near.cosine >= least) };
  }
  const admits: Blend["admits"] = (near) => near !== undefined && (least === 0 || near.cosine >= least);
  return { meaningShare: mode === "vector" ? 1 : 0.5, admits };
}
