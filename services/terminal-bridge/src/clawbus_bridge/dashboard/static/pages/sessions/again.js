// Trying again: a fork, and a rerun beside what was recorded.
import { api, badge, dialog, duration, field, go, h, href, icon, markdown, money, notice, stat } from "../../kit.js";
import { t } from "./strings.js";

export async function fork(key, at) {
  const made = await dialog({ title: t("fork"), body: h("p", t("forkHint")), action: t("fork"), submit: () => api.post("sessions/fork", { key, at }) });
  if (made) go("sessions", made.key);
}

export async function rerun(key, signal) {
  const models = await api.get("sessions/models", {}, { signal });
  const cancel = new AbortController();
  const body = [
    h("p.muted", t("rerunHint")),
    field(t("model"), h("input", { name: "model", list: "rerun-models", placeholder: t("sameModel"), autocomplete: "off" }), t("modelHint")),
    h("datalist", { id: "rerun-models" }, models.map((value) => h("option", { value }))),
    h("label.row", h("input", { type: "checkbox", name: "today" }), t("today")),
    h("p.row.muted.sessions-rerunning", h("span.spinner"), t("rerunning")),
  ];
  const submit = ({ model, today }) => api.post("sessions/rerun", { key, model: model.trim() || null, todays_workspace: Boolean(today) }, { signal: cancel.signal });
  const comparison = await dialog({ title: t("rerunTitle"), body, action: t("rerun"), submit });
  cancel.abort();
  if (comparison) showComparison(comparison);
}

export function showComparison(comparison) {
  dialog({ title: t("comparison"), wide: true, body: compared(comparison) });
}

function compared({ key, turns, stopped, recorded_turns }) {
  // One unknown price makes the total unknown.
  const total = (side, name) => (turns.some((turn) => turn[side][name] == null) ? null : turns.reduce((sum, turn) => sum + turn[side][name], 0));
  const change = (label, name, format) => stat(label, format(total("after", name)), t("was", { value: format(total("before", name)) }));
  const share = (label, name) => stat(label, `${turns.filter((turn) => turn[name]).length} / ${turns.length}`);
  return h("div.stack.sessions-comparison",
    (stopped || turns.length < recorded_turns) && notice(t(stopped ? "stopped" : "partly", { done: turns.length, all: recorded_turns, reason: stopped }), "warn"),
    h("div.grid.stats", change(t("cost"), "usd", money), change(t("modelTime"), "model_seconds", duration), share(t("sameAnswers"), "same_answer"), share(t("sameTools"), "same_tools")),
    h("div.row", h("a.button.small", { href: href("sessions", key) }, icon("sessions"), t("openRerun"))),
    turns.map((turn) => h("section.pair",
      h("header.row", h("h3.grow.truncate", { title: turn.question }, turn.question),
        turn.same_answer ? badge(t("sameAnswers"), "good") : badge(t("otherAnswer"), "info"), !turn.same_tools && badge(t("otherTools"), "warn")),
      h("div.grid", run("before", turn.before), run("after", turn.after)))));
}

function run(side, { model, answer, failure, tools, usd, model_seconds }) {
  return h("div.run", { class: side },
    h("div.row.small", h("strong", t(side)), h("span.muted.grow.truncate", model), h("span.number", `${money(usd)} · ${duration(model_seconds)}`)),
    tools.map((call) => h("p.mono.muted.truncate", { title: call.arguments }, `${call.name} ${call.arguments}`)),
    failure ? notice(answer, "bad") : markdown(answer));
}
