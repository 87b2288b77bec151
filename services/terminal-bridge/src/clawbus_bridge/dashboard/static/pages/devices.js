import { api, badge, button, card, confirm, dateTime, dialog, empty, fill, h, header, icon, notice, toast, tr } from "../kit.js";

const YOU = tr("you");
const LOOK_MS = 2000;

export default async function (view, { signal }) {
  const [terminals, address, people, refusal] = [h("ul.list"), h("div.stack"), h("div.stack"), h("div", { role: "alert" })];
  let shown;

  async function refresh() {
    const state = await api.get("devices", {}, { signal });
    if (JSON.stringify(state) === shown) return;
    shown = JSON.stringify(state);
    fill(terminals, terminalRows(state, refresh));
    fill(address, h("pre", `http://${state.host}/xiaozhi/ota/`),
      state.host.startsWith("127.") && notice(tr("Only this machine can reach that address. Set gateway.bind to \"lan\" in clawbus.json, and restart the gateway."), "warn"), state.host.startsWith("SERVER") && notice(tr("For SERVER, put this server’s address on your network. In Compose, CLAWBUS_BIND=0.0.0.0 in .env opens the port."), "info"));
    fill(people, peopleRows(state, refresh));
  }

  // The code is typed and never offered, since anyone can make a request that looks like the owner's device.
  const code = h("input.mono", { required: true, inputmode: "numeric", autocomplete: "off", placeholder: "000000", "aria-label": tr("Code on the device") });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (code.readOnly) return;
    code.readOnly = true;
    fill(refusal);
    try {
      toast(tr("Paired {mac}.", await api.post("devices/terminals", { code: code.value.normalize("NFKC").replace(/(?<=\d)\s+(?=\d)/g, "") })));
    } catch (error) {
      return fill(refusal, notice(error.message, "bad"));
    } finally {
      code.readOnly = false;
    }
    code.value = "";
    await refresh();
  };
  await refresh();
  fill(view, header(tr("Devices"), tr("The terminals and people that may talk to your agents.")), h("div.grid",
    card(tr("Voice terminals"), terminals, h("div.connect.stack",
      h("h3", tr("Connect a xiaozhi device")), h("p.muted", tr("Enter this OTA URL in the advanced options of its Wi-Fi set-up page:")), address, h("p.muted", tr("The device then shows six digits. Enter them here.")),
      h("form.row", { onsubmit }, code, h("button.button.primary", tr("Pair"))), refusal)),
    card(tr("People on Telegram"), people)));
  const timer = setInterval(() => document.hidden || refresh().catch(() => {}), LOOK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}

function row(iconName, title, detail, ...actions) {
  return h("li", h("span.tile", icon(iconName)), h("div.grow", h("div.row", title), h("p.muted.small", detail)), h("div.row", actions));
}

function terminalRows({ paired, waiting }, refresh) {
  const remover = (device) => button(tr("Remove"), async () => {
    if (!(await confirm(tr("Remove this device?"), tr("{mac} is cut off at once, and needs a new code to come back.", device), tr("Remove")))) return;
    await api.delete(`devices/terminals/${encodeURIComponent(device.mac)}`);
    await refresh();
  }, { icon: "trash", iconOnly: true, kind: "ghost" });
  return [
    // Removing goes by the address, so turning an impostor away would also cut off the real device.
    waiting.map((device) => row("clock", [h("strong.mono", device.mac), badge(tr("Waiting"), "warn")], tr("Asks from {from}. Enter its code only if your own device shows it.", device),
      !paired.some(({ mac }) => mac === device.mac) && remover(device))),
    paired.map((device) => row("devices", [h("strong.mono", device.mac), badge(tr("Paired"), "good")],
      tr("Speaks for {person} · since {time}", { person: device.speaksFor === "owner" ? YOU : device.speaksFor, time: dateTime(device.pairedAt) }), remover(device))),
  ];
}

function peopleRows({ bots, requests, owners, guests }, refresh) {
  if (!bots.length) return empty("send", tr("There is no Telegram bot yet"), tr("Get a token from @BotFather, then run:"), h("pre", "clawbus channels add telegram"));
  async function approve(request, owner) {
    if (owner && !(await confirm(tr("Is {id} you?", request), tr("An owner gets all that is yours: memory, files, and commands on this server. A guest can only chat, with a memory of their own."), tr("Approve as owner")))) return;
    const { formerOwners } = await api.post("devices/people", { code: request.code, owner });
    toast(tr("{id} may write to the bot now.", request));
    await refresh();
    if (formerOwners.length) dialog({ title: tr("People on Telegram"), body: formerOwners.map((id) => notice(tr("{id} was the owner by being first in allowFrom, and is now a guest.", { id }), "warn")) });
  }
  return [
    h("ul.list",
      requests.map((request) => row("clock", [h("strong", request.id), h("code", request.code), badge(tr("Waiting"), "warn")],
        tr("Wrote to the bot {bot} · until {time}", { bot: request.accountId, time: dateTime(request.expiresAt) }),
        button(tr("Approve as guest"), () => approve(request, false), { kind: "primary small" }),
        button(tr("Approve as owner"), () => approve(request, true), { kind: "small" }))),
      owners.map((id) => row("user", [h("strong", id.replace(/^telegram:/, "")), badge(tr("Owner"), "accent")], tr("Has your memory, files and tools"))),
      guests.map(({ id, accountId }) => row("user", [h("strong", id === "*" ? tr("Anyone") : id), badge(tr("Guest"))], tr("May write to the bot {bot} in private", { bot: accountId })))),
    notice(requests.length ? tr("Approve only a code that someone you know has told you.") : tr("Nobody is waiting. Whoever writes to your bot for the first time gets a code, and appears here.")),
  ];
}
