import { ago, api, badge, button, card, confirm, dateTime, dialog, empty, field, fill, h, header, icon, markdown, notice, toast, tr } from "../kit.js";

const KINDS = { reminder: tr("Reminder"), isolated: tr("Task"), main: tr("Task in the chat"), heartbeat: tr("Heartbeat") };
const KIND_HELP = {
  reminder: tr("Sent as you write it. No model is called."),
  isolated: tr("The agent does it without the chat’s history, and sends the result."),
  main: tr("The agent does it with the chat’s history, and answers there."),
  heartbeat: tr("The agent goes through HEARTBEAT.md in its workspace. Empty that file to stop it."),
};
const STATUSES = {
  running: tr("Running"),
  ok: tr("Done"),
  silent: tr("Nothing to report"),
  stopped: tr("Stopped"),
  failed: tr("Failed"),
  undelivered: tr("Not delivered"),
};
const REPEAT_LABELS = {
  once: tr("Only once"),
  daily: tr("Every day"),
  weekdays: tr("On weekdays"),
  every: tr("At an interval"),
  cron: tr("By a cron expression"),
};
const WHEN_LABELS = {
  once: tr("Date and time"),
  daily: tr("Time"),
  weekdays: tr("Time"),
  every: tr("Interval"),
  cron: tr("Expression"),
};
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
      fill(list, jobs.length ? jobs.map((job) => jobCard(job, refresh)) : card(null, empty("schedules", tr("Nothing is scheduled"), tr("Add a reminder or a regular task here, or just tell an agent: “Remind me at eight to water the plants.”"), adder())));
      if (focused) document.getElementById(focused)?.focus();
    }
    for (const moment of list.querySelectorAll("time")) moment.textContent = ago(moment.dateTime);
  }

  const adder = () => button(tr("New schedule"), async () => (await ask(state)) && refresh(), { icon: "plus", kind: "primary" });
  await refresh();
  fill(view, header(tr("Schedules"), tr("Reminders, and work that your agents do on time."), adder()), list);
  const timer = setInterval(() => document.hidden || refresh().catch(() => {}), LOOK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}

function jobCard(job, refresh) {
  const last = job.lastRun;
  const address = `schedules/${encodeURIComponent(job.id)}`;
  const run = async () => {
    await api.post(`${address}/run`);
    toast(tr("Started. Its own times stay as they are."));
    await refresh();
  };
  const remove = async () => {
    if (!(await confirm(tr("Remove this schedule?"), tr("“{name}” will not run again.", job), tr("Remove")))) return;
    await api.delete(address);
    await refresh();
  };
  const fact = (label, ...value) => h("div", h("dt.muted.small", label), h("dd.row", value));
  const moment = (at) => h("time", { datetime: at, title: dateTime(at) });
  const isNear = job.nextRunAt && Date.parse(job.nextRunAt) - Date.now() < 7 * 86400e3;
  const message = job.kind === "heartbeat" ? KIND_HELP.heartbeat : job.message + ([...job.message].length === SHOWN_TEXT ? "…" : "");
  return h("article.job.card.stack",
    h("header.row",
      h("span.job-kind", { class: job.kind === "reminder" ? "accent" : "info" }, icon(ICONS[job.kind])),
      h("div.grow", h("h2", job.name), h("p.muted.small", [KINDS[job.kind], inWords(job), job.kind !== "reminder" && job.agentId].filter(Boolean).join(" · "))),
      job.kind !== "heartbeat" && h("div.row",
        button(tr("Run now"), run, { id: `run-${job.id}`, icon: "play", kind: "small", disabled: Boolean(job.paused) }),
        button(tr("Remove"), remove, { id: `remove-${job.id}`, icon: "trash", iconOnly: true, kind: "ghost small" }))),
    message !== job.name && h("p.prose", message),
    h("dl.grid",
      fact(tr("Next run"), job.paused ? badge(tr("Paused"), "warn") : job.nextRunAt ? [moment(job.nextRunAt), isNear && h("span.muted.small", dateTime(job.nextRunAt))] : tr("No more")),
      fact(tr("Last run"), last ? [badge(STATUSES[last.status], TONES[last.status]), last.late && badge(tr("Late"), "warn"), moment(last.at)] : tr("Not yet")),
      fact(tr("Send to"), job.to ?? tr("No chat"))),
    job.paused && notice(job.paused, "warn"),
    last?.reason && notice(last.reason, TONES[last.status]),
    last?.result && h("div.job-result", { tabindex: 0 }, h("p.muted.small", tr("Result")), markdown(last.result)));
}

