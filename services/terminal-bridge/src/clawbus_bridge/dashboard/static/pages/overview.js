import { ago, avatar, badge, card, compact, dateTime, duration, empty, fill, h, header, href, icon, live, meter, money, notice, number, standing, stat, table, translator } from "../kit.js";

const t = translator({
  en: {
    title: "Overview", subtitle: "What your team is doing, and whether anything needs you.", chat: "Start a chat",
    healthy: "All services are up", down: "Not running: {names}. See the gateway's output.",
    away: "The gateway is not answering, so what is shown here is old. Run clawbus gateway status.",
    botFails: "The Telegram bot {name} is failing: {cause}", turnFailed: "The latest turn failed, {when}: {reason}",
    budgetSpent: "A budget is spent: {who}, {when}. Raise it in clawbus.json, or wait until it starts again.",
    unknown: "The memory service is not answering, so this is not known.",
    today: "Spent today", month: "Spent this month", tokens: "Tokens today", lag: "Queue lag",
    calls: ({ n }) => `${number(n)} model call${n === 1 ? "" : "s"}`, cached: "{n} from the cache",
    waitingNow: ({ n }) => (n ? `${number(n)} waiting` : "Nothing is waiting"), none: "None",
    running: "Running now", idle: "Nothing is running", idleHint: "Turns show here while agents work on them.",
    model: "Thinking", tool: "Using a tool", approval: "Needs approval", starting: "Starting", answer: "Answer",
    budgets: "Budgets", costs: "All costs", everyone: "Everyone", others: "Other people and groups", noBudget: "No budget is set", noBudgetHint: "Set budget.dailyUsd in clawbus.json to cap spending.",
    "kind.day": "today", "kind.month": "this month", "kind.tokens": "unpriced tokens today",
    failures: "Recent failures", noFailures: "No failures in the last seven days",
    "failed.turn": "Turn", "failed.model": "Model call", "failed.delivery": "Delivery", "failed.job": "Schedule",
    services: "Services", up: "Up", stopped: "Stopped",
    "terminal-bridge": "HTTP and devices", router: "Router", "agent-runner": "Agents", memory: "Memory", "channel-telegram": "Telegram",
    channels: "Channels", noChannels: "No bot is connected", noChannelsHint: "Reach your agents from Telegram:",
    connected: "Connected", failing: "Failing", disabled: "Disabled",
    queues: "Queues", queue: "Queue", waiting: "Waiting", working: "Taken", behind: "Lag",
  },
  zh: {
    title: "概览", subtitle: "团队正在做什么，有没有需要你处理的事。", chat: "开始对话",
    healthy: "所有服务运行正常", down: "未运行：{names}。请查看网关的输出。",
    away: "网关没有响应，这里显示的是旧内容。请运行 clawbus gateway status。",
    botFails: "Telegram 机器人 {name} 出现故障：{cause}", turnFailed: "最近一个回合失败了（{when}）：{reason}",
    budgetSpent: "预算已用完：{who}，{when}。可在 clawbus.json 中调高，或等它重新开始计算。",
    unknown: "记忆服务没有响应，暂时无法得知。",
    today: "今日花费", month: "本月花费", tokens: "今日 token", lag: "队列延迟",
    calls: ({ n }) => `${number(n)} 次模型调用`, cached: "{n} 来自缓存",
    waitingNow: ({ n }) => (n ? `${number(n)} 项在等待` : "没有积压"), none: "无",
    running: "正在运行", idle: "当前没有任务", idleHint: "智能体工作时，进行中的回合会显示在这里。",
    model: "思考中", tool: "使用工具", approval: "等待批准", starting: "启动中", answer: "去处理",
    budgets: "预算", costs: "全部费用", everyone: "全部", others: "其他人和群组", noBudget: "没有设置预算", noBudgetHint: "在 clawbus.json 中设置 budget.dailyUsd 以限制花费。",
    "kind.day": "今日", "kind.month": "本月", "kind.tokens": "今日未定价 token",
    failures: "最近的失败", noFailures: "最近七天没有失败",
    "failed.turn": "回合", "failed.model": "模型调用", "failed.delivery": "投递", "failed.job": "定时任务",
    services: "服务", up: "正常", stopped: "已停止",
    "terminal-bridge": "HTTP 与设备", router: "路由", "agent-runner": "智能体", memory: "记忆", "channel-telegram": "Telegram",
    channels: "渠道", noChannels: "还没有连接机器人", noChannelsHint: "通过 Telegram 联系你的智能体：",
    connected: "已连接", failing: "故障", disabled: "已停用",
    queues: "队列", queue: "队列", waiting: "等待", working: "已领取", behind: "延迟",
  },
});
const CHANNEL_TONES = { connected: "good", starting: "info", failing: "bad", stopped: "bad" };
// Sessions that Clawbus makes for itself, which nobody can chat in.
const RESERVED = /^agent:[^:]+:(subagent|cron|acp|hook|colleague):/;

const unknown = () => h("p.muted", t("unknown"));
const list = (items) => h("ul.list", items.map((item) => h("li", item)));

const named = (budget) => ({ who: budget.name || t(budget.scope), when: t(`kind.${budget.kind}`) });

