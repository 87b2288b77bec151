import { api, avatar, badge, card, empty, fill, h, header, href, icon, translator } from "../kit.js";

const t = translator({
  en: {
    title: "Team", subtitle: "Who answers where, and who may call whom.",
    default: "Default", sessions: "Sessions", answers: "Answers", noModel: "No model is set",
    rest: "Whatever is bound to no other agent", unbound: "Only when it is asked by name, or by a colleague",
    "place.chats": "All chats", "place.direct": "Private chat {peer}", "place.group": "Group {peer}", "any.direct": "All private chats", "any.group": "All groups",
    "place.device": "Device {peer}", "place.accessPoint": "xiaozhi access point {peer}", "place.tasks": "Tasks from terminals", "place.hook": "Hook {peer}",
    anyChannel: "any channel", keywords: "with: {words}", pipeline: "pipeline {name}", unused: "Never matches",
    calls: "Who may call whom", callsHint: "Each row is a caller. Choose a cell to see the setting behind it.", caller: "Caller",
    hire: "Hire", write: "Write", neither: "Neither", pair: "{from} → {to}",
    mayHire: "{from} may hire {to} for a task, with sessions_spawn.", mayNotHire: "{from} may not hire {to}. To allow it, add {to} to this list of {from}:",
    mayWrite: "{from} may write to the sessions of {to}, with sessions_send.", mayNotWrite: "{from} may not write to the sessions of {to}. To allow it, set:",
    toolsToo: "An agent also needs the tool, which its tools.allow, tools.deny or TOOLS.md can withhold.",
    alone: "One agent so far", aloneHint: "Add a colleague, or a whole team, on the command line:",
    pipelines: "Pipelines", review: "Review", startedBy: "Agents that may start it: {agents}", bindingOnly: "No agent may start it; only a binding can.",
  },
  zh: {
    title: "团队", subtitle: "谁在哪里应答，谁可以调用谁。",
    default: "默认", sessions: "会话", answers: "应答范围", noModel: "尚未设置模型",
    rest: "未绑定到其他智能体的所有消息", unbound: "仅在被点名或被同事调用时",
    "place.chats": "所有聊天", "place.direct": "私聊 {peer}", "place.group": "群组 {peer}", "any.direct": "所有私聊", "any.group": "所有群组",
    "place.device": "设备 {peer}", "place.accessPoint": "小智接入点 {peer}", "place.tasks": "来自终端的任务", "place.hook": "钩子 {peer}",
    anyChannel: "任意渠道", keywords: "含有：{words}", pipeline: "流水线 {name}", unused: "不会匹配",
    calls: "谁可以调用谁", callsHint: "每一行是调用方。选择一格，可以看到对应的设置。", caller: "调用方",
    hire: "委派", write: "发消息", neither: "都不可以", pair: "{from} → {to}",
    mayHire: "{from} 可以用 sessions_spawn 把任务委派给 {to}。", mayNotHire: "{from} 不能委派 {to}。如需允许，请把 {to} 加入 {from} 的这个列表：",
    mayWrite: "{from} 可以用 sessions_send 给 {to} 的会话发消息。", mayNotWrite: "{from} 不能给 {to} 的会话发消息。如需允许，请设置：",
    toolsToo: "智能体还需要有相应的工具；tools.allow、tools.deny 或 TOOLS.md 可以收回它。",
    alone: "目前只有一个智能体", aloneHint: "可以在命令行添加一位同事，或一整个团队：",
    pipelines: "流水线", review: "审查", startedBy: "可以启动它的智能体：{agents}", bindingOnly: "没有智能体可以启动它，只能通过绑定触发。",
  },
});
const PLACE_ICONS = { direct: "user", group: "team", chats: "chat", hook: "forward" };

export default async function (view, { signal }) {
  const { agents, pipelines } = await api.get("team", {}, { signal });
  fill(view, header(t("title"), t("subtitle")),
    h("div.grid.agents", agents.map(agentCard)),
    agents.length > 1 ? calls(agents) : card(null, empty("team", t("alone"), t("aloneHint"), h("pre", "clawbus agents add NAME\nclawbus init --team trio"))),
    pipelines.length > 0 && card(t("pipelines"), h("ul.list", pipelines.map(pipelineRow))));
}

