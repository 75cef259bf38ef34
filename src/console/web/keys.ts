import { useEffect, useRef } from "preact/hooks";

/** Binds a plain key while the component shows. It is ignored while someone types, or a dialog is open. */
export function useKey(key: string, action: (() => void) | undefined): void {
  const latest = useRef(action);
  latest.current = action;
  useEffect(() => {
    const listener = (event: KeyboardEvent): void => {
      if (event.key !== key || event.ctrlKey || event.metaKey || event.altKey || !latest.current) return;
      if ((event.target as Element).closest("input, textarea, select") || document.querySelector("dialog[open]"))
        return;
      event.preventDefault();
      latest.current();
    };
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, [key]);
}

export const focusOn = (selector: string): void => document.querySelector<HTMLElement>(selector)?.focus();
