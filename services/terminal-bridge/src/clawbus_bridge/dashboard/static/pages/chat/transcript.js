// The messages so far, and below them what is being written or done right now.
import { api, avatar, button, dateTime, fill, h, href, icon, markdown, notice, tr } from "../../kit.js";
import { chip } from "./composer.js";

async function download(name, blob) {
  const url = URL.createObjectURL(await api.blob("chat/file", { blob }));
  Object.assign(document.createElement("a"), { href: url, download: name.split("/").pop() }).click();
  URL.revokeObjectURL(url);
}

const VERDICTS = { once: tr("Allow once"), task: tr("Allow for this task"), always: tr("Always allow"), deny: tr("Deny") };
const OUTCOMES = {
  ok: tr("Done"),
  error: tr("Failed"),
  unknown: tr("Outcome unknown"),
  skipped: tr("Skipped"),
  open: tr("Not finished"),
};
const SUBJECTS = ["command", "path", "url", "query", "agentId", "action", "name"];
const OWN_CALL = /^t\d+\.s\d+\.c\d+$/;

export function transcript({ key, agent, agents, welcome, approve }) {
  const shown = new Map();
  const drafts = new Map();
  const notes = new Map();
  const earlier = h("a.earlier.small", { href: href("sessions", key), hidden: true }, tr("Earlier messages are on the session's page"));
  const entries = h("div.entries", { role: "log" });
  const present = h("div.entries");
  const working = h("div.working.muted", { hidden: true }, h("span.spinner"), tr("Working…"));
  const element = h("div.transcript", welcome, earlier, entries, present, working);

  function spoken(entry, ...content) {
    const id = entry.session_key?.split(":")[1] ?? agent.id;
    const name = agents.find((each) => each.id === id)?.name ?? id;
    const details = [entry.time && dateTime(entry.time), entry.name].filter(Boolean).join(" · ");
    return h("article.reply", avatar(id, name), h("div.grow", h("header", h("b", name), h("span.muted.small.truncate", details)), content));
  }

  function question(entry) {
    const choice = (verdict) => button(VERDICTS[verdict], () => approve(entry.approval, verdict), { kind: { once: "primary", deny: "danger" }[verdict] });
    return h("div.approval", { "data-code": entry.approval },
      h("h3", icon("lock"), h("span.if-open", tr("Your approval is needed")), h("span.if-closed", tr("Approval request"))),
      markdown(entry.text), h("div.row.if-open", Object.keys(VERDICTS).map(choice)));
  }

  function draw(entry) {
    const files = entry.files.length > 0 && h("div.row", entry.files.map((name, at) => (entry.blobs?.[at] ? button(name, () => download(name, entry.blobs[at])) : chip(name))));
    if (entry.kind === "tool") return tool(entry);
    if (entry.kind === "remark") return h("div.remark", markdown(entry.text));
    if (entry.kind === "message") {
      return h("article.message", { title: dateTime(entry.time) }, entry.name && h("span.muted.small", entry.name), files, entry.text && h("p.prose", entry.text));
    }
    if (entry.failure) return spoken(entry, notice(markdown(entry.text), entry.failure === "stopped" ? null : "bad"));
    return spoken(entry, entry.approval ? question(entry) : markdown(entry.text), files);
  }

  function drop(map, id) {
    map.get(id)?.element.remove();
    map.delete(id);
  }

  function update({ entries: changed, afresh, clipped, busy, asking }) {
    if (afresh) {
      shown.clear();
      fill(entries);
      earlier.hidden = !clipped;
    }
    for (const entry of changed) {
      const drawn = draw(entry);
      const old = shown.get(entry.id);
      if (old?.open) drawn.open = true;
      if (old) old.replaceWith(drawn);
      else entries.append(drawn);
      shown.set(entry.id, drawn);
      for (const [cause, draft] of drafts) {
        const isStored = draft.text.trim() && entry.kind !== "message" && draft.text.trim() === entry.text.trim();
        if (isStored || (entry.kind === "reply" && entry.cause === cause)) drop(drafts, cause);
      }
    }
    if (afresh || !busy) for (const map of [drafts, notes]) for (const id of map.keys()) drop(map, id);
    for (const box of entries.querySelectorAll(".approval")) box.classList.toggle("open", box.dataset.code === asking);
    welcome.hidden = shown.size > 0;
    working.hidden = !busy || asking !== null;
    element.classList.toggle("busy", !working.hidden);
  }

  function progress({ kind, cause, text, key: noteKey }) {
    if (kind === "step") {
      drop(drafts, cause);
      const body = markdown("");
      drafts.set(cause, { text: "", body, element: spoken({}, body) });
    } else if (kind === "text" && drafts.has(cause)) {
      const draft = drafts.get(cause);
      draft.body.update((draft.text += text));
      if (!draft.element.isConnected) present.append(draft.element);
    } else if (kind === "note" && !OWN_CALL.test(noteKey)) {
      // The session's own calls come from the log. These are those of the agents that work for it.
      if (!notes.has(noteKey)) notes.set(noteKey, { element: present.appendChild(h("div.note.muted.small.truncate")) });
      fill(notes.get(noteKey).element, text);
    }
  }

  return { element, update, progress };
}

function tool({ name, text, outcome, result }) {
  let subject = "";
  let pretty = text;
  try {
    const given = JSON.parse(text);
    subject = String(given[SUBJECTS.find((each) => each in given)] ?? "");
    pretty = JSON.stringify(given, null, 2);
  } catch {
    // Long arguments are cut, and shown as they are.
  }
  const mark = outcome ? icon(outcome === "ok" ? "check" : "alert") : [h("span.spinner"), icon("clock")];
  return h("details.tool", { "data-outcome": outcome ?? "open" },
    h("summary", h("span.mark", { role: "img", "aria-label": OUTCOMES[outcome ?? "open"] }, mark), h("b.mono", name), h("span.muted.truncate", subject)),
    h("pre", pretty), h("pre", result ?? tr("No result yet.")));
}
