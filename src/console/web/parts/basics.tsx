import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Who } from "../../protocol.ts";
import { type ApiError, type Query, refresh } from "../api.ts";
import { ago, folderOf, nameOf, visible } from "../format.ts";
import { go, here, runLink } from "../location.ts";
import { Signal } from "../signal.ts";
import { Icon, type IconName } from "./icon.tsx";

export type Tone = "plain" | "good" | "warn" | "bad" | "info";
export type Children = { children?: ComponentChildren };

const TYPING_PAUSE_MS = 250;

const TONES: Record<string, Tone> = {
  "read-write": "good",
  "read-only": "info",
  "append-only": "info",
  "write-once": "info",
  ask: "warn",
  deny: "bad",
  pending: "warn",
  approved: "good",
  applied: "good",
  rejected: "bad",
  deleted: "bad",
};

/** What was just done, shown for a moment. */
export const toast = new Signal<{ text: string } | undefined>(undefined);

/** An access level, a status or another single word. */
export function Badge({ word }: { word: string }): VNode {
  return <span class={`badge ${TONES[word] ?? "plain"}`}>{word}</span>;
}

export function Limits({ limits }: { limits: readonly string[] }): VNode {
  return <Badge word={limits.join(", ") || "read-write"} />;
}

export function Time({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {ago(at)}
    </time>
  );
}

export function PathName({ path }: { path: string }): VNode {
  return (
    <span class="path" title={visible(path)}>
      <span class="path-folder">{visible(folderOf(path))}</span>
      <span class="path-name">{visible(nameOf(path))}</span>
    </span>
  );
}

/** Who did something, with the way to their run. */
export function Author({ context }: { context: Who }): VNode {
  const { operator, userId, runId } = context;
  const name = operator ? `${operator} (operator)` : userId;
  return (
    <span>
      {name ? `by ${visible(name)} ` : !runId && "outside any run"}
      {runId && (
        <>
          in <a href={runLink(context)}>{visible(runId)}</a>
        </>
      )}
    </span>
  );
}

export function Empty({ icon, title, children }: { icon: IconName; title: string } & Children): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h3>{title}</h3>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Notice({ tone, children }: { tone: Tone } & Children): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
      <Icon name={tone === "good" ? "check" : "alert"} />
      <div>{children}</div>
    </div>
  );
}

export function Problem({ error }: { error: ApiError | undefined }): VNode | null {
  if (!error) return null;
  return (
    <Notice tone="bad">
      {visible(error.message)} {error.code === "missing_identity" && "Choose a tenant, user or thread under “Seen as”."}
      {["offline", "unavailable"].includes(error.code) && (
        <button type="button" class="as-link" onClick={refresh}>
          Try again
        </button>
      )}
    </Notice>
  );
}

export function Loaded<T>({ query, children }: { query: Query<T>; children(data: T): ComponentChildren }): VNode {
  return (
    <>
      <Problem error={query.error} />
      {query.data !== undefined ? children(query.data) : !query.error && <p class="loading">Loading…</p>}
    </>
  );
}

export function IconButton({ icon, label, onClick }: { icon: IconName; label: string; onClick(): void }): VNode {
  return (
    <button type="button" class="icon-button" aria-label={label} title={label} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}

/** Shown where the window is too narrow for a pane and the one before it. */
export function Back({ href }: { href: string }): VNode {
  return (
    <a class="icon-button back" href={href} aria-label="Back">
      <Icon name="back" />
    </a>
  );
}

interface TabsProps {
  tabs: readonly (readonly [name: string, label: string])[];
  current: string;
  href(name: string): string;
}

export function Tabs({ tabs, current, href }: TabsProps): VNode {
  return (
    <nav class="tabs">
      {tabs.map(([name, label]) => (
        <a key={name} href={href(name)} aria-current={name === current}>
          {label}
        </a>
      ))}
    </nav>
  );
}

/** Keeps a parameter of the address in step with what is typed. */
export function SearchBox({ param, value = "", label }: { param: string; value?: string; label: string }): VNode {
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => {
      go(here({ [param]: typed }), { replace: true });
      setTyped(undefined);
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, param]);
  const toResults = (event: KeyboardEvent): void => {
    if (event.isComposing || (event.key !== "Enter" && event.key !== "ArrowDown")) return;
    event.preventDefault();
    (event.target as Element).closest(".pane")?.querySelector<HTMLElement>(".list")?.focus();
  };
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        spellcheck={false}
        value={typed ?? value}
        onInput={(event) => setTyped(event.currentTarget.value)}
        onKeyDown={toResults}
      />
    </label>
  );
}

export function Dialog({ title, onClose, children }: { title: string; onClose(): void } & Children): VNode {
  const element = useRef<HTMLDialogElement>(null);
  useEffect(() => element.current?.showModal(), []);
  return (
    <dialog ref={element} aria-label={title} onClose={onClose}>
      <header>
        <h2>{title}</h2>
        <IconButton icon="close" label="Close" onClick={onClose} />
      </header>
      {children}
    </dialog>
  );
}