function agentCard(agent) {
  const places = [...agent.places.map(placeRow), agent.default && h("li", icon("chat"), h("span", t("rest")))].filter(Boolean);
  return h("section.card.agent", { "aria-label": agent.id },
    h("div.who", avatar(agent.id, agent.name ?? agent.id),
      h("div.grow", h("h2.truncate", agent.name ?? agent.id, " ", agent.name && h("span.muted", agent.id)), h("p.muted.small", agent.models.join(" → ") || t("noModel"))),
      agent.default && badge(t("default"), "accent")),
    agent.description && h("p", agent.description),
    h("div.grow", h("h3.muted.small", t("answers")), h("ul.places", places.length ? places : h("li.muted", t("unbound")))),
    h("div.row", h("a.button.small", { href: href("sessions", { agent: agent.id }) }, icon("sessions"), t("sessions"))));
}

function placeRow({ kind, channel, account, peer, keywords, pipeline, unused }) {
  const notes = [
    channel === "*" ? t("anyChannel") : channel, account !== "*" && account,
    keywords?.length && t("keywords", { words: keywords.join(", ") }), pipeline && t("pipeline", { name: pipeline }),
  ];
  return h("li", icon(PLACE_ICONS[kind] ?? "devices"),
    h("span.grow", t(`${peer === "*" ? "any" : "place"}.${kind}`, { peer }), " ", h("span.muted", notes.filter(Boolean).join(" · ")), " ", unused && badge(t("unused"), "warn")));
}

function calls(agents) {
  const reason = h("div.reason", { role: "status" });
  const cell = (agent, to) => {
    const { hire, missing_to_write } = agent.colleagues[to];
    const ways = [hire && "hire", !missing_to_write.length && "write"].filter(Boolean);
    const onclick = ({ currentTarget }) => {
      for (const other of matrix.querySelectorAll("button")) other.ariaPressed = String(other === currentTarget);
      fill(reason, explain(agent, to)).scrollIntoView({ block: "nearest" });
    };
    const label = `${t("pair", { from: agent.id, to })}: ${ways.map((way) => t(way)).join(", ") || t("neither")}`;
    return h("td", { class: agent.id === to && "self" }, h("button", { type: "button", "aria-label": label, "aria-pressed": false, onclick },
      ways.length ? ways.map((way) => badge(t(way), way === "hire" ? "good" : "info")) : "–"));
  };
  const matrix = h("table.matrix",
    h("thead", h("tr", h("th.muted", { scope: "col" }, t("caller")), agents.map(({ id }) => h("th", { scope: "col" }, id)))),
    h("tbody", agents.map((agent) => h("tr", h("th", { scope: "row" }, agent.id), agents.map(({ id }) => cell(agent, id))))));
  return card(t("calls"), h("div.stack", h("p.muted", t("callsHint")), h("div.scroll", matrix), reason));
}

function explain(agent, to) {
  const { hire, missing_to_write } = agent.colleagues[to];
  const names = { from: agent.id, to };
  const values = { "tools.sessions.visibility": "all", "tools.agentToAgent.enabled": true, "tools.agentToAgent.allow": ["…", agent.id, to] };
  const line = (allowed, text, settings) => h("p", { class: allowed ? "good" : "bad" }, icon(allowed ? "check" : "close"), h("span", text, settings.map((setting) => [" ", h("code", setting)])));
  const mayWrite = !missing_to_write.length;
  return [
    line(hire, t(hire ? "mayHire" : "mayNotHire", names), hire ? [] : ["subagents.allowAgents"]),
    line(mayWrite, t(mayWrite ? "mayWrite" : "mayNotWrite", names), missing_to_write.map((setting) => `${setting}: ${JSON.stringify(values[setting])}`)),
    h("p.muted.small", t("toolsToo")),
  ];
}

function pipelineRow({ name, description, steps, started_by }) {
  return h("li", h("div.grow.pipeline",
    h("p", h("strong", name), " ", h("span.muted", description)),
    h("div.row", steps.map((step, index) => [index > 0 && icon("forward"), h("span.member", avatar(step.agent_id), step.agent_id, step.review && badge(t("review"), "warn"))])),
    h("p.muted.small", started_by.length ? t("startedBy", { agents: started_by.join(", ") }) : t("bindingOnly"))));
}
