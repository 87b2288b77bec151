import { ago, api, badge, button, card, confirm, dateTime, dialog, empty, field, fill, h, header, icon, markdown, notice, toast, translator } from "../kit.js";

const t = translator({
  en: {
    title: "Schedules",
    subtitle: "Reminders, and work that your agents do on time.",
    new: "New schedule",
    none: "Nothing is scheduled",
    noneHelp: "Add a reminder or a regular task here, or just tell an agent: “Remind me at eight to water the plants.”",
    "kind.reminder": "Reminder",
    "kind.isolated": "Task",
    "kind.main": "Task in the chat",
    "kind.heartbeat": "Heartbeat",
    "help.reminder": "Sent as you write it. No model is called.",
    "help.isolated": "The agent does it without the chat’s history, and sends the result.",
    "help.main": "The agent does it with the chat’s history, and answers there.",
    "help.heartbeat": "The agent goes through HEARTBEAT.md in its workspace. Empty that file to stop it.",
    "status.running": "Running",
    "status.ok": "Done",
    "status.silent": "Nothing to report",
    "status.stopped": "Stopped",
    "status.failed": "Failed",
    "status.undelivered": "Not delivered",
    late: "Late",
    paused: "Paused",
    next: "Next run",
    last: "Last run",
    never: "Not yet",
    noMore: "No more",
    to: "Send to",
    nowhere: "No chat",
    result: "Result",
    run: "Run now",
    started: "Started. Its own times stay as they are.",
    remove: "Remove",
    removeAsk: "Remove this schedule?",
    removeHelp: "“{name}” will not run again.",
    message: "Message",
    kind: "Kind",
    repeat: "Repeats",
    "repeat.once": "Only once",
    "repeat.daily": "Every day",
    "repeat.weekdays": "On weekdays",
    "repeat.every": "At an interval",
    "repeat.cron": "By a cron expression",
    "when.once": "Date and time",
    "when.daily": "Time",
    "when.weekdays": "Time",
    "when.every": "Interval",
    "when.cron": "Expression",
    once: "Once",
    daily: "Every day at {time}",
    weekdays: "On weekdays at {time}",
    every: ({ count, unit }) => `Every ${count === "1" ? "" : `${count} `}${{ d: "day", h: "hour", m: "minute", s: "second" }[unit]}${count === "1" ? "" : "s"}`,
    zoneHelp: "Times are in {tz}.",
    options: "More options",
    name: "Name",
    agent: "Agent",
    model: "Model",
    tz: "Time zone",
    usual: "Default",
    ownersChat: "Your own chat, or such as telegram:42",
    noChat: "You have no Telegram chat yet, so the result will be shown on this page.",
    add: "Add",
  },
  zh: {
    title: "定时任务",
    subtitle: "提醒，以及智能体按时完成的工作。",
    new: "新建定时任务",
    none: "还没有定时任务",
    noneHelp: "在这里添加提醒或例行任务，也可以直接对智能体说：“八点提醒我浇花。”",
    "kind.reminder": "提醒",
    "kind.isolated": "任务",
    "kind.main": "对话内任务",
    "kind.heartbeat": "心跳",
    "help.reminder": "原样发送，不调用模型。",
    "help.isolated": "智能体不带聊天记录单独执行，再把结果发给你。",
    "help.main": "智能体带着聊天记录执行，并在原对话里回复。",
    "help.heartbeat": "智能体定期检查工作区里的 HEARTBEAT.md，清空该文件即可停止。",
    "status.running": "运行中",
    "status.ok": "已完成",
    "status.silent": "无需汇报",
    "status.stopped": "已停止",
    "status.failed": "失败",
    "status.undelivered": "未送达",
    late: "有延迟",
    paused: "已暂停",
    next: "下次运行",
    last: "上次运行",
    never: "尚未运行",
    noMore: "不再运行",
    to: "发送到",
    nowhere: "不发送",
    result: "结果",
    run: "立即运行",
    started: "已开始运行，原定时间不变。",
    remove: "删除",
    removeAsk: "删除这个定时任务？",
    removeHelp: "“{name}”将不再运行。",
    message: "内容",
    kind: "类型",
    repeat: "重复",
    "repeat.once": "仅一次",
    "repeat.daily": "每天",
    "repeat.weekdays": "周一至周五",
    "repeat.every": "固定间隔",
    "repeat.cron": "cron 表达式",
    "when.once": "日期和时间",
    "when.daily": "时间",
    "when.weekdays": "时间",
    "when.every": "间隔",
    "when.cron": "表达式",
    once: "仅一次",
    daily: "每天 {time}",
    weekdays: "周一至周五 {time}",
    every: ({ count, unit }) => `每 ${count} ${{ d: "天", h: "小时", m: "分钟", s: "秒" }[unit]}`,
    zoneHelp: "时间按 {tz} 计算。",
    options: "更多选项",
    name: "名称",
    agent: "智能体",
    model: "模型",
    tz: "时区",
    usual: "默认",
    ownersChat: "默认发给你，也可填 telegram:42",
    noChat: "你还没有 Telegram 对话，结果会显示在本页。",
    add: "添加",
  },
});
const BROWSERS_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const LOOK_MS = 2000;
const SHOWN_TEXT = 200;
const TONES = { running: "info", ok: "good", stopped: "warn", failed: "bad", undelivered: "bad" };
const ICONS = { reminder: "clock", isolated: "model", main: "chat", heartbeat: "refresh" };
const onDays = (days) => (time) => ({ cron: `${Number(time.slice(3, 5))} ${Number(time.slice(0, 2))} * * ${days}` });
const REPEATS = {
  once: { input: { type: "datetime-local" }, options: (at) => ({ at }) },
  daily: { input: { type: "time", value: "08:00" }, options: onDays("*") },
  weekdays: { input: { type: "time", value: "08:00" }, options: onDays("1-5") },
  every: { input: { placeholder: "30m, 2h, 1d" }, options: (every) => ({ every }) },
  cron: { input: { placeholder: "0 8 * * MON" }, options: (cron) => ({ cron }) },
};

