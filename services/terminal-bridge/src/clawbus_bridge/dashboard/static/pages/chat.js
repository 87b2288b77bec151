import { api, avatar, button, fill, go, h, href, icon, live, remember, tr } from "../kit.js";
import { composer, newId } from "./chat/composer.js";
import { transcript } from "./chat/transcript.js";

const NEAR_THE_END = 80;
let lastKey;

export default async function (view, { parts, signal }) {
  const wanted = parts[0] ?? lastKey;
  lastKey = undefined;
  const [{ key, agent_id, commands }, { agents }] = await Promise.all([api.get("chat/about", { key: wanted }, { signal }), api.get("agents", {}, { signal })]);
  const agent = agents.find((each) => each.id === agent_id);
  remember("chat", (lastKey = key));

  async function send(text, files = [], id = newId()) {
    const content = [{ type: "text", text }, ...files.map((file) => ({ type: "input_file", filename: file.name, file_data: file.url }))];
    await api.post("chat/send", { key, id, message: { role: "user", content } });
    toTheEnd();
  }

  const welcome = h("div.empty.welcome", avatar(agent.id, agent.name), h("h2", tr("Chat with {name}", agent)), h("p.muted", tr("Ask anything, drop in a file, or type / for commands.")));
  const messages = transcript({ key, agent, agents, welcome, approve: (code, verdict) => send(`/approve ${code} ${verdict}`) });
  const writing = composer({ key, name: agent.name, commands, send, stop: () => send("/stop") });
  const picker = conversationPicker(agent, key, signal);

  let following = true;
  let lastTop = 0;
  const latest = button(tr("Go to the latest"), toTheEnd, { kind: "latest small", hidden: true });
  const scroller = h("div.scroller", { tabindex: 0, onscroll }, messages.element);
  function onscroll() {
    if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END) following = true;
    else if (scroller.scrollTop < lastTop) following = false;
    lastTop = scroller.scrollTop;
    latest.hidden = following;
  }
  function toTheEnd() {
    following = true;
    scroller.scrollTop = scroller.scrollHeight;
  }
  const growth = new ResizeObserver(() => following && toTheEnd());
  for (const element of [messages.element, scroller]) growth.observe(element);
  signal.addEventListener("abort", () => growth.disconnect());

  await new Promise((ready, failed) => {
    live("chat/watch", { key }, (value) => {
      if (value.kind !== "update") return messages.progress(value);
      messages.update(value);
      writing.setBusy(value.busy);
      picker.name(value.entries.find((entry) => entry.kind === "message"));
      ready();
    }, signal).catch(failed);
  });

  const chooseAgent = (event) => go("chat", `agent:${event.target.value}:main`);
  fill(view,
    h("h1.unseen", tr("Chat")),
    h("header.bar",
      h("select", { "aria-label": tr("Agent"), onchange: chooseAgent }, agents.map(({ id, name }) => h("option", { value: id, selected: id === agent.id }, name))),
      picker.element, h("span.grow.wide-only"),
      h("a.button.ghost.square", { href: href("sessions", key), title: tr("Inspect this session"), "aria-label": tr("Inspect this session") }, icon("sessions")),
      button(h("span.wide-only", tr("New chat")), () => go("chat", `agent:${agent.id}:dashboard:${newId().slice(0, 8)}`), { icon: "plus", "aria-label": tr("New chat") })),
    scroller,
    h("footer", latest, writing.element));
  view.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  view.addEventListener("drop", (event) => {
    if (event.dataTransfer.files.length) event.preventDefault();
    writing.attach(event.dataTransfer.files);
  });
  writing.draw();
  if (matchMedia("(pointer: fine)").matches) writing.input.focus();
}

function conversationPicker(agent, key, signal) {
  const main = `agent:${agent.id}:main`;
  const isOwn = key.startsWith(`agent:${agent.id}:dashboard:`);
  const option = (value, title) => h("option", { value, selected: value === key }, title);
  const current = key !== main && option(key, isOwn ? tr("New chat") : key);
  const element = h("select.conversations", { "aria-label": tr("Conversation"), onchange: () => go("chat", element.value) }, option(main, tr("Main conversation")), current);
  let named = !isOwn;
  // Chatting needs no memory service, so neither waits for this list nor fails with it.
  api.get("chat/conversations", { agent: agent.id }, { signal }).then(
    (found) => element.append(...found.filter((each) => each.key !== key).map((each) => option(each.key, each.title || each.key))),
    () => {});
  const name = (first) => {
    if (named || !first) return;
    fill(current, (first.text || first.files.join(", ")).slice(0, 60));
    named = true;
  };
  return { element, name };
}
