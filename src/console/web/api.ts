import { useEffect, useState } from "preact/hooks";
import type { CallName, Failure, FileAddress, Input, Output } from "../protocol.ts";
import { Signal, useSignal } from "./signal.ts";

const TOKEN_KEY = "cairnfs.token";

// Not a cookie: every other port of this host would be sent it.
export const token = new Signal(localStorage.getItem(TOKEN_KEY));

/** Rises after each change, so that whatever is on screen loads again. */
export const revision = new Signal(0);
export const refresh = (): void => revision.set(revision.value + 1);

export class ApiError extends Error {
  readonly code: string;

  constructor({ code, message }: Failure) {
    super(message);
    this.code = code;
  }
}

export function setToken(value: string | null): void {
  if (value === null) localStorage.removeItem(TOKEN_KEY);
  else localStorage.setItem(TOKEN_KEY, value);
  token.set(value);
}

addEventListener("storage", () => token.set(localStorage.getItem(TOKEN_KEY)));

export async function post(url: string, secret: string | null, input: object, signal?: AbortSignal): Promise<Response> {
  const headers = { authorization: `Bearer ${secret}`, "content-type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(input), signal }).catch(() => {
    throw new ApiError({ code: "offline", message: "The console's server does not answer. Is it still running?" });
  });
  if (response.ok) return response;
  if (response.status === 401 && secret === token.value) setToken(null);
  const isOurs = response.headers.get("content-type")?.includes("json");
  throw new ApiError(isOurs ? await response.json() : { code: "refused", message: await response.text() });
}

export async function call<Name extends CallName>(
  name: Name,
  input: Input<Name>,
  signal?: AbortSignal,
): Promise<Output<Name>> {
  return (await post(`api/${name}`, token.value, input, signal)).json();
}

export async function rawBytes(file: FileAddress): Promise<ArrayBuffer> {
  return (await post("api/raw", token.value, file)).arrayBuffer();
}

export interface Query<T> {
  data?: T | undefined;
  error?: ApiError | undefined;
}

/** Nothing is asked without an input. What is on screen stays while it reloads, and while only `limit` grows. */
export function useQuery<Name extends CallName>(
  name: Name,
  input: Input<Name> | undefined,
  { everyMs }: { everyMs?: number | undefined } = {},
): Query<Output<Name>> {
  const request = JSON.stringify(input);
  const subject = JSON.stringify(input && { ...input, limit: undefined });
  const [state, setState] = useState<Query<Output<Name>> & { subject?: string }>({});
  const current = useSignal(revision);
  useEffect(() => {
    if (!input) return;
    const controller = new AbortController();
    let timer: number | undefined;
    const load = async (): Promise<void> => {
      const outcome = await call(name, input, controller.signal).then(
        (data) => ({ data }),
        (error: ApiError) => ({ error }),
      );
      if (controller.signal.aborted) return;
      // A failed reload keeps the data, so that a form that is being filled in does not vanish.
      setState((last) => ({ data: last.subject === subject ? last.data : undefined, subject, ...outcome }));
      if (everyMs) timer = setTimeout(load, everyMs);
    };
    void load();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [name, request, current, everyMs]);
  return state.subject === subject ? state : {};
}

export interface Action {
  busy: boolean;
  error: ApiError | undefined;
  run(task: () => Promise<unknown>): Promise<void>;
}

/** For a button that changes something. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false, error: undefined });
  const run = async (task: () => Promise<unknown>): Promise<void> => {
    if (state.busy) return;
    setState({ busy: true, error: undefined });
    const error = await task().then(
      () => undefined,
      (failure: ApiError) => failure,
    );
    setState({ busy: false, error });
    refresh();
  };
  return { ...state, run };
}
