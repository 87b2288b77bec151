import { svg } from "./dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const box = (x, y, w, h) => `M${x + 2} ${y}h${w - 4}q2 0 2 2v${h - 4}q0 2-2 2h${4 - w}q-2 0-2-2v${4 - h}q0-2 2-2z`;
const FACE = ring(12, 12, 9);

const PATHS = {
  overview: box(4, 4, 6, 9) + box(14, 4, 6, 5) + box(4, 16, 6, 4) + box(14, 12, 6, 8),
  chat: "M6 4h12q3 0 3 3v7q0 3-3 3h-7l-4 4v-4h-1q-3 0-3-3V7q0-3 3-3z",
  sessions: "M4 5h8M8 10h9M11 15h9M7 20h7",
  team: `${ring(9, 8, 3.5)}M2.5 20q.5-5.5 6.5-5.5t6.5 5.5M16 4.8q3 .7 3 3.2t-3 3.2M18.5 15q2.7 1.3 3 5`,
  memory: "M12 6q-3-2.5-9-2v14q6-.5 9 2q3-2.5 9-2V4q-6-.5-9 2v14",
  costs: "M4 4v16h16M9 16v-4M13.5 16V7M18 16v-6",
  schedules: `${box(4, 5, 16, 16)}M4 10h16M8 3v4M16 3v4`,
  devices: `${box(6, 3, 12, 18)}${ring(12, 14, 3)}M12 7h.01`,
  alert: "M12 4l9.5 16h-19zM12 10v4M12 17h.01",
  attach: "M17 8v8a5 5 0 0 1-10 0V7a3.25 3.25 0 0 1 6.5 0v9a1.5 1.5 0 0 1-3 0V8",
  back: "M19 12H5M11 6l-6 6 6 6",
  check: "M5 13l4.5 4.5L19 7",
  clock: `${FACE}M12 7v5l3 2`,
  close: "M6 6l12 12M18 6L6 18",
  copy: `${box(9, 9, 11, 11)}M5 15q-1 0-1-2V6q0-2 2-2h7q2 0 2 1`,
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4",
  file: "M14 3H8Q6 3 6 5v14q0 2 2 2h9q2 0 2-2V8zM14 3v5h5",
  folder: "M3 7q0-2 2-2h4l2 3h8q2 0 2 2v7q0 2-2 2H5q-2 0-2-2z",
  fork: `${ring(6, 5, 2)}${ring(18, 5, 2)}${ring(12, 19, 2)}M6 7q0 5 6 5t6-5M12 12v5`,
  forward: "M5 12h14M13 6l6 6-6 6",
  info: `${FACE}M12 11v5M12 8h.01`,
  language: `${FACE}M3 12h18M12 3q-8 9 0 18M12 3q8 9 0 18`,
  leave: "M10 4H7Q5 4 5 6v12q0 2 2 2h3M10 12h10M16 8l4 4-4 4",
  lock: `${box(5, 10, 14, 11)}M8 10V7a4 4 0 0 1 8 0v3`,
  menu: "M4 7h16M4 12h16M4 17h16",
  model: "M12 3q1 8 9 9q-8 1-9 9q-1-8-9-9q8-1 9-9z",
  play: "M7 5l12 7-12 7z",
  plus: "M12 5v14M5 12h14",
  refresh: "M20 12a8 8 0 1 1-2.5-5.8L20 9M20 4v5h-5",
  search: `${ring(11, 11, 6.5)}M16 16l4.5 4.5`,
  send: "M12 19V5M6 11l6-6 6 6",
  stop: box(6, 6, 12, 12),
  theme: `${FACE}M12 3v18M12 8h8M12 12h9M12 16h8`,
  tool: `${box(3, 4, 18, 16)}M7 9l3 3-3 3M13 15h4`,
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  user: `${ring(12, 8, 4)}M4.5 21q.5-6 7.5-6t7.5 6`,
};

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: PATHS[name] ?? PATHS.info }));
}
