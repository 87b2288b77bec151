import { api, avatar, badge, card, empty, fill, h, header, href, icon, tr, translatable } from "../kit.js";

const PLACES = {
  chats: translatable("All chats"),
  direct: translatable("Private chat {peer}"),
  group: translatable("Group {peer}"),
  device: translatable("Device {peer}"),
  accessPoint: translatable("xiaozhi access point {peer}"),
  tasks: translatable("Tasks from terminals"),
  hook: translatable("Hook {peer}"),
};
const ANY_PEER = { direct: tr("All private chats"), group: tr("All groups") };
const WAYS = { spawn: tr("Hire"), write: tr("Write"), neither: tr("Neither") };
const PLACE_ICONS = { direct: "user", group: "team", chats: "chat", hook: "forward" };

export default async function (view, { signal }) {
  const { agents, pipelines } = await api.get("team", {}, { signal });
  fill(view, header(tr("Team"), tr("Who answers where, and who may call whom.")),
    h("div.grid.agents", agents.map(agentCard)),
    agents.length > 1 ? calls(agents) : card(null, empty("team", tr("One agent so far"), tr("Add a colleague, or a whole team, on the command line:"), h("pre", "clawbus agents add NAME\nclawbus init --team trio"))),
    pipelines.length > 0 && card(tr("Pipelines"), h("ul.list", pipelines.map(pipelineRow))));
}

function agentCard(agent) {
  const places = [...agent.places.map(placeRow), agent.default && h("li", icon("chat"), h("span", tr("Whatever is bound to no other agent")))].filter(Boolean);
  return h("section.card.agent", { "aria-label": agent.id },
    h("div.who", avatar(agent.id, agent.name ?? agent.id),
      h("div.grow", h("h2.truncate", agent.name ?? agent.id, " ", agent.name && h("span.muted", agent.id)), h("p.muted.small", agent.models.join(" → ") || tr("No model is set"))),
      agent.default && badge(tr("Default"), "accent")),
    agent.description && h("p", agent.description),
    h("div.grow", h("h3.muted.small", tr("Answers")), h("ul.places", places.length ? places : h("li.muted", tr("Only when it is asked by name, or by a colleague")))),
    h("div.row", h("a.button.small", { href: href("sessions", { agent: agent.id }) }, icon("sessions"), tr("Sessions"))));
}

function placeRow({ kind, channel, account, peer, keywords, pipeline, unused }) {
  const notes = [
    channel === "*" ? tr("any channel") : channel, account !== "*" && account,
    keywords?.length && tr("with: {words}", { words: keywords.join(", ") }), pipeline && tr("pipeline {name}", { name: pipeline }),
  ];
  return h("li", icon(PLACE_ICONS[kind] ?? "devices"),
    h("span.grow", (peer === "*" && ANY_PEER[kind]) || tr(PLACES[kind], { peer }), " ", h("span.muted", notes.filter(Boolean).join(" · ")), " ", unused && badge(tr("Never matches"), "warn")));
}

function calls(agents) {
  const reason = h("div.reason", { role: "status" });
  const cell = (agent, to) => {
    const { spawn, missing_to_write } = agent.colleagues[to];
    const ways = [spawn && "spawn", !missing_to_write.length && "write"].filter(Boolean);
    const onclick = ({ currentTarget }) => {
      for (const other of matrix.querySelectorAll("button")) other.ariaPressed = String(other === currentTarget);
      fill(reason, explain(agent, to)).scrollIntoView({ block: "nearest" });
    };
    const label = `${agent.id} → ${to}: ${ways.map((way) => WAYS[way]).join(", ") || WAYS.neither}`;
    return h("td", { class: agent.id === to && "self" }, h("button", { type: "button", "aria-label": label, "aria-pressed": false, onclick },
      ways.length ? ways.map((way) => badge(WAYS[way], way === "spawn" ? "good" : "info")) : "–"));
  };
  const matrix = h("table.matrix",
    h("thead", h("tr", h("th.muted", { scope: "col" }, tr("Caller")), agents.map(({ id }) => h("th", { scope: "col" }, id)))),
    h("tbody", agents.map((agent) => h("tr", h("th", { scope: "row" }, agent.id), agents.map(({ id }) => cell(agent, id))))));
  return card(tr("Who may call whom"), h("div.stack", h("p.muted", tr("Each row is a caller. Choose a cell to see the setting behind it.")), h("div.scroll", matrix), reason));
}

function explain(agent, to) {
  const { spawn, missing_to_write } = agent.colleagues[to];
  const names = { from: agent.id, to };
  const values = { "tools.sessions.visibility": "all", "tools.agentToAgent.enabled": true, "tools.agentToAgent.allow": ["…", agent.id, to] };
  const line = (allowed, text, settings) => h("p", { class: allowed ? "good" : "bad" }, icon(allowed ? "check" : "close"), h("span", text, settings.map((setting) => [" ", h("code", setting)])));
  const mayWrite = !missing_to_write.length;
  return [
    line(spawn, spawn ? tr("{from} may hire {to} for a task, with sessions_spawn.", names) : tr("{from} may not hire {to}. To allow it, add {to} to this list of {from}:", names), spawn ? [] : ["subagents.allowAgents"]),
    line(mayWrite, mayWrite ? tr("{from} may write to the sessions of {to}, with sessions_send.", names) : tr("{from} may not write to the sessions of {to}. To allow it, set:", names), missing_to_write.map((setting) => `${setting}: ${JSON.stringify(values[setting])}`)),
    h("p.muted.small", tr("An agent also needs the tool, which its tools.allow, tools.deny or TOOLS.md can withhold.")),
  ];
}

function pipelineRow({ name, description, steps, started_by }) {
  return h("li", h("div.grow.pipeline",
    h("p", h("strong", name), " ", h("span.muted", description)),
    h("div.row", steps.map((step, index) => [index > 0 && icon("forward"), h("span.member", avatar(step.agent_id), step.agent_id, step.review && badge(tr("Review"), "warn"))])),
    h("p.muted.small", started_by.length ? tr("Agents that may start it: {agents}", { agents: started_by.join(", ") }) : tr("No agent may start it; only a binding can."))));
}
