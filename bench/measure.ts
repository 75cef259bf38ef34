import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";

/** One side of a comparison. */
export interface Timed {
  call(step: number): unknown;
  /** Work that the calls put off. It counts toward their time. */
  settle?: (() => unknown) | undefined;
  /** For a side that would take minutes: a smaller number of calls. */
  calls?: number | undefined;
}

const ROUNDS = 10;

/**
 * Mean milliseconds per call for each side, over steps 0 to `calls - 1`.
 * The sides take turns, so that a slow spell of the machine falls on all of them.
 */
export async function timeSides(sides: readonly Timed[], calls: number): Promise<number[]> {
  const callsOf = (side: Timed): number => Math.min(side.calls ?? calls, calls);
  const totals = sides.map(() => 0);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, side] of sides.entries()) {
      const [first = 0, end = 0] = [round, round + 1].map((done) => Math.ceil((callsOf(side) * done) / ROUNDS));
      const start = performance.now();
      for (let step = first; step < end; step++) await side.call(step);
      await side.settle?.();
      totals[index] = (totals[index] as number) + performance.now() - start;
    }
  }
  return sides.map((side, index) => (totals[index] as number) / callsOf(side));
}

export async function time(call: Timed["call"], calls: number, settle?: Timed["settle"]): Promise<number> {
  return (await timeSides([{ call, settle }], calls))[0] as number;
}

/** Milliseconds in all, and the longest that the event loop had to wait meanwhile. */
export async function timeAndPause(call: () => Promise<unknown>): Promise<[number, number]> {
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  // It measures from one tick of its timer to the next, so it needs one on each side.
  await sleep(5);
  const milliseconds = await time(call, 1);
  await sleep(5);
  delays.disable();
  return [milliseconds, delays.max / 1e6];
}

export const figure = (value: number): string =>
  value >= 100 ? value.toFixed(0) : value.toPrecision(value >= 1 ? 3 : 2);

/** The peer's time over ours. */
export const ratio = (peer: number, ours: number): string => `${figure(peer / ours)}x`;

export function printTable(
  title: string,
  header: readonly string[],
  rows: readonly (readonly (string | number)[])[],
): void {
  const line = (cells: readonly (string | number)[]): string =>
    `| ${cells.map((cell) => (typeof cell === "number" ? figure(cell) : cell)).join(" | ")} |`;
  console.log([`\n### ${title}\n`, line(header), line(header.map(() => "---")), ...rows.map(line)].join("\n"));
}

export async function inScratchFolder<T>(task: (folder: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "cairnfs-bench-"));
  return task(folder).finally(() => rmSync(folder, { recursive: true, force: true }));
}
