// Where a message is written: its text, its files, and the commands that it may begin with.
import { button, fill, h, icon, language, toast, tr } from "../../kit.js";

const MOST_FILES = 20;
// As base64, this stays within the bridge's limit on a request.
const MOST_MIB = 14;
const COMPOSING = 229;
const unsent = new Map();
// A reload keeps the text. Files are too large for the browser's storage, so it asks first.
const stored = (key) => `clawbus.draft.${key}`;
const MOST_STORED = 500_000;
addEventListener("beforeunload", (event) => [...unsent.values()].some(({ text, files }) => files.length || text.length > MOST_STORED) && event.preventDefault());
addEventListener("signedout", () => unsent.clear());

export const newId = () => [...crypto.getRandomValues(new Uint8Array(12))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

/** `send(text, files, id)` may throw, and the message then stays here. Each file is { name, size, url }. */
export function composer({ key, name, commands, send, stop }) {
  if (!unsent.has(key)) unsent.set(key, { text: sessionStorage.getItem(stored(key)) ?? "", files: [], id: newId() });
  const draft = unsent.get(key);
  let reading = Promise.resolve();
  const input = h("textarea", { rows: 1, value: draft.text, placeholder: tr("Message {name}", { name }), "aria-label": tr("Message"), oninput: changed, onkeydown, onpaste });
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: () => { attach(picker.files); picker.value = ""; } });
  const chips = h("div.row.chips");
  const hints = h("div.hints", { role: "group", "aria-label": tr("Commands") });
  const sendButton = button(tr("Send"), submit, { icon: "send", iconOnly: true, kind: "primary" });
  const stopButton = button(tr("Stop"), stop, { icon: "stop", iconOnly: true, hidden: true });
  const element = h("div.composer", hints, chips,
    h("div.line", button(tr("Attach files"), () => picker.click(), { icon: "attach", iconOnly: true, kind: "ghost" }), input, stopButton, sendButton), picker);

  function onkeydown(event) {
    // Safari ends the composition before this event, and only the key code tells.
    if (event.isComposing || event.keyCode === COMPOSING) return;
    if (event.key === "Enter" && !event.shiftKey && !matchMedia("(pointer: coarse)").matches) {
      event.preventDefault();
      sendButton.click();
    } else if (event.key === "Tab" && !event.shiftKey && hints.firstChild) {
      event.preventDefault();
      hints.firstChild.click();
    }
  }

  function onpaste({ clipboardData }) {
    // Cells copied from a spreadsheet come with a picture of themselves.
    if (!clipboardData.getData("text/plain")) attach(clipboardData.files);
  }

  function attach(files) {
    for (const file of files) reading = reading.then(() => add(file)).catch((error) => toast(error.message, "bad"));
  }

  async function add(file) {
    if (!file.size) throw new Error(tr("{name} is empty.", file));
    if (draft.files.length >= MOST_FILES) throw new Error(tr("A message takes at most {n} files.", { n: MOST_FILES }));
    if (draft.files.reduce((sum, each) => sum + each.size, file.size) > MOST_MIB * 2 ** 20) throw new Error(tr("The files of one message may have {n} MiB together.", { n: MOST_MIB }));
    draft.files.push({ name: file.name, size: file.size, url: await dataUrl(file) });
    changed();
  }

  async function submit() {
    await reading;
    const { text, id } = draft;
    const files = [...draft.files];
    await send(text, files, id);
    // What was typed in the meantime stays.
    if (input.value.startsWith(text)) input.value = input.value.slice(text.length);
    draft.files = draft.files.filter((file) => !files.includes(file));
    changed();
    input.focus();
  }

  function changed() {
    Object.assign(draft, { text: input.value, id: newId() });
    draw();
    if (draft.text && draft.text.length <= MOST_STORED) sessionStorage.setItem(stored(key), draft.text);
    else sessionStorage.removeItem(stored(key));
  }

  function draw() {
    const remove = (file) => { draft.files = draft.files.filter((each) => each !== file); changed(); input.focus(); };
    const choose = (command) => { input.value = `/${command.name} `; changed(); input.focus(); };
    const matching = draft.text ? commands.filter((command) => `/${command.name}`.startsWith(draft.text)) : [];
    fill(hints, matching.map((command) => h("button", { type: "button", onclick: () => choose(command) }, h("b.mono", `/${command.name}`), h("span.muted.truncate", command[language]))));
    fill(chips, draft.files.map((file) => chip(file.name, button(tr("Remove {name}", file), () => remove(file), { icon: "close", iconOnly: true, kind: "ghost small" }))));
    sendButton.disabled = !draft.text.trim() && !draft.files.length;
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
  }

  return { element, input, attach, draw, setBusy: (busy) => (stopButton.hidden = !busy) };
}

export const chip = (name, action) => h("span.chip", icon("file"), h("span.truncate", name), action);

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
