// The interpreter processes of this program. They start as commands need them, and end when they have been idle.
import { addAbortListener } from "node:events";
import type { FileCalls } from "./file-calls.ts";
import type { Script, ScriptOutput } from "./interpreter/messages.ts";
import { InterpreterProcess, NO_OUTPUT } from "./interpreter-process.ts";

interface Waiter {
  resolve(interpreter: InterpreterProcess): void;
  reject(error: unknown): void;
}

const MAX_BUSY = 16;
const IDLE_MS = 60_000;

/**
 * The idle interpreters, each with the timer that ends it. The last is used first, so that those not needed time out.
 */
const idle: { interpreter: InterpreterProcess; timer: NodeJS.Timeout }[] = [];
const waiters = new Set<Waiter>();
let busy = 0;
let isStarting = false;

function offer(interpreter: InterpreterProcess): void {
  const entry = {
    interpreter,
    timer: setTimeout(() => {
      idle.splice(idle.indexOf(entry), 1);
      interpreter.kill();
    }, IDLE_MS).unref(),
  };
  idle.push(entry);
}

/** One starts at a time, because most commands end sooner than a process starts. */
async function startOne(): Promise<void> {
  isStarting = true;
  let interpreter: InterpreterProcess | undefined;
  try {
    interpreter = new InterpreterProcess();
    await interpreter.ready;
    offer(interpreter);
  } catch (error) {
    interpreter?.kill();
    // With others at work, the waiting commands can have those.
    if (busy > 0) return;
    for (const waiter of waiters) waiter.reject(error);
    waiters.clear();
  } finally {
    isStarting = false;
  }
  serveWaiters();
}

function takeIdle(): InterpreterProcess | undefined {
  for (let entry = idle.pop(); entry; entry = idle.pop()) {
    clearTimeout(entry.timer);
    if (entry.interpreter.isAlive) return entry.interpreter;
  }
  return undefined;
}

function serveWaiters(): void {
  for (const waiter of waiters) {
    const interpreter = takeIdle();
    if (!interpreter) break;
    busy++;
    waiters.delete(waiter);
    waiter.resolve(interpreter);
  }
  if (waiters.size > 0 && !isStarting && busy < MAX_BUSY) void startOne();
}

/** Waits for a free interpreter. Nothing if `signal` aborts first. */
async function acquire(signal: AbortSignal): Promise<InterpreterProcess | undefined> {
  if (signal.aborted) return undefined;
  const waiter = Promise.withResolvers<InterpreterProcess | undefined>();
  using _listening = addAbortListener(signal, () => {
    waiters.delete(waiter);
    waiter.resolve(undefined);
  });
  waiters.add(waiter);
  serveWaiters();
  return await waiter.promise;
}

/** Runs a script in a process that has nothing else to do. Once `signal` aborts, it gives what output there is. */
export async function interpret(script: Script, calls: FileCalls, signal: AbortSignal): Promise<ScriptOutput> {
  const interpreter = await acquire(signal);
  if (!interpreter) return NO_OUTPUT;
  try {
    return await interpreter.run(script, calls, signal);
  } finally {
    busy--;
    if (interpreter.isAlive) offer(interpreter);
    serveWaiters();
  }
}