/** All that needs the owner now. */
function problems({ away, services, channels, spending, failures, answered_at, troubles }) {
  if (away) return [t("away")];
  const down = Object.keys(services).filter((name) => !services[name]);
  const failed = failures?.failures.find((each) => each.kind === "turn" && ["model", "budget"].includes(each.fault) && each.seq > answered_at);
  return [
    down.length && t("down", { names: down.join(", ") }),
    failed && t("turnFailed", { when: ago(failed.time), reason: failed.reason }),
    ...channels.filter((each) => each.state === "failing").map((each) => t("botFails", { name: each.name ?? each.account, cause: each.cause })),
    ...(spending?.budgets ?? []).filter((each) => each.used && each.used >= each.limit).map((each) => t("budgetSpent", named(each))),
    ...(troubles ?? []).map((each) => each.text),
  ].filter(Boolean);
}

function health(report) {
  const found = problems(report);
  return found.length ? h("div.stack.problems", found.map((text) => notice(text, "bad"))) : null;
}

function figures({ spending, queues }) {
  const { today, month } = spending ?? {};
  const spent = (label, total) => stat(label, money(total && (total.calls ? total.usd : 0)), total && t("calls", { n: total.calls }));
  const lag = Math.max(0, ...queues.map((queue) => queue.lag_seconds));
  const waiting = queues.reduce((sum, queue) => sum + queue.waiting, 0);
  return h("div.grid.stats",
    spent(t("today"), today), spent(t("month"), month),
    stat(t("tokens"), today ? compact(today.input_tokens + today.output_tokens) : "–", today && t("cached", { n: compact(today.cached_tokens) })),
    stat(t("lag"), waiting ? duration(lag) : t("none"), t("waitingNow", { n: waiting })));
}

function running({ running }) {
  const row = (turn) => [
    avatar(turn.agent_id),
    h("div.grow",
      h("a.title.truncate", { href: href("sessions", turn.session_key) }, turn.session_key),
      h("div.muted.small.truncate", [turn.name, duration(Math.max(0, Date.now() - new Date(turn.started_at)) / 1000)].filter(Boolean).join(" · "))),
    badge(t(turn.doing), turn.doing === "approval" ? "warn" : "info"),
    turn.doing === "approval" && !RESERVED.test(turn.session_key) && h("a.button.small", { href: href("chat", turn.session_key) }, t("answer")),
  ];
  if (!running) return card(t("running"), unknown());
  return card(t("running"), running.turns.length ? list(running.turns.map(row)) : empty("check", t("idle"), t("idleHint")));
}

function budgets({ spending }) {
  const row = (budget) => {
    const { share, tone, used, limit } = standing(budget);
    const { who, when } = named(budget);
    return h("div.budget",
      h("div.row", h("span.grow", h("b", who), " ", h("span.muted", when)), h("span.number", used, h("span.muted", ` / ${limit}`))),
      meter(share, tone, `${who} ${when}`));
  };
  const title = [t("budgets"), h("a.small", { href: href("costs") }, t("costs"))];
  if (!spending) return card(title, unknown());
  return card(title, spending.budgets.length ? h("div.stack", spending.budgets.map(row)) : empty("costs", t("noBudget"), t("noBudgetHint")));
}

function failures({ failures }) {
  const row = (failure) => h("div.grow",
    h("div.row",
      badge(t(`failed.${failure.kind}`), failure.kind === "model" ? "warn" : "bad"),
      failure.session_key ? h("a.title.grow.truncate", { href: href("sessions", failure.session_key) }, failure.session_key) : h("span.grow.truncate", failure.name),
      h("time.muted.small", { title: dateTime(failure.time) }, ago(failure.time))),
    h("p.reason.muted", { title: failure.reason }, failure.reason));
  if (!failures) return card(t("failures"), unknown());
  return card(t("failures"), failures.failures.length ? list(failures.failures.map(row)) : empty("check", t("noFailures")));
}

function services(report) {
  const { away, services } = report;
  if (away) return card(t("services"), h("p.muted", t("stopped")));
  const row = ([name, up]) => [h("span.dot", { class: up ? "good" : "bad" }), h("span.grow", { title: name }, t(name)), h("span.muted.small", t(up ? "up" : "stopped"))];
  return card([t("services"), !problems(report).length && badge(t("healthy"), "good")], list(Object.entries(services).map(row)));
}

function channels({ channels }) {
  const row = (channel) => [
    h("div.grow", h("div.truncate", `Telegram · ${channel.name ?? channel.account}`), channel.cause && h("p.reason.muted", channel.cause)),
    badge(t(channel.state), CHANNEL_TONES[channel.state]),
  ];
  const none = () => empty("chat", t("noChannels"), t("noChannelsHint"), h("code", "clawbus channels add telegram"));
  return card(t("channels"), channels.length ? list(channels.map(row)) : none());
}

function queues({ queues }) {
  return card(t("queues"), table([
    { title: t("queue"), cell: (queue) => h("div.queue.truncate", { title: queue.name }, queue.name) },
    { title: t("waiting"), class: "number", cell: (queue) => number(queue.waiting) },
    { title: t("working"), class: "number", cell: (queue) => number(queue.working) },
    { title: t("behind"), class: "number", cell: (queue) => (queue.waiting ? duration(queue.lag_seconds) : "–") },
  ], queues));
}

export default function (view, { signal }) {
  const slots = new Map([health, figures, running, budgets, failures, services, channels, queues].map((part) => [part, h("div")]));
  const column = (...parts) => h("div.stack", parts.map((part) => slots.get(part)));
  const page = [
    header(t("title"), t("subtitle"), h("a.button.primary", { href: href("chat") }, icon("chat"), t("chat"))),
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
