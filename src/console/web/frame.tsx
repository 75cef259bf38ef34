import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Output } from "../protocol.ts";
import { refresh, useQuery } from "./api.ts";
import { ApprovalsPage, POLL_MS } from "./approvals.tsx";
import { FilesPage } from "./files/page.tsx";
import { visible } from "./format.ts";
import { focusOn, useKey } from "./keys.ts";
import { go, identityIn, identityParams, link, place } from "./location.ts";
import { Dialog, IconButton, toast } from "./parts/basics.tsx";
import { Icon, type IconName } from "./parts/icon.tsx";
import { RunsPage } from "./runs/page.tsx";
import { useSignal } from "./signal.ts";
import { StorePage } from "./store.tsx";

const THEME_KEY = "cairnfs.theme";
const TOAST_MS = 3000;

const PAGES: [name: string, label: string, icon: IconName][] = [
  ["files", "Files", "folder"],
  ["runs", "Runs", "runs"],
  ["approvals", "Approvals", "inbox"],
  ["store", "Store", "store"],
];

const SHORTCUTS = [
  ["1 2 3 4", "Files, Runs, Approvals, Store"],
  ["/", "Search"],
  ["j k", "Move down and up a list, as the arrows do"],
  ["← →", "Close and open a folder"],
  ["Enter", "Open"],
  ["e h s", "Edit a file, see its history, see its source"],
  ["Ctrl+S", "Save"],
  ["r", "Load again"],
  ["?", "Show these keys"],
] as const;

export function applyTheme(): void {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME_KEY) ?? "";
}

/** Choosing what the system has goes back to following the system. */
function toggleTheme(): void {
  const opposite = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME_KEY) === opposite) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, opposite);
  applyTheme();
}

/** Moves into the last list that shows, unless one has the keys already. */
function enterList(): void {
  const lists = [...document.querySelectorAll<HTMLElement>(".list")].filter((list) => list.offsetParent);
  if (!document.activeElement?.matches(".list")) lists.at(-1)?.focus();
}

function Shortcuts({ onClose }: { onClose(): void }): VNode {
  return (
    <Dialog title="Keyboard" onClose={onClose}>
      <dl class="dialog-body shortcuts">
        {SHORTCUTS.map(([keys, meaning]) => (
          <div key={keys}>
            <dt>
              {keys.split(" ").map((key) => (
                <kbd key={key}>{key}</kbd>
              ))}
            </dt>
            <dd>{meaning}</dd>
          </div>
        ))}
      </dl>
    </Dialog>
  );
}

function Toast(): VNode {
  const message = useSignal(toast);
  useEffect(() => {
    const timer = message && setTimeout(() => toast.set(undefined), TOAST_MS);
    return () => clearTimeout(timer);
  }, [message]);
  return <output class="toast">{message?.text}</output>;
}

interface PageLinkProps {
  index: number;
  href: string;
  current: boolean;
  count: number;
}

function PageLink({ index, href, current, count }: PageLinkProps): VNode {
  const [, label, icon] = PAGES[index] as (typeof PAGES)[number];
  useKey(String(index + 1), () => go(href));
  return (
    <a href={href} aria-current={current && "page"} title={`${label} (${index + 1})`}>
      <Icon name={icon} />
      <span class="label">{label}</span>
      {count > 0 && <span class="count">{count}</span>}
    </a>
  );
}

export function Frame({ operator, version, context }: Output<"session">): VNode {
  const { page, params } = useSignal(place);
  const inbox = useQuery("approvals", { decided: false }, { everyMs: POLL_MS });
  const waiting = inbox.data?.filter(({ status }) => status === "pending").length ?? 0;
  const [helping, setHelping] = useState(false);
  const identity = useRef(context);
  if (page === "files") identity.current = identityIn(params);
  const hrefOf = (name: string): string => link(name, name === "files" ? identityParams(identity.current) : {});
  const title = PAGES.find(([name]) => name === page)?.[1];

  useLayoutEffect(() => {
    if (title) document.title = `${waiting > 0 ? `(${waiting}) ` : ""}${title} · cairnfs`;
    else go(hrefOf("files"), { replace: true });
  }, [page, waiting]);
  useKey("/", () => focusOn("input[type=search]"));
  useKey("?", () => setHelping(true));
  useKey("r", refresh);
  useKey("j", enterList);
  useKey("k", enterList);

  return (
    <>
      <header class="top">
        <span class="brand" title={`cairnfs ${version}`}>
          <img src="icon.svg" alt="" /> <span class="label">cairnfs</span>
        </span>
        <nav aria-label="Pages">
          {PAGES.map(([name], index) => (
            <PageLink
              key={name}
              index={index}
              href={hrefOf(name)}
              current={name === page}
              count={name === "approvals" ? waiting : 0}
            />
          ))}
        </nav>
        {inbox.error && (
          <span class="badge bad" title={inbox.error.message}>
            {inbox.error.code}
          </span>
        )}
        <span class="operator" title="What you do here is journalled under this name">
          <Icon name="user" /> {visible(operator)}
        </span>
        <IconButton icon="refresh" label="Load again" onClick={refresh} />
        <IconButton icon="theme" label="Switch between light and dark" onClick={toggleTheme} />
        <IconButton icon="keys" label="Keyboard shortcuts" onClick={() => setHelping(true)} />
      </header>
      <main>
        {page === "files" && <FilesPage params={params} />}
        {page === "runs" && <RunsPage params={params} />}
        {page === "approvals" && <ApprovalsPage params={params} inbox={inbox} />}
        {page === "store" && <StorePage params={params} />}
      </main>
      {helping && <Shortcuts onClose={() => setHelping(false)} />}
      <Toast />
    </>
  );
}
