// The bridge parses Markdown into a tree of harmless elements. The texts of one moment share a request.
import { api } from "./api.js";
import { fill, h } from "./dom.js";

const PAUSE_MS = 80;
const BATCH = 50;
const waiting = new Map();
let working = false;

/** An element that shows the text, plain at first and formatted a moment later. `.update(text)` changes it. */
export function markdown(text) {
  const element = h("div.markdown");
  let formatted = false;
  element.update = (source) => {
    if (!formatted) fill(element, h("p.prose", source));
    waiting.set(element, { source, done: (worked) => (formatted = worked) });
    if (!working) work();
  };
  element.update(text);
  return element;
}

async function work() {
  working = true;
  await null;
  while (waiting.size) {
    const batch = [...waiting].slice(0, BATCH);
    for (const [element] of batch) waiting.delete(element);
    const trees = await api.post("markdown", { texts: batch.map(([, { source }]) => source) }).catch(() => null);
    batch.forEach(([element, { source, done }], index) => {
      fill(element, trees ? trees[index].map(build) : h("p.prose", source));
      done(Boolean(trees));
    });
    await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  }
  working = false;
}

function build(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, children] = node;
  const element = h(tag, attributes, children.map(build));
  return tag === "table" ? h("div.scroll", element) : element;
}
