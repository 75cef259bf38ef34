// LangGraph gives one resume value to every task that waits, and `interrupt()` hands out values by counting calls.
// Neither says which request was meant, so the value is read here and paired with what the checkpoint says was shown.
import { isPlainObject } from "../../core/arguments.ts";
import { Backoff, KeyedQueue } from "../../core/concurrency.ts";
import { pairDecisions, type Shown, type Verdict } from "./decisions.ts";
import type { Task } from "./graph-run.ts";

/** What cairnfs adds to an interrupt's value for its own use. */
export interface Notes extends Pick<Shown, "approvalId" | "position"> {
  /** The results of the task's other calls, by ticket. Without them LangGraph would make those calls a second time. */
  made?: Record<string, unknown> | undefined;
}

/** LangGraph's name for the writer of a run's input. */
const INPUT_TASK = "00000000-0000-0000-0000-000000000000";
const RESUME = "__resume__";
const INTERRUPT = "__interrupt__";
/** A task that has written only to these has not finished. */
const UNFINISHED = new Set([INTERRUPT, RESUME, "__error__"]);
const SAVE_TIMEOUT_MS = 1000;

/** By resume value, then by checkpoint and request: the verdicts that their calls have not fetched yet. */
const unfetched = new WeakMap<object, Map<string, Verdict>>();
const pairings = new KeyedQueue();

/** The outermost graph's checkpoint also holds the interrupts of its subagents. */
function rootCheckpoint({ thread_id, checkpoint_map }: Task): { configurable: Record<string, unknown> } {
  return { configurable: { thread_id, checkpoint_ns: "", checkpoint_id: checkpoint_map?.[""] } };
}

async function pendingWritesOf(task: Task): Promise<[taskId: string, channel: string, value: unknown][]> {
  return (await task.__pregel_checkpointer?.getTuple(rootCheckpoint(task)))?.pendingWrites ?? [];
}

const isSpent = (resume: unknown): boolean => isPlainObject(resume) && resume.spent === true;

/** The interrupts that the run was last paused with. */
export async function waitingInterrupts(task: Task): Promise<(Shown & Notes)[]> {
  const pendingWrites = await pendingWritesOf(task);
  const finished = new Set(pendingWrites.flatMap(([taskId, channel]) => (UNFINISHED.has(channel) ? [] : taskId)));
  const interrupts = pendingWrites
    .flatMap(([taskId, channel, value]) => (channel === INTERRUPT && !finished.has(taskId) ? value : []))
    .map((interrupt) => {
      const { id, value } = interrupt as { id: string; value: Notes | undefined };
      return { id, approvalId: value?.approvalId, position: value?.position, made: value?.made };
    });
  return [...new Map(interrupts.map((interrupt) => [interrupt.id, interrupt])).values()];
}

/**
 * LangGraph saves a resume value, and would give it again to `invoke(null)`, when other requests may be waiting.
 * This marks the saved one as used, and tells whether there was one to mark.
 */
export async function markResumeSpent(task: Task): Promise<boolean> {
  const saved = (await pendingWritesOf(task)).find(
    ([taskId, channel]) => taskId === INPUT_TASK && channel === RESUME,
  )?.[2];
  if (!isPlainObject(saved) || isSpent(saved)) return false;
  await task.__pregel_checkpointer?.putWrites(rootCheckpoint(task), [[RESUME, { ...saved, spent: true }]], INPUT_TASK);
  return true;
}

async function verdictsOf(
  task: Task,
  resume: Record<string, unknown>,
  approvalId: string,
): Promise<[string, Verdict][]> {
  const shown = await waitingInterrupts(task);
  if (!shown.some((one) => one.approvalId === approvalId)) return [];
  if (task.__pregel_resume_map)
    return shown.flatMap((one) => (Object.hasOwn(resume, one.id) ? pairDecisions([one], resume[one.id]) : []));
  // LangGraph saves the value in the background, or with `durability: "exit"` only when the run ends.
  const patience = new Backoff(SAVE_TIMEOUT_MS);
  while (!(await markResumeSpent(task))) if (!(await patience.wait())) break;
  return pairDecisions(shown, resume);
}

/**
 * What the resume says of a request. The first call to ask pairs the decisions for all of them, because the
 * checkpoint stops telling what was shown as soon as one of their tasks finishes.
 */
export async function verdictOn(task: Task, approvalId: string): Promise<Verdict> {
  const { __pregel_resume_map: byInterrupt, __pregel_scratchpad: scratchpad } = task;
  const resume = byInterrupt ?? scratchpad?.nullResume;
  if (resume === undefined || isSpent(resume)) return {};
  if (!isPlainObject(resume)) return pairDecisions([{ id: "", approvalId }], resume)[0]?.[1] ?? {};
  const checkpoint = JSON.stringify(rootCheckpoint(task));
  const verdicts = unfetched.getOrInsertComputed(resume, () => new Map<string, Verdict>());
  return pairings.run(checkpoint, async () => {
    const key = checkpoint + approvalId;
    if (!verdicts.has(key)) {
      for (const [id, verdict] of await verdictsOf(task, resume, approvalId))
        if (!verdicts.has(checkpoint + id)) verdicts.set(checkpoint + id, verdict);
    }
    const verdict = verdicts.get(key);
    verdicts.delete(key);
    // The value was meant for this request, so a later `interrupt()` in the task must not take it.
    if (verdict && scratchpad) scratchpad.nullResume = undefined;
    return verdict ?? {};
  });
}
