import { ago, avatar, badge, budgetUse, card, compact, dateTime, duration, empty, fill, h, header, href, icon, live, meter, money, notice, number, stat, table, tr, trn } from "../kit.js";

const SCOPES = { everyone: tr("Everyone"), others: tr("Other people and groups") };
const PERIODS = { day: tr("today"), month: tr("this month"), tokens: tr("unpriced tokens today") };
const ACTIVITIES = {
  model: tr("Thinking"),
  tool: tr("Using a tool"),
  approval: tr("Needs approval"),
  starting: tr("Starting"),
};
const FAILURES = { turn: tr("Turn"), model: tr("Model call"), delivery: tr("Delivery"), job: tr("Schedule") };
const SERVICES = {
  "terminal-bridge": tr("HTTP and devices"),
  router: tr("Router"),
  "agent-runner": tr("Agents"),
  memory: tr("Memory"),
  "channel-telegram": tr("Telegram"),
};
const CHANNEL_STATES = {
  starting: tr("Starting"),
  connected: tr("Connected"),
  failing: tr("Failing"),
  stopped: tr("Stopped"),
  disabled: tr("Disabled"),
};
const CHANNEL_TONES = { connected: "good", starting: "info", failing: "bad", stopped: "bad" };
// Sessions that Clawbus makes for itself, which nobody can chat in.
const RESERVED = /^agent:[^:]+:(subagent|cron|acp|hook|colleague):/;

const unknown = () => h("p.muted", tr("The memory service is not answering, so this is not known."));
const list = (items) => h("ul.list", items.map((item) => h("li", item)));

const named = (budget) => ({ who: budget.name || SCOPES[budget.scope], when: PERIODS[budget.kind] });

/** All that needs the owner now. */
function problems({ away, services, channels, spending, failures, answered_at, alerts }) {
  if (away) return [tr("The gateway is not answering, so what is shown here is old. Run clawbus gateway status.")];
  const down = Object.keys(services).filter((name) => !services[name]);
  const failed = failures?.failures.find((each) => each.kind === "turn" && ["model", "budget"].includes(each.fault) && each.seq > answered_at);
  return [
    down.length && tr("Not running: {names}. See the gateway's output.", { names: down.join(", ") }),
    failed && tr("The latest turn failed, {when}: {reason}", { when: ago(failed.time), reason: failed.reason }),
    ...channels.filter((each) => each.state === "failing").map((each) => tr("The Telegram bot {name} is failing: {cause}", { name: each.name ?? each.account, cause: each.cause })),
    ...(spending?.budgets ?? []).filter((each) => each.used && each.used >= each.limit).map((each) => tr("A budget is spent: {who}, {when}. Raise it in clawbus.json, or wait until it starts again.", named(each))),
    ...(alerts ?? []).map((each) => each.text),
  ].filter(Boolean);
}

function health(report) {
  const found = problems(report);
  return found.length ? h("div.stack.problems", found.map((text) => notice(text, "bad"))) : null;
}

function figures({ spending, queues }) {
  const { today, month } = spending ?? {};
  const spent = (label, total) => stat(label, money(total && (total.calls ? total.usd : 0)), total && trn("{count} model call", "{count} model calls", total.calls));
  const lag = Math.max(0, ...queues.map((queue) => queue.lag_seconds));
  const waiting = queues.reduce((sum, queue) => sum + queue.waiting, 0);
  return h("div.grid.stats",
    spent(tr("Spent today"), today), spent(tr("Spent this month"), month),
    stat(tr("Tokens today"), today ? compact(today.input_tokens + today.output_tokens) : "–", today && tr("{n} from the cache", { n: compact(today.cached_tokens) })),
    stat(tr("Queue lag"), waiting ? duration(lag) : tr("None"), waiting ? tr("{count} waiting", { count: number(waiting) }) : tr("Nothing is waiting")));
}

function running({ running }) {
  const row = (turn) => [
    avatar(turn.agent_id),
    h("div.grow",
      h("a.title.truncate", { href: href("sessions", turn.session_key) }, turn.session_key),
      h("div.muted.small.truncate", [turn.name, duration(Math.max(0, Date.now() - new Date(turn.started_at)) / 1000)].filter(Boolean).join(" · "))),
    badge(ACTIVITIES[turn.doing], turn.doing === "approval" ? "warn" : "info"),
    turn.doing === "approval" && !RESERVED.test(turn.session_key) && h("a.button.small", { href: href("chat", turn.session_key) }, tr("Answer")),
  ];
  if (!running) return card(tr("Running now"), unknown());
  return card(tr("Running now"), running.turns.length ? list(running.turns.map(row)) : empty("check", tr("Nothing is running"), tr("Turns show here while agents work on them.")));
}

