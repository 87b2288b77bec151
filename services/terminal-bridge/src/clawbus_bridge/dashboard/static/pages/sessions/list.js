import { ago, api, avatar, badge, button, card, compact, dateTime, empty, fill, h, header, href, icon, money, number, remember, tr, trn } from "../../kit.js";

const TYPING_MS = 200;
const LONGEST_SEARCH = 200;

export async function showList(view, query, signal) {
  const { agents } = await api.get("agents", {}, { signal });
  let typing, asking;
  const words = h("input.grow", { type: "search", value: query.q ?? "", maxlength: LONGEST_SEARCH, placeholder: tr("Search text or keys"), "aria-label": tr("Search text or keys"), oninput });
  const ids = new Set([...agents.map(({ id }) => id), query.agent].filter(Boolean));
  const agent = h("select", { "aria-label": tr("Agent"), onchange: () => search() },
    h("option", { value: "" }, tr("All agents")), [...ids].map((id) => h("option", { value: id, selected: id === query.agent }, id)));
  const results = h("div.stack");

  function oninput() {
    clearTimeout(typing);
    remember("sessions", { q: words.value.trim(), agent: agent.value });
    typing = setTimeout(() => signal.aborted || search(), TYPING_MS);
  }

  async function search(shown = [], offset = 0) {
    asking?.abort();
    asking = new AbortController();
    const text = words.value.trim();
    remember("sessions", { q: text, agent: agent.value });
    const page = await api.get("sessions", { text, agent_id: agent.value, offset }, { signal: AbortSignal.any([signal, asking.signal]) });
    // A session that became active meanwhile pushes one that is already shown onto this page.
    const sessions = [...new Map([...shown, ...page.sessions].map((session) => [session.key, session])).values()];
    const next = offset + page.sessions.length;
    if (!sessions.length) return fill(results, card(null, nothing(text || agent.value)));
    fill(results,
      h("p.muted.small", { role: "status" }, trn("{count} session", "{count} sessions", page.total)),
      h("div.card.found", sessions.map((session) => sessionRow(session, text && session.snippet_seq))),
      next < page.total && button(tr("Show more"), () => search(sessions, next)));
  }

  fill(view, header(tr("Sessions"), tr("Every step is on record: see why an agent said that, and what it cost.")), h("div.row.search", { role: "search" }, icon("search"), words, agent), results);
  await search();
}

function nothing(filtered) {
  if (filtered) return empty("search", tr("Nothing matches"), tr("All the words must be in one message, or in the key."));
  return empty("sessions", tr("No sessions yet"), tr("Say something to an agent, and each step of its answer appears here."), h("a.button.primary", { href: href("chat") }, tr("Start a chat")));
}

export function kindOf(session) {
  if (session.rerun) return badge(tr("Rerun"), "info");
  if (session.forked_at != null) return badge(tr("Fork"), "info");
  return session.parent && badge(tr("Sub-agent"));
}

export function messagesOf(session) {
  const messages = trn("{count} message", "{count} messages", session.messages);
  return session.forked_at ? tr("{messages} since the fork", { messages }) : messages;
}

export function sessionRow(session, at) {
  return h("a.session", { href: href("sessions", session.key, { at }) },
    avatar(session.agent_id),
    h("div.grow",
      h("div.name", h("strong", session.agent_id), h("span.muted.truncate", session.key.split(":").slice(2).join(":")), kindOf(session)),
      h("p.truncate", session.snippet)),
    h("div.number.muted.small.wide-only",
      h("div", messagesOf(session)),
      h("div", tr("{count} tokens", { count: compact(session.input_tokens + session.output_tokens) }))),
    h("div.number.when", h("strong", money(session.usd)), h("div.muted.small", { title: dateTime(session.updated_at) }, ago(session.updated_at))));
}
