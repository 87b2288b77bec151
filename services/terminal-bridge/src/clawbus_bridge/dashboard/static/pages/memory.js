import { ago, api, badge, button, confirm, empty, field, fill, go, h, header, href, icon, markdown, notice, remember, toast, translator } from "../kit.js";

const t = translator({
  en: {
    title: "Memory",
    subtitle: "What your agents remember. Your edits count from their next answer.",
    agent: "Agent",
    search: "Search notes and conversations",
    newNote: "New note",
    "place.lasting": "In every prompt",
    "place.memory": "Daily notes",
    "place.sessions": "Conversation summaries",
    "place.memory/shared": "Shared with all agents",
    "place.common_knowledge": "Common knowledge",
    more: "Show {count} more",
    none: "Nothing is remembered yet",
    noneHelp: "Tell this agent “remember that…” in a chat, or write its first note here.",
    choose: "Choose a note",
    chooseHelp: "Notes are plain Markdown. The agent goes by what you write here.",
    results: "Search results",
    nothingFits: "Nothing fits. Try other words.",
    conversation: "Conversation",
    back: "Notes",
    edit: "Edit",
    save: "Save",
    cancel: "Cancel",
    saved: "Saved.",
    unsaved: "Unsaved",
    blank: "This note is empty.",
    text: "Text of the note",
    folder: "Keep in",
    name: "Name",
    discard: "Discard your changes?",
    discardHelp: "They have not been saved.",
    discardMine: "Discard mine",
    conflict: "This note was changed while you were editing it",
    conflictHelp: "Nothing was saved. Its new lines are marked below; copy what you want into your text, and save again.",
    taken: "There is already a note of this name",
    deleted: "This note was deleted while you were editing it",
    overwrite: "Save mine instead",
  },
  zh: {
    title: "记忆",
    subtitle: "智能体记住的事。你的修改从下一次回答起生效。",
    agent: "智能体",
    search: "搜索笔记和对话",
    newNote: "新建笔记",
    "place.lasting": "常驻提示词",
    "place.memory": "日常笔记",
    "place.sessions": "对话摘要",
    "place.memory/shared": "所有智能体共享",
    "place.common_knowledge": "公共知识",
    more: "再显示 {count} 条",
    none: "还没有记忆",
    noneHelp: "在聊天里对智能体说“记住……”，或者在这里写下第一条笔记。",
    choose: "选择一条笔记",
    chooseHelp: "笔记就是普通的 Markdown，智能体以你写下的内容为准。",
    results: "搜索结果",
    nothingFits: "没有找到，换个说法试试。",
    conversation: "对话",
    back: "笔记",
    edit: "编辑",
    save: "保存",
    cancel: "取消",
    saved: "已保存。",
    unsaved: "未保存",
    blank: "这条笔记是空的。",
    text: "笔记内容",
    folder: "存放位置",
    name: "名称",
    discard: "放弃修改？",
    discardHelp: "你的修改还没有保存。",
    discardMine: "放弃我的修改",
    conflict: "在你编辑期间，这条笔记被改过了",
    conflictHelp: "尚未保存。下面标出了新增的行，可以把需要的内容复制到你的文本里，再保存。",
    taken: "已经有同名的笔记",
    deleted: "在你编辑期间，这条笔记被删除了",
    overwrite: "改用我的版本",
  },
});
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
  const shelf = h("div.memory-shelf.card");
  const pane = h("section.memory-note.card.stack", { tabindex: -1 });
  const key = (of) => `${agent}/${of}`;
  const read = (of) => api.get("memory/note", { agent, path: of }, { signal });
  const newNote = (kind) => button(t("newNote"), () => open(""), { icon: "plus", kind });
  const heading = (...actions) => h("header.row",
    button(t("back"), () => open(undefined), { icon: "back", iconOnly: true, kind: "ghost memory-back" }),
    h("h2.grow", path || t("newNote")), actions);

  function drawShelf() {
    if (signal.aborted) return;
    remember("memory", { agent, path, q: words });
    view.classList.toggle("reading", path != null);
    view.classList.toggle("bare", !results && !listing.notes.length);
    if (results) {
      fill(shelf, h("h3", t("results")), results.degraded && notice(results.degraded, "warn"),
        results.results.length ? results.results.map(hit) : h("p.muted", t("nothingFits")));
    } else {
      fill(shelf, grouped(listing.notes).map(([place, notes]) => group(place, notes)));
    }
  }

  function group(place, notes) {
    const count = shown.get(place) ?? SHOWN_AT_FIRST;
    const rest = Math.min(notes.length - count, SHOWN_MORE);
    const more = () => {
      shown.set(place, count + rest);
      drawShelf();
      shelf.querySelector(`[title="${CSS.escape(notes[count].path)}"]`).focus();
    };
    return [
      h("h3", t(`place.${place}`).replace(/^place\./, "")),
      notes.slice(0, count).map((note) => h("button.memory-entry.row", { title: note.path, "aria-current": note.path === path, onclick: () => open(note.path) },
        icon("file"), h("span.grow.truncate", note.path.slice(note.place.length + 1) || note.path),
        isChanged(drafts.get(key(note.path))) ? badge(t("unsaved"), "warn") : h("span.muted.small", ago(note.changedAt)))),
      rest > 0 && button(t("more", { count: rest }), more, { kind: "ghost small" }),
    ];
  }

  function hit(found) {
    const snippet = h("span.memory-snippet.muted.prose", found.snippet);
    if (found.path.startsWith(CONVERSATIONS)) {
      const to = href("sessions", found.path.slice(CONVERSATIONS.length));
      return h("a.memory-entry", { href: to }, h("span.row", icon("chat"), h("span.grow", t("conversation")), h("span.muted.small", found.date)), snippet);
    }
    return h("button.memory-entry", { "aria-current": found.path === path, onclick: () => open(found.path, found) },
      h("span.row", icon("file"), h("span.grow.truncate", found.path), h("span.muted.small", found.date)), snippet);
  }

  async function search(wanted) {
    words = wanted.trim();
    const found = words ? await api.post("memory/search", { agentId: agent, query: words, maxResults: 20 }, { signal }) : undefined;
    if (words !== wanted.trim()) return;
    results = found;
    drawShelf();
    if (results) view.classList.remove("reading");
  }

  async function open(wanted, found, { focus = true } = {}) {
    const mine = (opening = Symbol());
    path = wanted;
    drawShelf();
    if (path == null) {
      return fill(pane, listing.notes.length ? empty("memory", t("choose"), t("chooseHelp")) : empty("memory", t("none"), t("noneHelp"), newNote("primary")));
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
    fill(pane, heading(button(t("edit"), () => edit(note), { icon: "edit" })), note.text.trim() ? body : h("p.muted", t("blank")));
    pane.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }

  function edit(base) {
    const [from, mine] = [path, (opening = Symbol())];
    const draft = drafts.get(key(from)) ?? { base, text: base.text, name: "", folder: listing.folders[0] };
    drafts.set(key(from), draft);
    const bound = (name) => ({ value: draft[name], oninput: (event) => (draft[name] = event.target.value) });
    const text = h("textarea.mono", { "aria-label": t("text"), spellcheck: "false", ...bound("text") });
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
      toast(t("saved"));
      listing = await api.get("memory/notes", { agent }, { signal });
      if (results) await search(words);
      await (mine === opening ? open(target) : drawShelf());
    }

    function showConflict(target, theirs) {
      seen = { target, version: theirs?.version ?? null, mine: draft.text };
      const known = new Set(draft.base.text.split("\n"));
      fill(conflict, h("div.memory-conflict.stack",
        notice([h("h3", t(!theirs ? "deleted" : from ? "conflict" : "taken")), theirs && t("conflictHelp")], "warn"),
        theirs && marked(theirs.text, (line) => line.trim() && !known.has(line)),
        h("div.row", button(t("overwrite"), () => save({ overwrite: true }), { kind: "danger" }), button(t("discardMine"), discard))));
      conflict.querySelector("mark")?.scrollIntoView({ block: "nearest" });
      conflict.scrollIntoView({ block: "nearest" });
    }

    async function discard() {
      if (isChanged(draft) && !(await confirm(t("discard"), t("discardHelp"), t("discardMine")))) return;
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
      !hasLasting && h("option", { value: LASTING }, `${LASTING} · ${t("place.lasting")}`));
    const form = h("form.stack", { onsubmit, onkeydown },
      heading(button(t("cancel"), discard), h("button.button.primary", t("save"))),
      !from && h("div.grid.memory-name", field(t("folder"), folders), field(t("name"), naming)),
      conflict, text);
    fill(pane, form);
    (form.querySelector("input:enabled") ?? text).focus();
  }

  const box = h("input.grow", { type: "search", value: words, placeholder: t("search"), "aria-label": t("search"), oninput: () => box.value || search("") });
  const onsubmit = (event) => {
    event.preventDefault();
    search(box.value);
  };
  const chooser = agents.length > 1 && h("select", { "aria-label": t("agent"), value: agent, onchange: (event) => go("memory", { agent: event.target.value, q: words }) },
    agents.map(({ id, name }) => h("option", { value: id }, name)));
  fill(view,
    header(t("title"), t("subtitle"), chooser, newNote("primary")),
    h("form.row.memory-search", { role: "search", onsubmit }, box, button(t("search"), null, { type: "submit", icon: "search", iconOnly: true })),
    h("div.memory-columns", shelf, pane));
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
