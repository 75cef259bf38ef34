import { useLayoutEffect, useState } from "preact/hooks";

/** A value that any component can follow. */
export class Signal<T> {
  #value: T;
  readonly #listeners = new Set<() => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set(value: T): void {
    this.#value = value;
    for (const listener of this.#listeners) listener();
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

export function useSignal<T>(signal: Signal<T>): T {
  const [, rerender] = useState(0);
  useLayoutEffect(() => signal.subscribe(() => rerender((count) => count + 1)), [signal]);
  return signal.value;
}
