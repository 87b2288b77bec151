// A model request as it was sent, and what fills it.
import { api, badge, button, dialog, download, h, notice, number, time } from "../../kit.js";
import { t } from "./strings.js";

const PARTS = ["system", "tools", "history", "workspace", "results", "recall", "notes", "summary"];
const PREVIEW = 200;
const tone = (part) => ({ "--tone": `var(--chart-${PARTS.indexOf(part) + 1})` });
const dot = (part) => h("span.dot", { style: tone(part) });

export async function showPrompt(key, at, signal) {
  const prompt = await api.get("sessions/prompt", { key, at }, { signal });
  const { request, tokens } = prompt;
  const save = () => download(`prompt-${prompt.seq}.json`, JSON.stringify(request, null, 2));
  const count = [t(prompt.counted ? "counted" : "estimated", { count: number(tokens) }), prompt.cached_tokens > 0 && t("cached", { count: number(prompt.cached_tokens) })];
  const body = h("div.stack.sessions-prompt",
    h("div.row", badge(request.model, "accent"), h("span.muted.grow", time(prompt.time)), button(t("save"), save, { icon: "download", kind: "small" })),
    prompt.redacted && notice(t("redacted"), "warn"),
    h("section", h("h3", t("fills")), h("p.muted.small", count.filter(Boolean).join(" ")), composition(prompt)),
    h("section", h("h3", t("sent")), request.messages.map((message, index) => messageRow(message, prompt.messages[index], index === request.messages.length - 1))),
    request.tools.length > 0 && h("section", h("h3", t("offered", { count: request.tools.length })), request.tools.map(toolRow)));
  dialog({ title: t("promptTitle"), wide: true, body });
}

function composition({ parts, tokens }) {
  const grouped = parts.toSorted((a, b) => PARTS.indexOf(a.part) - PARTS.indexOf(b.part));
  return [
    h("div.shares", { "aria-hidden": true }, grouped.map((each) => h("span", { style: { ...tone(each.part), "flex-grow": each.tokens } }))),
    h("ul.parts", parts.map((each) => h("li", dot(each.part),
      h("span.grow.truncate", t(`part.${each.part}`), " ", h("span.muted", each.name)),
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
