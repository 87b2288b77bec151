// Trying again: a fork, and a rerun beside what was recorded.
import { api, badge, dialog, duration, field, go, h, href, icon, markdown, money, notice, stat, tr } from "../../kit.js";

export async function fork(key, at) {
  const made = await dialog({ title: tr("Fork"), body: h("p", tr("A new session goes on from this point. The original stays as it is, and nothing is sent to its chat.")), action: tr("Fork"), submit: () => api.post("sessions/fork", { key, at }) });
  if (made) go("sessions", made.key);
}

export async function rerun(key, signal) {
  const models = await api.get("sessions/models", {}, { signal });
  const cancel = new AbortController();
  const body = [
    h("p.muted", tr("Each recorded turn goes to the model again, in a fork, and is paid for. Tools do not run: they return what they returned then. Cancel stops after the current turn.")),
    field(tr("Model"), h("input", { name: "model", list: "rerun-models", placeholder: tr("The same as before"), autocomplete: "off" }), tr("provider/id, an alias or a tier.")),
    h("datalist", { id: "rerun-models" }, models.map((value) => h("option", { value }))),
    h("label.row", h("input", { type: "checkbox", name: "today" }), tr("Use today's workspace and config")),
    h("p.row.muted.sessions-rerunning", h("span.spinner"), tr("Running the turns, one at a time…")),
  ];
  const submit = ({ model, today }) => api.post("sessions/rerun", { key, model: model.trim() || null, todays_workspace: Boolean(today) }, { signal: cancel.signal });
  const comparison = await dialog({ title: tr("Rerun this session"), body, action: tr("Rerun"), submit });
  cancel.abort();
  if (comparison) showComparison(comparison);
}

export function showComparison(comparison) {
  dialog({ title: tr("Before and after"), wide: true, body: compared(comparison) });
}

function compared({ key, turns, stopped, recorded_turns }) {
  // One unknown price makes the total unknown.
  const total = (side, name) => (turns.some((turn) => turn[side][name] == null) ? null : turns.reduce((sum, turn) => sum + turn[side][name], 0));
  const change = (label, name, format) => stat(label, format(total("after", name)), tr("was {value}", { value: format(total("before", name)) }));
  const share = (label, name) => stat(label, `${turns.filter((turn) => turn[name]).length} / ${turns.length}`);
  const progress = { done: turns.length, all: recorded_turns, reason: stopped };
  return h("div.stack.sessions-comparison",
    (stopped || turns.length < recorded_turns) && notice(stopped ? tr("Stopped after {done} of {all} turns: {reason}", progress) : tr("Only {done} of {all} turns have run.", progress), "warn"),
    h("div.grid.stats", change(tr("Cost"), "usd", money), change(tr("Time in models"), "model_seconds", duration), share(tr("Same answer"), "same_answer"), share(tr("Same tools"), "same_tools")),
    h("div.row", h("a.button.small", { href: href("sessions", key) }, icon("sessions"), tr("Open the rerun"))),
    turns.map((turn) => h("section.pair",
      h("header.row", h("h3.grow.truncate", { title: turn.question }, turn.question),
        turn.same_answer ? badge(tr("Same answer"), "good") : badge(tr("Different answer"), "info"), !turn.same_tools && badge(tr("Different tools"), "warn")),
      h("div.grid", run("before", turn.before), run("after", turn.after)))));
}

function run(side, { model, answer, failure, tools, usd, model_seconds }) {
  return h("div.run", { class: side },
    h("div.row.small", h("strong", side === "before" ? tr("Before") : tr("After")), h("span.muted.grow.truncate", model), h("span.number", `${money(usd)} · ${duration(model_seconds)}`)),
    tools.map((call) => h("p.mono.muted.truncate", { title: call.arguments }, `${call.name} ${call.arguments}`)),
    failure ? notice(answer, "bad") : markdown(answer));
}
