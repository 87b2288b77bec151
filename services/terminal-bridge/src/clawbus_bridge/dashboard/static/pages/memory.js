import { ago, api, badge, button, confirm, empty, field, fill, go, h, header, href, icon, markdown, notice, remember, toast, tr } from "../kit.js";

const GROUPS = {
  lasting: tr("In every prompt"),
  memory: tr("Daily notes"),
  sessions: tr("Conversation summaries"),
  "memory/shared": tr("Shared with all agents"),
  common_knowledge: tr("Common knowledge"),
};
const SHOWN_AT_FIRST = 8;
const SHOWN_MORE = 100;
const LASTING = "MEMORY.md";
const CONVERSATIONS = "conversations/";

/** Open edits by agent and path, so that looking elsewhere loses none. A new note has the path "". */
const drafts = new Map();
const isChanged = (draft) => draft != null && draft.text !== draft.base.text;
addEventListener("beforeunload", (event) => [...drafts.values()].some(isChanged) && event.preventDefault());

export default async function (view, { query, signal }) {
  const { agents, default: usual } = await api.get("agents", {}, { signal });
  const agent = agents.some(({ id }) => id === query.agent) ? query.agent : usual;
  let listing = await api.get("memory/notes", { agent }, { signal });
  let { path, q: words } = query;
  let results, opening;
  const shown = new Map();
  const list = h("div.memory-list.card");
  const pane = h("section.memory-note.card.stack", { tabindex: -1 });
  const key = (of) => `${agent}/${of}`;
  const read = (of) => api.get("memory/note", { agent, path: of }, { signal });
  const newNote = (kind) => button(tr("New note"), () => open(""), { icon: "plus", kind });
  const heading = (...actions) => h("header.row",
    button(tr("Notes"), () => open(undefined), { icon: "back", iconOnly: true, kind: "ghost memory-back" }),
    h("h2.grow", path || tr("New note")), actions);

  function drawList() {
    if (signal.aborted) return;
    remember("memory", { agent, path, q: words });
    view.classList.toggle("reading", path != null);
    view.classList.toggle("bare", !results && !listing.notes.length);
    if (results) {
      fill(list, h("h3", tr("Search results")), results.degraded && notice(results.degraded, "warn"),
        results.results.length ? results.results.map(hit) : h("p.muted", tr("Nothing fits. Try other words.")));
    } else {
      fill(list, grouped(listing.notes).map(([place, notes]) => group(place, notes)));
    }
  }

  function group(place, notes) {
    const count = shown.get(place) ?? SHOWN_AT_FIRST;
    const rest = Math.min(notes.length - count, SHOWN_MORE);
    const more = () => {
      shown.set(place, count + rest);
      drawList();
      list.querySelector(`[title="${CSS.escape(notes[count].path)}"]`).focus();
    };
    return [
      h("h3", Object.hasOwn(GROUPS, place) ? GROUPS[place] : place),
      notes.slice(0, count).map((note) => h("button.memory-entry.row", { title: note.path, "aria-current": note.path === path, onclick: () => open(note.path) },
        icon("file"), h("span.grow.truncate", note.path.slice(note.place.length + 1) || note.path),
        isChanged(drafts.get(key(note.path))) ? badge(tr("Unsaved"), "warn") : h("span.muted.small", ago(note.changedAt)))),
      rest > 0 && button(tr("Show {count} more", { count: rest }), more, { kind: "ghost small" }),
    ];
  }

  function hit(found) {
    const snippet = h("span.memory-snippet.muted.prose", found.snippet);
    if (found.path.startsWith(CONVERSATIONS)) {
      const to = href("sessions", found.path.slice(CONVERSATIONS.length));
      return h("a.memory-entry", { href: to }, h("span.row", icon("chat"), h("span.grow", tr("Conversation")), h("span.muted.small", found.date)), snippet);
    }
    return h("button.memory-entry", { "aria-current": found.path === path, onclick: () => open(found.path, found) },
      h("span.row", icon("file"), h("span.grow.truncate", found.path), h("span.muted.small", found.date)), snippet);
  }

  async function search(wanted) {
    words = wanted.trim();
    const found = words ? await api.post("memory/search", { agentId: agent, query: words, maxResults: 20 }, { signal }) : undefined;
    if (words !== wanted.trim()) return;
    results = found;
    drawList();
    if (results) view.classList.remove("reading");
  }

  async function open(wanted, found, { focus = true } = {}) {
    const mine = (opening = Symbol());
    path = wanted;
    drawList();
    if (path == null) {
      return fill(pane, listing.notes.length ? empty("memory", tr("Choose a note"), tr("Notes are plain Markdown. The agent goes by what you write here.")) : empty("memory", tr("Nothing is remembered yet"), tr("Tell this agent “remember that…” in a chat, or write its first note here."), newNote("primary")));
    }
    if (!isChanged(drafts.get(key(path)))) drafts.delete(key(path));
    if (path === "" || drafts.has(key(path))) return edit({ text: "", version: null });
    const note = await read(path).catch((error) => error);
    if (mine !== opening) return;
    if (note instanceof Error) fill(pane, heading(), notice(note.message, "bad"));
    else show(note, found);
    if (focus) pane.focus({ preventScroll: true });
  }

  function show(note, found) {
    const body = found ? marked(note.text, (_, line) => line >= found.startLine && line <= found.endLine) : markdown(note.text);
    fill(pane, heading(button(tr("Edit"), () => edit(note), { icon: "edit" })), note.text.trim() ? body : h("p.muted", tr("This note is empty.")));
    pane.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }

  function edit(base) {
    const [from, mine] = [path, (opening = Symbol())];
    const draft = drafts.get(key(from)) ?? { base, text: base.text, name: "", folder: listing.folders[0] };
    drafts.set(key(from), draft);
    const bound = (name) => ({ value: draft[name], oninput: (event) => (draft[name] = event.target.value) });
    const text = h("textarea.mono", { "aria-label": tr("Text of the note"), spellcheck: "false", ...bound("text") });
    const conflict = h("div", { role: "alert" });

    let seen = null;

    /** Once the user has seen the other version and changed the text, Save replaces that version. */
    async function save({ overwrite = false } = {}) {
      if (text.readOnly || !form.reportValidity()) return;
      const name = draft.name.trim();
      const file = /\.(md|markdown)$/i.test(name) ? name : `${name}.md`;
      const target = from || (draft.folder === LASTING ? LASTING : `${draft.folder}/${file}`);
      const isMerged = seen?.target === target && (overwrite || seen.mine !== draft.text);
      const version = isMerged ? seen.version : draft.base.version;
      text.readOnly = true;
      try {
        await api.put("memory/note", { agent, path: target, text: draft.text, version });
      } catch (error) {
        if (error.status !== 409) throw error;
        return showConflict(target, await read(target).catch((gone) => (gone.status === 404 ? null : Promise.reject(gone))));
      } finally {
        text.readOnly = false;
      }
      drafts.delete(key(from));
      toast(tr("Saved."));
      listing = await api.get("memory/notes", { agent }, { signal });
      if (results) await search(words);
      await (mine === opening ? open(target) : drawList());
    }

    function showConflict(target, theirs) {
      seen = { target, version: theirs?.version ?? null, mine: draft.text };
      const known = new Set(draft.base.text.split("\n"));
      fill(conflict, h("div.memory-conflict.stack",
        notice([h("h3", !theirs ? tr("This note was deleted while you were editing it") : from ? tr("This note was changed while you were editing it") : tr("There is already a note of this name")), theirs && tr("Nothing was saved. Its new lines are marked below; copy what you want into your text, and save again.")], "warn"),
        theirs && marked(theirs.text, (line) => line.trim() && !known.has(line)),
        h("div.row", button(tr("Save mine instead"), () => save({ overwrite: true }), { kind: "danger" }), button(tr("Discard mine"), discard))));
      conflict.querySelector("mark")?.scrollIntoView({ block: "nearest" });
      conflict.scrollIntoView({ block: "nearest" });
    }

    async function discard() {
      if (isChanged(draft) && !(await confirm(tr("Discard your changes?"), tr("They have not been saved."), tr("Discard mine")))) return;
      drafts.delete(key(from));
      await open(from || undefined);
    }

    const onsubmit = (event) => {
      event.preventDefault();
      save();
    };
    const onkeydown = (event) => (event.ctrlKey || event.metaKey) && event.key === "s" && onsubmit(event);
    const naming = h("input", { required: true, disabled: draft.folder === LASTING, ...bound("name") });
    const hasLasting = listing.notes.some((note) => note.path.toLowerCase() === LASTING.toLowerCase());
    const folders = h("select", { ...bound("folder"), onchange: () => (naming.disabled = folders.value === LASTING) },
      listing.folders.map((folder) => h("option", { value: folder }, `${folder}/`)),
      !hasLasting && h("option", { value: LASTING }, `${LASTING} · ${GROUPS.lasting}`));
    const form = h("form.stack", { onsubmit, onkeydown },
      heading(button(tr("Cancel"), discard), h("button.button.primary", tr("Save"))),
      !from && h("div.grid.memory-name", field(tr("Keep in"), folders), field(tr("Name"), naming)),
      conflict, text);
    fill(pane, form);
    (form.querySelector("input:enabled") ?? text).focus();
  }

  const box = h("input.grow", { type: "search", value: words, placeholder: tr("Search notes and conversations"), "aria-label": tr("Search notes and conversations"), oninput: () => box.value || search("") });
  const onsubmit = (event) => {
    event.preventDefault();
    search(box.value);
  };
  const chooser = agents.length > 1 && h("select", { "aria-label": tr("Agent"), value: agent, onchange: (event) => go("memory", { agent: event.target.value, q: words }) },
    agents.map(({ id, name }) => h("option", { value: id }, name)));
  fill(view,
    header(tr("Memory"), tr("What your agents remember. Your edits count from their next answer."), chooser, newNote("primary")),
    h("form.row.memory-search", { role: "search", onsubmit }, box, button(tr("Search notes and conversations"), null, { type: "submit", icon: "search", iconOnly: true })),
    h("div.memory-columns", list, pane));
  if (words) search(words);
  await open(path, null, { focus: false });
}

/** By place, with what every prompt holds first, and within each the dated notes, newest first, before the rest. */
function grouped(notes) {
  const places = Map.groupBy(notes, (note) => (note.place === note.path ? "lasting" : note.place));
  const day = (note) => note.path.match(/\d{4}-\d\d-\d\d.*/)?.[0] ?? "";
  for (const within of places.values()) within.sort((a, b) => day(b).localeCompare(day(a)) || a.path.localeCompare(b.path));
  return [...places].sort(([a], [b]) => (a === "sessions") - (b === "sessions"));
}

function marked(text, stands) {
  return h("pre", { tabindex: 0 }, text.split("\n").map((line, index) => [stands(line, index + 1) ? h("mark", line) : line, "\n"]));
}