function budgets({ spending }) {
  const row = (budget) => {
    const { share, tone, used, limit } = budgetUse(budget);
    const { who, when } = named(budget);
    return h("div.budget",
      h("div.row", h("span.grow", h("b", who), " ", h("span.muted", when)), h("span.number", used, h("span.muted", ` / ${limit}`))),
      meter(share, tone, `${who} ${when}`));
  };
  const title = [tr("Budgets"), h("a.small", { href: href("costs") }, tr("All costs"))];
  if (!spending) return card(title, unknown());
  return card(title, spending.budgets.length ? h("div.stack", spending.budgets.map(row)) : empty("costs", tr("No budget is set"), tr("Set budget.dailyUsd in clawbus.json to cap spending.")));
}

function failures({ failures }) {
  const row = (failure) => h("div.grow",
    h("div.row",
      badge(FAILURES[failure.kind], failure.kind === "model" ? "warn" : "bad"),
      failure.session_key ? h("a.title.grow.truncate", { href: href("sessions", failure.session_key) }, failure.session_key) : h("span.grow.truncate", failure.name),
      h("time.muted.small", { title: dateTime(failure.time) }, ago(failure.time))),
    h("p.reason.muted", { title: failure.reason }, failure.reason));
  if (!failures) return card(tr("Recent failures"), unknown());
  return card(tr("Recent failures"), failures.failures.length ? list(failures.failures.map(row)) : empty("check", tr("No failures in the last seven days")));
}

function services(report) {
  const { away, services } = report;
  if (away) return card(tr("Services"), h("p.muted", tr("Stopped")));
  const row = ([name, up]) => [h("span.dot", { class: up ? "good" : "bad" }), h("span.grow", { title: name }, SERVICES[name] ?? name), h("span.muted.small", up ? tr("Up") : tr("Stopped"))];
  return card([tr("Services"), !problems(report).length && badge(tr("All services are up"), "good")], list(Object.entries(services).map(row)));
}

function channels({ channels }) {
  const row = (channel) => [
    h("div.grow", h("div.truncate", `Telegram · ${channel.name ?? channel.account}`), channel.cause && h("p.reason.muted", channel.cause)),
    badge(CHANNEL_STATES[channel.state], CHANNEL_TONES[channel.state]),
  ];
  const none = () => empty("chat", tr("No bot is connected"), tr("Reach your agents from Telegram:"), h("code", "clawbus channels add telegram"));
  return card(tr("Channels"), channels.length ? list(channels.map(row)) : none());
}

function queues({ queues }) {
  return card(tr("Queues"), table([
    { title: tr("Queue"), cell: (queue) => h("div.queue.truncate", { title: queue.name }, queue.name) },
    { title: tr("Waiting"), class: "number", cell: (queue) => number(queue.waiting) },
    { title: tr("Taken"), class: "number", cell: (queue) => number(queue.working) },
    { title: tr("Lag"), class: "number", cell: (queue) => (queue.waiting ? duration(queue.lag_seconds) : "–") },
  ], queues));
}

export default function (view, { signal }) {
  const slots = new Map([health, figures, running, budgets, failures, services, channels, queues].map((part) => [part, h("div")]));
  const column = (...parts) => h("div.stack", parts.map((part) => slots.get(part)));
  const page = [
    header(tr("Overview"), tr("What your team is doing, and whether anything needs you."), h("a.button.primary", { href: href("chat") }, icon("chat"), tr("Start a chat"))),
    column(health, figures),
    h("div.columns", column(running, budgets, failures), column(services, channels, queues)),
  ];
  let latest;
  const draw = (report) => slots.forEach((slot, part) => redraw(slot, part(report)));
  addEventListener("connection", (event) => latest && !event.detail && draw({ ...latest, away: true }), { signal });
  return new Promise((drawn, failed) => {
    live("overview/watch", {}, (report) => {
      draw((latest = report));
      if (!view.firstChild) fill(view, page);
      drawn();
    }, signal).catch(failed);
  });
}

/** Leaves a part alone unless it has changed, and keeps the keyboard's place in it. */
function redraw(slot, content) {
  if (content?.isEqualNode(slot.firstChild)) return;
  const focused = [...slot.querySelectorAll("a")].indexOf(document.activeElement);
  fill(slot, content).querySelectorAll("a")[focused]?.focus({ preventScroll: true });
}
