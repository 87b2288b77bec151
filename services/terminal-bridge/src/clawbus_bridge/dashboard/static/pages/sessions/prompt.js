// A model request as it was sent, and what fills it.
import { api, badge, button, dialog, download, h, notice, number, time, tr } from "../../kit.js";

const PARTS = ["system", "tools", "history", "workspace", "results", "recall", "notes", "summary"];
const PART_NAMES = {
  system: tr("System prompt"),
  workspace: tr("Workspace file"),
  tools: tr("Tool schemas"),
  history: tr("History"),
  results: tr("Tool results"),
  recall: tr("Recalled notes"),
  notes: tr("Notes"),
  summary: tr("Summary"),
};
const PREVIEW = 200;
const tone = (part) => ({ "--tone": `var(--chart-${PARTS.indexOf(part) + 1})` });
const dot = (part) => h("span.dot", { style: tone(part) });

export async function showPrompt(key, at, signal) {
  const prompt = await api.get("sessions/prompt", { key, at }, { signal });
  const { request, tokens } = prompt;
  const save = () => download(`prompt-${prompt.seq}.json`, JSON.stringify(request, null, 2));
  const count = [prompt.counted ? tr("The provider counted {count} tokens. Each part's share is an estimate.", { count: number(tokens) }) : tr("About {count} tokens, by our estimate.", { count: number(tokens) }), prompt.cached_tokens > 0 && tr("{count} came from the cache.", { count: number(prompt.cached_tokens) })];
  const body = h("div.stack.sessions-prompt",
    h("div.row", badge(request.model, "accent"), h("span.muted.grow", time(prompt.time)), button(tr("Save as JSON"), save, { icon: "download", kind: "small" })),
    prompt.redacted && notice(tr("Some of this came from a session that has since been forgotten, and is left out."), "warn"),
    h("section", h("h3", tr("What fills it")), h("p.muted.small", count.filter(Boolean).join(" ")), composition(prompt)),
    h("section", h("h3", tr("Messages")), request.messages.map((message, index) => messageRow(message, prompt.messages[index], index === request.messages.length - 1))),
    request.tools.length > 0 && h("section", h("h3", tr("Tools offered ({count})", { count: request.tools.length })), request.tools.map(toolRow)));
  dialog({ title: tr("The prompt, as it was sent"), wide: true, body });
}

function composition({ parts, tokens }) {
  const grouped = parts.toSorted((a, b) => PARTS.indexOf(a.part) - PARTS.indexOf(b.part));
  return [
    h("div.shares", { "aria-hidden": true }, grouped.map((each) => h("span", { style: { ...tone(each.part), "flex-grow": each.tokens } }))),
    h("ul.parts", parts.map((each) => h("li", dot(each.part),
      h("span.grow.truncate", PART_NAMES[each.part], " ", h("span.muted", each.name)),
      h("span.number", number(each.tokens)), h("span.number.muted.share", `${Math.round((100 * each.tokens) / tokens)}%`)))),
  ];
}

function messageRow({ role, content, ...rest }, { part, tokens }, open) {
  const text = typeof content === "string" ? content : JSON.stringify(content, null, 2);
  const preview = text || (rest.tool_calls ?? []).map((call) => call.function.name).join(", ");
  return h("details", { open },
    h("summary", dot(part), h("strong", role), h("span.muted.truncate.grow", preview.slice(0, PREVIEW)), h("span.number.muted", number(tokens))),
    text ? h("pre", text) : null, Object.keys(rest).length > 0 && h("pre.muted", JSON.stringify(rest, null, 2)));
}

function toolRow(tool) {
  return h("details",
    h("summary", dot("tools"), h("strong", tool.function.name), h("span.muted.truncate.grow", tool.function.description)),
    h("pre", JSON.stringify(tool, null, 2)));
}
