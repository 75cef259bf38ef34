import { z } from "zod";
import { defineTool, fitLines } from "./tool.ts";

export const search = defineTool({
  name: "search",
  title: "Find files by topic",
  description:
    "Finds the files that fit a few words or a question best, best first, each with its most relevant line. Use it to recall something when you do not know the exact wording; use grep when you do.",
  effect: "read",
  idempotent: true,
  input: z.object({
    query: z.string().describe("Words or a question, in the language of the files"),
    path: z.string().optional().describe("Where to look. Default: /"),
    limit: z.int().min(1).max(100).optional().describe("Most files. Default: 10"),
  }),
  async run(files, { query, path, limit }, signal) {
    const { hits, truncated, skipped } = await files.search(query, { path: path || undefined, limit, signal });
    const lines = hits.map((hit) => `${hit.path}:${hit.line}: ${hit.snippet}`);
    const found =
      fitLines(lines, truncated, "Add words, or raise limit.") ||
      `No file fits ${JSON.stringify(query)}. Try other words.`;
    if (skipped.length === 0) return { text: found };
    const names = skipped.length > 1 ? `${skipped[0]} and ${skipped.length - 1} more` : skipped[0];
    return { text: `${found}\n[Not searched, because not readable as text: ${names}]` };
  },
});
