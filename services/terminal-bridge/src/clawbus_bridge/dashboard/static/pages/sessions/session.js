import { api, avatar, badge, button, compact, dialog, empty, fill, h, href, icon, live, money, number, tr } from "../../kit.js";
import { fork, rerun, showComparison } from "./again.js";
import { kindOf, messagesOf, sessionRow } from "./list.js";
import { Timeline } from "./timeline.js";
import { showWaterfall } from "./waterfall.js";

export async function showSession(view, key, query, signal) {
  const get = (path, more) => api.get(`sessions/${path}`, { key, ...more }, { signal });
  const at = Number(query.at) || null;
  let page = await get("events");
  const isOld = at && at < page.events[0].seq && page.earlier;
  if (isOld) page = await get("events", { until: at });

  const timeline = new Timeline(key, signal);
  const facts = h("div.row.muted.small");
  const related = h("div.row.related");
  const isLive = h("span.badge.good.wide-only", { hidden: true }, h("span.dot.good"), tr("Live"));
  const earlier = button(tr("Show earlier"), showEarlier, { hidden: !page.earlier });
  const later = button(tr("Show later"), showLater, { hidden: true });
  // It is laid out from its end, so it stays at the newest event by itself, and its scrollTop is negative.
  const scroller = h("div.scroller", { tabindex: 0, role: "region", "aria-label": tr("Conversation") }, h("div.stack", earlier, timeline.element, later));
  const tabs = [tr("Conversation"), tr("All events")].map((name, index) =>
    h("button", { type: "button", "aria-pressed": !index, onclick: () => showBookkeeping(index) }, name));
  view.classList.add("one-session");
  fill(view,
    h("header.page-header",
      h("a.button.ghost.square", { href: href("sessions"), "aria-label": tr("Sessions") }, icon("back")),
      avatar(key.split(":")[1] ?? key),
      h("div.grow", h("h1.truncate", { title: key }, key), facts),
      h("div.row", button(tr("Fork"), () => fork(key), { icon: "fork" }), button(tr("Rerun"), () => rerun(key, signal), { icon: "refresh" }))),
    h("div.row", h("div.tabs", tabs), isLive, related),
    scroller);

  timeline.append(page.events);
  if (isOld) await showLater();
  else follow();
  if (at) timeline.reveal(at);
  describe();
  if (query.cause) showWaterfall(query.cause, signal);

  function showBookkeeping(chosen) {
    tabs.forEach((tab, index) => (tab.ariaPressed = String(index === chosen)));
    timeline.element.classList.toggle("everything", Boolean(chosen));
  }

  async function showEarlier() {
    page = await get("events", { until: page.earlier });
    timeline.prepend(page.events);
    earlier.hidden = !page.earlier;
  }

  async function showLater() {
    const { events, more } = await get("later", { after: timeline.newest });
    const top = scroller.scrollHeight + scroller.scrollTop;
    timeline.append(events);
    later.hidden = !more;
    scroller.scrollTop = top - scroller.scrollHeight;
    if (!more) follow();
  }

  function follow() {
    isLive.hidden = false;
    live("sessions/live", () => ({ key, after: timeline.newest }), (event) => {
      if (event.type === "session.forgotten") return fill(view, empty("trash", tr("This session has been forgotten")));
      // Text that came from a forgotten session must leave the screen too.
      if (event.type === "loans.erased") return location.reload();
      timeline.append([event]);
      if (event.type === "turn.ended") describe();
    }, signal);
  }

  async function describe() {
    const [{ sessions: [session] }, children] = await Promise.all([{ key }, { parent: key }].map((sought) => api.get("sessions", sought, { signal })));
    if (!session) return;
    const tokens = compact(session.input_tokens + session.output_tokens);
    fill(facts, kindOf(session), session.audience && badge(session.audience === "owner" ? tr("Owner") : session.audience),
      h("span", [messagesOf(session), tr("{count} tokens", { count: tokens }), session.usd != null && tr("{usd} in this session", { usd: money(session.usd) })].filter(Boolean).join(" · ")));
    const title = tr("Sub-agents and forks ({count})", { count: number(children.total) });
    fill(related,
      session.parent && h("a.button.small.ghost", { href: href("sessions", session.parent, { at: session.forked_at || null }) }, tr("Parent session")),
      children.total > 0 && button(title, () => dialog({ title, wide: true, body: h("div.sessions-related", children.sessions.map((child) => sessionRow(child))) }), { kind: "small ghost", icon: "team" }),
      session.rerun && button(tr("Before and after"), async () => showComparison(await get("comparison")), { kind: "small" }),
      session.forked_at != null && h("a.button.small.primary", { href: href("chat", key) }, icon("chat"), tr("Continue in chat")));
  }
}
