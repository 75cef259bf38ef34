import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { go } from "../location.ts";

const SPARE_ROWS = 12;

export interface ListProps<Row> {
  label: string;
  rows: readonly Row[];
  rowHeight: number;
  /** -1 for none. */
  selected: number;
  href(row: Row): string | undefined;
  render(row: Row): ComponentChildren;
  onOpen?(row: Row): void;
  /** For keys of the list's own. It may give the row to move to. */
  onKey?(key: string, index: number): number | undefined;
  /** Told which rows are on screen or about to be, so that more can be loaded. */
  onShow?(first: number, end: number): void;
}

/** Draws only the rows in view, so its cost does not grow with their number. */
export function List<Row>(props: ListProps<Row>): VNode {
  const { label, rows, rowHeight, selected, href, render, onOpen, onKey, onShow } = props;
  const element = useRef<HTMLDivElement>(null);
  const id = useId();
  const [top, setTop] = useState(0);
  const [wanted, setCursor] = useState(0);
  const cursor = Math.min(wanted, rows.length - 1);
  // No list is taller than the screen, so its own height need not be followed.
  const perScreen = Math.ceil(Math.max(screen.height, innerHeight) / rowHeight);
  const first = Math.max(Math.min(Math.floor(top / rowHeight), rows.length) - SPARE_ROWS, 0);
  const end = Math.min(first + perScreen + 2 * SPARE_ROWS, rows.length);

  const moveTo = (index: number): void => {
    const list = element.current;
    if (!list || rows.length === 0) return;
    const row = Math.max(Math.min(index, rows.length - 1), 0);
    setCursor(row);
    const lowest = (row + 1.5) * rowHeight - list.clientHeight;
    list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), row * rowHeight);
  };
  // By link and not by index: rows that appear above the selected one must not pull the view back to it.
  const selectedHref = selected < 0 ? undefined : href(rows[selected] as Row);
  useLayoutEffect(() => void (selected >= 0 && moveTo(selected)), [selectedHref]);
  useEffect(() => onShow?.(first, end), [first, end, rows]);

  const onKeyDown = (event: KeyboardEvent): void => {
    const row = rows[cursor];
    if (row === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    const page = Math.floor((element.current?.clientHeight ?? 0) / rowHeight);
    const steps: Record<string, number> = {
      ArrowDown: 1,
      j: 1,
      ArrowUp: -1,
      k: -1,
      PageDown: page,
      PageUp: -page,
      End: rows.length,
      Home: -rows.length,
    };
    const step = steps[event.key];
    const target = step === undefined ? onKey?.(event.key, cursor) : cursor + step;
    if (target !== undefined) moveTo(target);
    else if (event.key === "Enter") {
      onOpen?.(row);
      const address = href(row);
      if (address) go(address);
    } else return;
    event.preventDefault();
  };

  return (
    <div
      ref={element}
      class="list"
      role="listbox"
      aria-label={label}
      aria-activedescendant={`${id}-${cursor}`}
      tabIndex={0}
      onScroll={(event) => setTop(event.currentTarget.scrollTop)}
      onKeyDown={onKeyDown}
    >
      <div style={{ height: `${rows.length * rowHeight}px`, paddingTop: `${first * rowHeight}px` }}>
        {rows.slice(first, end).map((row, offset) => (
          <a
            key={first + offset}
            id={`${id}-${first + offset}`}
            class={first + offset === cursor ? "row cursor" : "row"}
            role="option"
            aria-selected={first + offset === selected}
            aria-posinset={first + offset + 1}
            aria-setsize={rows.length}
            tabIndex={-1}
            href={href(row)}
            style={{ height: `${rowHeight}px` }}
            onClick={() => {
              element.current?.focus();
              setCursor(first + offset);
              onOpen?.(row);
            }}
          >
            {render(row)}
          </a>
        ))}
      </div>
    </div>
  );
}

export function TwoLines({ title, aside, children }: Record<"title" | "aside" | "children", ComponentChildren>): VNode {
  return (
    <span class="two-lines">
      <span class="row-title">{title}</span>
      <span class="row-aside">{aside}</span>
      <span class="row-detail">{children}</span>
    </span>
  );
}
