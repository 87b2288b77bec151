// A session's events, in one card for each run of events that the same message caused.
import { api, badge, button, compact, dateTime, dialog, fill, h, href, icon, markdown, money, time, tr } from "../../kit.js";
import { fork } from "./again.js";
import { showPrompt } from "./prompt.js";
import { showWaterfall } from "./waterfall.js";

const ICONS = {
  message: "user", delegated: "team", work: "team", answer: "model", housekeeping: "model", tool: "tool", failure: "alert",
  command: "check", approval: "lock", note: "file", summary: "memory", fork: "fork", rerun: "refresh",
};
const KINDS = {
  delegated: tr("From the agent"),
  housekeeping: tr("Housekeeping"),
  failure: tr("Failed"),
  command: tr("Command"),
  approval: tr("Asked for approval"),
  work: tr("Handed to"),
  note: tr("Added to the prompt"),
  summary: tr("History summarised"),
  fork: tr("Forked from"),
  rerun: tr("Rerun of"),
};
const OUTCOMES = { error: tr("Error"), unknown: tr("Outcome unknown"), skipped: tr("Skipped") };
const FOLDED = new Set(["tool", "note", "summary", "housekeeping"]);
const PREVIEW = 200;

export class Timeline {
  element = h("div.stack.timeline");
  newest = 0;

  constructor(key, signal) {
    Object.assign(this, { key, signal });
    // A message's cost spans other sessions, so it is asked for only once its card is in view.
    this.watcher = new IntersectionObserver((seen) => seen.filter((each) => each.isIntersecting).forEach(({ target }) => this.price(target)));
    signal.addEventListener("abort", () => this.watcher.disconnect());
  }

  append(events) {
    for (const event of events) {
      let group = this.element.lastElementChild;
      if (group?.cause !== event.cause) this.element.append((group = this.group(event)));
      group.rows.append(this.row(event));
      group.last = this.newest = event.seq;
      if (event.type === "turn.ended" || event.has_prompt) this.watcher.observe(group);
    }
  }

  prepend(events) {
    for (const event of events.toReversed()) {
      let group = this.element.firstElementChild;
      if (group?.cause !== event.cause) this.element.prepend((group = this.group(event)));
      group.rows.prepend(this.row(event));
      if (event.has_prompt) this.watcher.observe(group);
    }
  }

  reveal(seq) {
    const row = [...this.element.querySelectorAll(".event:not(.bookkeeping)")].findLast((each) => each.seq <= seq);
    row?.classList.add("sought");
    row?.scrollIntoView({ block: "center" });
  }

  async price(group) {
    this.watcher.unobserve(group);
    const { usd } = await api.get("sessions/cost", { cause: group.cause }, { signal: this.signal });
    fill(group.cost, usd != null && money(usd)).title = tr("For this message, by all agents");
  }

  group({ cause, seq, time: moment }) {
    const rows = h("ol"), cost = h("strong.cost");
    const group = h("section.card.turn",
      h("header", h("span.muted.small.grow", dateTime(moment)), cost,
        button(tr("Steps"), () => showWaterfall(cause, this.signal), { icon: "sessions", kind: "small" }),
        button(tr("Fork here"), () => fork(this.key, group.last), { icon: "fork", kind: "small ghost", iconOnly: true })),
      rows);
    return Object.assign(group, { cause, rows, cost, last: seq });
  }

  row(event) {
    const { kind, seq } = event;
    const label = ["message", "answer", "tool"].includes(kind) ? null : kind ? KINDS[kind] : event.type;
    const link = event.link && h("a.truncate", { href: href("sessions", event.link, { at: event.link_at }) }, event.name ?? event.link);
    const heading = h("div.heading",
      label && h(kind ? "strong" : "span.mono.truncate", label),
      link || (event.name && h(label ? "span.muted.truncate" : "strong.truncate", event.name)),
      event.outcome && event.outcome !== "ok" && badge(OUTCOMES[event.outcome], event.outcome === "error" ? "bad" : "warn"),
      event.input_tokens > 0 && h("span.muted.small.wide-only", tr("{input} in · {output} out", { input: compact(event.input_tokens), output: compact(event.output_tokens) })),
      h("span.grow"),
      event.has_prompt && button(tr("Prompt"), () => showPrompt(this.key, seq, this.signal), { kind: "small ghost", icon: "file" }),
      button(time(event.time), () => this.showEvent(event), { kind: "small ghost moment", title: tr("Event {seq}", { seq }) }));
    const row = h("li.event", { class: kind ?? "bookkeeping" }, h("span.marker", kind && icon(ICONS[kind])), h("div.grow", heading, this.body(event)));
    return Object.assign(row, { seq });
  }

  body(event) {
    const show = (text) => (event.kind === "answer" ? markdown(text) : h(FOLDED.has(event.kind) ? "pre" : "p.prose", text));
    const showWhole = async () => fill(text, show((await this.fetch(event.seq)).text));
    const text = event.text && h("div", show(event.text), event.cut && button(tr("Show all"), showWhole, { kind: "small" }));
    return [
      text && (FOLDED.has(event.kind) ? h("details", h("summary.muted.truncate", event.text.slice(0, PREVIEW)), text) : text),
      event.files?.map((name) => h("p.muted.small", icon("attach"), name)),
      event.calls?.map((call) => h("details.call", h("summary.mono.truncate", h("strong", call.name), " ", call.arguments.slice(0, PREVIEW)), h("pre", call.arguments))),
    ].map((part) => part || null);
  }

  fetch(seq) {
    return api.get("sessions/event", { key: this.key, seq }, { signal: this.signal });
  }

  async showEvent({ seq, type }) {
    const { event, trace_id } = await this.fetch(seq);
    const body = [
      h("div.row", h("code", type), trace_id && h("span.muted.mono", `trace ${trace_id}`), h("span.grow"), button(tr("Fork here"), () => fork(this.key, seq), { icon: "fork", kind: "small" })),
      h("pre", JSON.stringify(event, null, 2)),
    ];
    dialog({ title: tr("Event {seq}", { seq }), wide: true, body });
  }
}