function interval(seconds) {
  if (seconds % 86400 === 0) return seconds === 86400 ? tr("Every day") : tr("Every {count} days", { count: seconds / 86400 });
  if (seconds % 3600 === 0) return seconds === 3600 ? tr("Every hour") : tr("Every {count} hours", { count: seconds / 3600 });
  if (seconds % 60 === 0) return seconds === 60 ? tr("Every minute") : tr("Every {count} minutes", { count: seconds / 60 });
  return seconds === 1 ? tr("Every second") : tr("Every {count} seconds", { count: seconds });
}

/** Says when a job runs. A cron expression that is not simply daily is shown as it is. */
function inWords({ schedule, onceAt, everySeconds, cron, tz }) {
  const isLocal = tz === BROWSERS_ZONE;
  if (everySeconds) return interval(everySeconds);
  if (onceAt) return isLocal ? tr("Once") : [tr("Once"), `${onceAt.slice(0, 16).replace("T", " ")} (${tz})`].join(" · ");
  const [, minute, hour, days] = cron?.match(/^(\d+) (\d+) \* \* (\*|1-5|MON-FRI)$/i) ?? [];
  if (!days) return schedule;
  const time = `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}`;
  const words = days === "*" ? tr("Every day at {time}", { time }) : tr("On weekdays at {time}", { time });
  return isLocal ? words : `${words} (${tz})`;
}

function ask({ agents, models, tz: homes, isOwnersTz, hasChat }) {
  // Unless the owner has named a zone, the home's is merely that of its server.
  const tz = isOwnersTz ? homes : BROWSERS_ZONE;
  const select = (name, choices, onchange) => h("select", { name, onchange }, choices.map(([value, label]) => h("option", { value }, label)));
  const orUsual = (values) => [["", tr("Default")], ...values.map((value) => [value, value])];
  const [when, kindHelp, zoneHelp] = [h("div"), h("small.muted"), h("small.muted")];
  const model = select("model", orUsual(models));
  const showWhen = (repeat) => fill(when, field(WHEN_LABELS[repeat], h("input", { name: "when", required: true, ...REPEATS[repeat].input })));
  const showZone = (zone) => fill(zoneHelp, tr("Times are in {tz}.", { tz: zone || tz }));
  const showKind = (session) => {
    fill(kindHelp, KIND_HELP[session || "reminder"]);
    model.disabled = !session;
  };
  showWhen("daily");
  showZone("");
  showKind("");
  const repeats = select("repeat", Object.keys(REPEATS).map((name) => [name, REPEAT_LABELS[name]]), (event) => showWhen(event.target.value));
  repeats.value = "daily";
  const kinds = ["", "isolated", "main"].map((session) => [session, KINDS[session || "reminder"]]);
  const body = h("div.stack.job-form",
    field(tr("Message"), h("textarea", { name: "message", rows: 3, required: true })),
    h("div.field", field(tr("Kind"), select("session", kinds, (event) => showKind(event.target.value))), kindHelp),
    h("div.field", h("div.grid", field(tr("Repeats"), repeats), when), zoneHelp),
    h("details", h("summary.muted", tr("More options")), h("div.stack",
      h("div.grid",
        field(tr("Name"), h("input", { name: "name" })),
        field(tr("Time zone"), h("input", { name: "tz", list: "zones", placeholder: tz, oninput: (event) => showZone(event.target.value) })),
        field(tr("Agent"), select("agent", orUsual(agents))),
        field(tr("Model"), model)),
      field(tr("Send to"), h("input", { name: "to", placeholder: tr("Your own chat, or such as telegram:42") })))),
    h("datalist", { id: "zones" }, Intl.supportedValuesOf("timeZone").map((value) => h("option", { value }))),
    !hasChat && notice(tr("You have no Telegram chat yet, so the result will be shown on this page."), "info"));
  const submit = ({ repeat, when, ...rest }) =>
    api.post("schedules", { tz, ...Object.fromEntries(Object.entries(rest).filter(([, value]) => value)), ...REPEATS[repeat].options(when) });
  return dialog({ title: tr("New schedule"), body, action: tr("Add"), submit });
}