export default async function (view, { signal }) {
  const list = h("div.stack");
  let state;

  async function refresh() {
    const now = await api.get("schedules", {}, { signal });
    if (JSON.stringify(now) !== JSON.stringify(state)) {
      state = now;
      const focused = list.contains(document.activeElement) && document.activeElement.id;
      const soonest = (job) => (job.nextRunAt && !job.paused ? Date.parse(job.nextRunAt) : Number.MAX_SAFE_INTEGER);
      const jobs = now.jobs.toSorted((a, b) => soonest(a) - soonest(b));
      fill(list, jobs.length ? jobs.map((job) => jobCard(job, refresh)) : card(null, empty("schedules", t("none"), t("noneHelp"), adder())));
      if (focused) document.getElementById(focused)?.focus();
    }
    for (const moment of list.querySelectorAll("time")) moment.textContent = ago(moment.dateTime);
  }

  const adder = () => button(t("new"), async () => (await ask(state)) && refresh(), { icon: "plus", kind: "primary" });
  await refresh();
  fill(view, header(t("title"), t("subtitle"), adder()), list);
  const timer = setInterval(() => document.hidden || refresh().catch(() => {}), LOOK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}

function jobCard(job, refresh) {
  const last = job.lastRun;
  const address = `schedules/${encodeURIComponent(job.id)}`;
  const run = async () => {
    await api.post(`${address}/run`);
    toast(t("started"));
    await refresh();
  };
  const remove = async () => {
    if (!(await confirm(t("removeAsk"), t("removeHelp", job), t("remove")))) return;
    await api.delete(address);
    await refresh();
  };
  const fact = (label, ...value) => h("div", h("dt.muted.small", label), h("dd.row", value));
  const moment = (at) => h("time", { datetime: at, title: dateTime(at) });
  const isNear = job.nextRunAt && Date.parse(job.nextRunAt) - Date.now() < 7 * 86400e3;
  const message = job.kind === "heartbeat" ? t("help.heartbeat") : job.message + ([...job.message].length === SHOWN_TEXT ? "…" : "");
  return h("article.job.card.stack",
    h("header.row",
      h("span.job-kind", { class: job.kind === "reminder" ? "accent" : "info" }, icon(ICONS[job.kind])),
      h("div.grow", h("h2", job.name), h("p.muted.small", [t(`kind.${job.kind}`), inWords(job), job.kind !== "reminder" && job.agentId].filter(Boolean).join(" · "))),
      job.kind !== "heartbeat" && h("div.row",
        button(t("run"), run, { id: `run-${job.id}`, icon: "play", kind: "small", disabled: Boolean(job.paused) }),
        button(t("remove"), remove, { id: `remove-${job.id}`, icon: "trash", iconOnly: true, kind: "ghost small" }))),
    message !== job.name && h("p.prose", message),
    h("dl.grid",
      fact(t("next"), job.paused ? badge(t("paused"), "warn") : job.nextRunAt ? [moment(job.nextRunAt), isNear && h("span.muted.small", dateTime(job.nextRunAt))] : t("noMore")),
      fact(t("last"), last ? [badge(t(`status.${last.status}`), TONES[last.status]), last.late && badge(t("late"), "warn"), moment(last.at)] : t("never")),
      fact(t("to"), job.to ?? t("nowhere"))),
    job.paused && notice(job.paused, "warn"),
    last?.reason && notice(last.reason, TONES[last.status]),
    last?.result && h("div.job-result", { tabindex: 0 }, h("p.muted.small", t("result")), markdown(last.result)));
}

/** The router describes a schedule as "once at …", "every 5m" or "cron 0 8 * * * (zone)". */
function inWords({ schedule, tz }) {
  const isLocal = tz === BROWSERS_ZONE;
  if (schedule.startsWith("once at ")) return isLocal ? t("once") : `${t("once")} · ${schedule.slice("once at ".length)}`;
  if (schedule.startsWith("every ")) return t("every", { count: schedule.slice("every ".length, -1), unit: schedule.at(-1) });
  const [, minute, hour, days] = schedule.match(/^cron (\d+) (\d+) \* \* (\*|1-5|MON-FRI) \(/i) ?? [];
  if (!days) return schedule;
  const words = t(days === "*" ? "daily" : "weekdays", { time: `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}` });
  return isLocal ? words : `${words} (${tz})`;
}

function ask({ agents, models, tz: homes, isOwnersTz, hasChat }) {
  // Unless the owner has named a zone, the home's is merely that of its server.
  const tz = isOwnersTz ? homes : BROWSERS_ZONE;
  const select = (name, choices, onchange) => h("select", { name, onchange }, choices.map(([value, label]) => h("option", { value }, label)));
  const orUsual = (values) => [["", t("usual")], ...values.map((value) => [value, value])];
  const [when, kindHelp, zoneHelp] = [h("div"), h("small.muted"), h("small.muted")];
  const model = select("model", orUsual(models));
  const showWhen = (repeat) => fill(when, field(t(`when.${repeat}`), h("input", { name: "when", required: true, ...REPEATS[repeat].input })));
  const showZone = (zone) => fill(zoneHelp, t("zoneHelp", { tz: zone || tz }));
  const showKind = (session) => {
    fill(kindHelp, t(`help.${session || "reminder"}`));
    model.disabled = !session;
  };
  showWhen("daily");
  showZone("");
  showKind("");
  const repeats = select("repeat", Object.keys(REPEATS).map((name) => [name, t(`repeat.${name}`)]), (event) => showWhen(event.target.value));
  repeats.value = "daily";
  const kinds = ["", "isolated", "main"].map((session) => [session, t(`kind.${session || "reminder"}`)]);
  const body = h("div.stack.job-form",
    field(t("message"), h("textarea", { name: "message", rows: 3, required: true })),
    h("div.field", field(t("kind"), select("session", kinds, (event) => showKind(event.target.value))), kindHelp),
    h("div.field", h("div.grid", field(t("repeat"), repeats), when), zoneHelp),
    h("details", h("summary.muted", t("options")), h("div.stack",
      h("div.grid",
        field(t("name"), h("input", { name: "name" })),
        field(t("tz"), h("input", { name: "tz", list: "zones", placeholder: tz, oninput: (event) => showZone(event.target.value) })),
        field(t("agent"), select("agent", orUsual(agents))),
        field(t("model"), model)),
      field(t("to"), h("input", { name: "to", placeholder: t("ownersChat") })))),
    h("datalist", { id: "zones" }, Intl.supportedValuesOf("timeZone").map((value) => h("option", { value }))),
    !hasChat && notice(t("noChat"), "info"));
  const submit = ({ repeat, when, ...rest }) =>
    api.post("schedules", { tz, ...Object.fromEntries(Object.entries(rest).filter(([, value]) => value)), ...REPEATS[repeat].options(when) });
  return dialog({ title: t("new"), body, action: t("add"), submit });
}
