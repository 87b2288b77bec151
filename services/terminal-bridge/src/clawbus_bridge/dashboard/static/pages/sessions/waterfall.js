// One message across all the agents that worked on it.
import { api, avatar, badge, compact, dialog, duration, fill, h, href, money, notice, number, stat, tr, trn } from "../../kit.js";
import { showPrompt } from "./prompt.js";

const REFRESH_MS = 2000;
const SETTLING_MS = 10000;
const NOTABLE_SHARE = 0.02;
const STEPS = {
  message: tr("Message"),
  report: tr("Report"),
  context: tr("Loading the context"),
  model: tr("Model"),
  tool: tr("Tool"),
  flush: tr("Saving notes"),
  summary: tr("Summarising"),
  approval: tr("Waiting for approval"),
  command: tr("Command"),
  reply: tr("Reply"),
};
const MODEL_STEPS = new Set(["model", "flush", "summary"]);
const sum = (steps, value) => steps.reduce((total, step) => total + (value(step) ?? 0), 0);

export async function showWaterfall(cause, signal) {
  const body = h("div.stack.sessions-waterfall");
  let drawn;
  async function draw() {
    const work = await api.get("sessions/waterfall", { cause }, { signal });
    // Drawing again would take the keyboard's focus away for nothing.
    if (drawn !== (drawn = JSON.stringify(work))) fill(body, work.steps.length ? [totals(work), chart(work, signal)] : notice(tr("The log holds no steps for this message.")));
    if (work.steps.some((step) => endOf(step) > Date.now() - SETTLING_MS)) setTimeout(() => body.isConnected && draw(), REFRESH_MS);
  }
  await draw();
  dialog({ title: tr("The steps of this message"), wide: true, body });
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
    saved_usd > 0 && tr("The cache saved {usd}", { usd: money(saved_usd) }),
    other_usd > 0 && tr("Speech and other calls: {usd}", { usd: money(other_usd) }),
    unpriced_calls > 0 && tr("Calls of unknown price: {count}", { count: unpriced_calls }),
  ];
  return h("div.grid.stats",
    stat(tr("Time"), duration(span(steps).length / 1000), tr("Model calls add up to {time}", { time: duration(sum(calls, seconds)) })),
    stat(tr("Cost"), money(usd), notes.filter(Boolean).join(" · ")),
    stat(tr("Tokens"), compact(input + output), tr("{input} in · {output} out", { input: compact(input), output: compact(output) })),
    stat(tr("Model calls"), number(calls.length), trn("by {count} agent", "by {count} agents", new Set(steps.map((step) => step.agent_id)).size)));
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
      ? { type: "button", title: tr("Prompt"), onclick: () => showPrompt(step.session, step.seq, signal) }
      : { href: href("sessions", step.session, { at: step.seq }) };
    const tokens = step.usage && tr("{input} in · {output} out", { input: compact(step.usage.input_tokens), output: compact(step.usage.output_tokens) });
    return h(isModel ? "button.step" : "a.step", { class: `${isModel ? "model" : step.kind}${step.failed ? " failed" : ""}`, ...attributes },
      h("span.label",
        h("span.title", h("strong", STEPS[step.kind]), h("span.truncate", step.name), step.failed && badge(tr("Failed"), "bad"), step === dearest && badge(tr("Costliest"), "warn")),
        h("span.muted.small.truncate", [tokens, step.detail].filter(Boolean).join(" · "))),
      h("span.track", h("span.bar", { style: { "margin-left": percent(startOf(step) - start), width: percent(endOf(step) - startOf(step)) } })),
      h("span.number.muted", step.end ? duration(seconds(step)) : tr("running")),
      h("span.number", isModel && money(step.usd)));
  };
  const lanes = [...Map.groupBy(steps, (step) => step.session)].map(([key, own]) => h("section.lane",
    h("header", avatar(own[0].agent_id), h("strong", own[0].agent_id), h("a.small.truncate.grow", { href: href("sessions", key, { at: own[0].seq }) }, key),
      own.some((step) => step.usd != null) && h("strong.number", money(sum(own, (step) => step.usd)))),
    own.filter(matters).map(row)));
  const axis = h("div.step.axis.muted.small", h("span", tr("Step")), h("span.ticks", h("span", "0"), h("span", duration(length / 1000))), h("span.number", tr("Time")), h("span.number", tr("Cost")));
  return h("div", axis, lanes);
}
