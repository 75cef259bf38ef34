import type { VNode } from "preact";

const SHEET = "M4 1.75h5l3.5 3.5v9H4zM9 1.75v3.5h3.5";
const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2z";

const PATHS = {
  file: SHEET,
  folder: "M1.75 3.25h4.5l1.5 1.75h6.5v8H1.75z",
  chevron: "M6 4l4 4-4 4",
  back: "M10 4L6 8l4 4",
  runs: "M1.5 8h3l2-5 3 10 2-5h3",
  inbox: "M2 9l1.75-6h8.5L14 9v4H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  store: "M3 4c0-2.7 10-2.7 10 0s-10 2.7-10 0v8c0 2.7 10 2.7 10 0V4M3 8c0 2.7 10 2.7 10 0",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5L14 14",
  read: "M1.5 8C4.5 2.5 11.5 2.5 14.5 8 11.5 13.5 4.5 13.5 1.5 8zM8 6.25a1.75 1.75 0 1 0 0 3.5 1.75 1.75 0 0 0 0-3.5z",
  edit: "M2.5 13.5l.75-3.25L11 2.5 13.5 5l-7.75 7.75z",
  refused: `${RING}M3.8 3.8l8.4 8.4`,
  wait: `${RING}M8 4.75V8l2.25 1.5`,
  alert: `${RING}M8 5v3.5M8 11v.01`,
  check: "M3 8.5l3.25 3.25L13 5",
  close: "M4 4l8 8M12 4l-8 8",
  list: "M3 4h10M3 8h10M3 12h6",
  undo: "M5.5 2.5l-3 3 3 3M2.5 5.5h7a4 4 0 0 1 0 8H6",
  refresh: "M13.5 8A5.5 5.5 0 1 1 12 4.2M12.5 1.5v3h-3",
  trash: "M2.5 4.25h11M6 4.25V2.5h4v1.75M4 4.25l.5 9.25h7l.5-9.25",
  download: "M8 2v8M4.75 7L8 10.25 11.25 7M3 13.5h10",
  plus: "M8 3v10M3 8h10",
  theme: `${RING}M8 2v12M8 5h4.5M8 8h6M8 11h4.5`,
  keys: "M1.5 4h13v8h-13zM4.5 6.75h.01M8 6.75h.01M11.5 6.75h.01M5.5 9.5h5",
  user: "M8 2.5a2.75 2.75 0 1 0 0 5.5 2.75 2.75 0 0 0 0-5.5zM2.75 14c.5-5 10-5 10.5 0",
  shell: "M3 4.5L6.5 8 3 11.5M8.5 11.5H13",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class={`icon ${name}-icon`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
