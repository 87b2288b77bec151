// One message across all the agents that worked on it.
import { api, avatar, badge, compact, dialog, duration, fill, h, href, money, notice, number, stat } from "../../kit.js";
import { showPrompt } from "./prompt.js";
import { t } from "./strings.js";

const REFRESH_MS = 2000;
const SETTLING_MS = 10000;
const NOTABLE_SHARE = 0.02;
const MODEL_STEPS = new Set(["model", "flush", "summary"]);
const sum = (steps, value) => steps.reduce((total, step) => total + (value(step) ?? 0), 0);

export async function showWaterfall(cause, signal) {
  const body = h("div.stack.sessions-waterfall");
  let drawn;
  async function draw() {
    const work = await api.get("sessions/waterfall", { cause }, { signal });
    // Drawing again would take the keyboard's focus away for nothing.
    if (drawn !== (drawn = JSON.stringify(work))) fill(body, work.steps.length ? [totals(work), chart(work, signal)] : notice(t("noSteps")));
    if (work.steps.some((step) => endOf(step) > Date.now() - SETTLING_MS)) setTimeout(() => body.isConnected && draw(), REFRESH_MS);
  }
  await draw();
  dialog({ title: t("waterfall"), wide: true, body });
}

const startOf = (step) => Date.parse(step.start);
const endOf = (step) => (step.end ? Date.parse(step.end) : Math.max(Date.now(), startOf(step)));
const seconds = (step) => (endOf(step) - startOf(step)) / 1000;

function span(steps) {
  const start = Math.min(...steps.map(startOf));
  return { start, length: Math.max(Math.max(...steps.map(endOf)) - start, 1) };
}

function totals({ steps, usd, saved_usd, other_usd, unpriced_calls }) {
  const calls = steps.filter((step) => MODEL_STEPS.has(step.kind));
  const [input, output] = ["input_tokens", "output_tokens"].map((name) => sum(calls, (step) => step.usage?.[name]));
  const notes = [
    saved_usd > 0 && t("saved", { usd: money(saved_usd) }),
    other_usd > 0 && t("other", { usd: money(other_usd) }),
    unpriced_calls > 0 && t("unpriced", { count: unpriced_calls }),
  ];
  return h("div.grid.stats",
    stat(t("time"), duration(span(steps).length / 1000), t("inModels", { time: duration(sum(calls, seconds)) })),
    stat(t("cost"), money(usd), notes.filter(Boolean).join(" · ")),
    stat(t("tokensLabel"), compact(input + output), t("inOut", { input: compact(input), output: compact(output) })),
    stat(t("modelCalls"), number(calls.length), t("agents", { count: new Set(steps.map((step) => step.agent_id)).size })));
}

function chart({ steps }, signal) {
  const { start, length } = span(steps);
  const paid = steps.filter((step) => step.usd > 0);
  const dearest = paid.length > 1 && paid.reduce((most, step) => (step.usd > most.usd ? step : most));
  const percent = (ms) => `${(100 * ms) / length}%`;
  const matters = (step) => step.kind !== "context" || step.failed || !step.end || endOf(step) - startOf(step) > length * NOTABLE_SHARE;
  const row = (step) => {
    const isModel = MODEL_STEPS.has(step.kind);
    const attributes = isModel
      ? { type: "button", title: t("prompt"), onclick: () => showPrompt(step.session, step.seq, signal) }
      : { href: href("sessions", step.session, { at: step.seq }) };
    const tokens = step.usage && t("inOut", { input: compact(step.usage.input_tokens), output: compact(step.usage.output_tokens) });
    return h(isModel ? "button.step" : "a.step", { class: `${isModel ? "model" : step.kind}${step.failed ? " failed" : ""}`, ...attributes },
      h("span.label",
        h("span.title", h("strong", t(`step.${step.kind}`)), h("span.truncate", step.name), step.failed && badge(t("kind.failure"), "bad"), step === dearest && badge(t("dearest"), "warn")),
        h("span.muted.small.truncate", [tokens, step.detail].filter(Boolean).join(" · "))),
      h("span.track", h("span.bar", { style: { "margin-left": percent(startOf(step) - start), width: percent(endOf(step) - startOf(step)) } })),
      h("span.number.muted", step.end ? duration(seconds(step)) : t("running")),
      h("span.number", isModel && money(step.usd)));
  };
  const lanes = [...Map.groupBy(steps, (step) => step.session)].map(([key, own]) => h("section.lane",
    h("header", avatar(own[0].agent_id), h("strong", own[0].agent_id), h("a.small.truncate.grow", { href: href("sessions", key, { at: own[0].seq }) }, key),
      own.some((step) => step.usd != null) && h("strong.number", money(sum(own, (step) => step.usd)))),
    own.filter(matters).map(row)));
  const axis = h("div.step.axis.muted.small", h("span", t("step")), h("span.ticks", h("span", "0"), h("span", duration(length / 1000))), h("span.number", t("time")), h("span.number", t("cost")));
  return h("div", axis, lanes);
}
