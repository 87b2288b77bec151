import { api, badge, button, card, confirm, dateTime, dialog, empty, fill, h, header, icon, notice, toast, translator } from "../kit.js";

const t = translator({
  en: {
    title: "Devices",
    subtitle: "The terminals and people that may talk to your agents.",
    terminals: "Voice terminals",
    connect: "Connect a xiaozhi device",
    step1: "Enter this OTA URL in the advanced options of its Wi-Fi set-up page:",
    step2: "The device then shows six digits. Enter them here.",
    onlyHere: "Only this machine can reach that address. Set gateway.bind to \"lan\" in clawbus.json, and restart the gateway.",
    server: "For SERVER, put this server’s address on your network. In Compose, CLAWBUS_BIND=0.0.0.0 in .env opens the port.",
    code: "Code on the device",
    pair: "Pair",
    paired: "Paired",
    pairedNow: "Paired {mac}.",
    waiting: "Waiting",
    waitingFrom: "Asks from {from}. Enter its code only if your own device shows it.",
    speaksFor: "Speaks for {person} · since {time}",
    you: "you",
    remove: "Remove",
    removeAsk: "Remove this device?",
    removeHelp: "{mac} is cut off at once, and needs a new code to come back.",
    people: "People on Telegram",
    noBot: "There is no Telegram bot yet",
    noBotHelp: "Get a token from @BotFather, then run:",
    nobody: "Nobody is waiting. Whoever writes to your bot for the first time gets a code, and appears here.",
    asks: "Wrote to the bot {bot} · until {time}",
    compare: "Approve only a code that someone you know has told you.",
    asGuest: "Approve as guest",
    asOwner: "Approve as owner",
    ownerAsk: "Is {id} you?",
    ownerHelp: "An owner gets all that is yours: memory, files, and commands on this server. A guest can only chat, with a memory of their own.",
    admitted: "{id} may write to the bot now.",
    former: "{id} was the owner by being first in allowFrom, and is now a guest.",
    owner: "Owner",
    guest: "Guest",
    anyone: "Anyone",
    ownerIs: "Has your memory, files and tools",
    guestOf: "May write to the bot {bot} in private",
  },
  zh: {
    title: "设备",
    subtitle: "可以和智能体对话的终端和用户。",
    terminals: "语音终端",
    connect: "连接小智设备",
    step1: "在设备配网页面的高级选项里，填入这个 OTA 地址：",
    step2: "设备随后会显示六位验证码，填在这里即可。",
    onlyHere: "这个地址只有本机能访问。请在 clawbus.json 里把 gateway.bind 设为 \"lan\"，再重启网关。",
    server: "请把 SERVER 换成这台服务器的局域网地址。使用 Compose 时，在 .env 里设置 CLAWBUS_BIND=0.0.0.0 来开放端口。",
    code: "设备上的验证码",
    pair: "配对",
    paired: "已配对",
    pairedNow: "已配对 {mac}。",
    waiting: "等待配对",
    waitingFrom: "来自 {from}。只输入你自己的设备上显示的验证码。",
    speaksFor: "使用者：{person} · 配对于 {time}",
    you: "你",
    remove: "移除",
    removeAsk: "移除这台设备？",
    removeHelp: "{mac} 会立即断开，再次使用需要重新配对。",
    people: "Telegram 用户",
    noBot: "还没有 Telegram 机器人",
    noBotHelp: "先向 @BotFather 申请令牌，然后运行：",
    nobody: "暂时没有人等待。第一次给机器人发消息的人会收到配对码，并出现在这里。",
    asks: "联系了机器人 {bot} · {time} 前有效",
    compare: "只批准你认识的人告诉你的配对码。",
    asGuest: "批准为访客",
    asOwner: "批准为主人",
    ownerAsk: "{id} 是你本人吗？",
    ownerHelp: "主人拥有你的全部权限：记忆、文件，以及在这台服务器上执行命令。访客只能聊天，记忆也是独立的。",
    admitted: "{id} 现在可以和机器人对话了。",
    former: "{id} 原先因排在 allowFrom 首位而是主人，现在是访客。",
    owner: "主人",
    guest: "访客",
    anyone: "任何人",
    ownerIs: "可使用你的记忆、文件和工具",
    guestOf: "可与机器人 {bot} 私聊",
  },
});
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
      state.host.startsWith("127.") && notice(t("onlyHere"), "warn"), state.host.startsWith("SERVER") && notice(t("server"), "info"));
    fill(people, peopleRows(state, refresh));
  }

  // The code is typed and never offered, since anyone can make a request that looks like the owner's device.
  const code = h("input.mono", { required: true, inputmode: "numeric", autocomplete: "off", placeholder: "000000", "aria-label": t("code") });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (code.readOnly) return;
    code.readOnly = true;
    fill(refusal);
    try {
      toast(t("pairedNow", await api.post("devices/terminals", { code: code.value.normalize("NFKC").replace(/(?<=\d)\s+(?=\d)/g, "") })));
    } catch (error) {
      return fill(refusal, notice(error.message, "bad"));
    } finally {
      code.readOnly = false;
    }
    code.value = "";
    await refresh();
  };
  await refresh();
  fill(view, header(t("title"), t("subtitle")), h("div.grid",
    card(t("terminals"), terminals, h("div.connect.stack",
      h("h3", t("connect")), h("p.muted", t("step1")), address, h("p.muted", t("step2")),
      h("form.row", { onsubmit }, code, h("button.button.primary", t("pair"))), refusal)),
    card(t("people"), people)));
  const timer = setInterval(() => document.hidden || refresh().catch(() => {}), LOOK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}

function row(iconName, title, detail, ...actions) {
  return h("li", h("span.tile", icon(iconName)), h("div.grow", h("div.row", title), h("p.muted.small", detail)), h("div.row", actions));
}

function terminalRows({ paired, waiting }, refresh) {
  const remover = (device) => button(t("remove"), async () => {
    if (!(await confirm(t("removeAsk"), t("removeHelp", device), t("remove")))) return;
    await api.delete(`devices/terminals/${encodeURIComponent(device.mac)}`);
    await refresh();
  }, { icon: "trash", iconOnly: true, kind: "ghost" });
  return [
    // Removing goes by the address, so turning an impostor away would also cut off the real device.
    waiting.map((device) => row("clock", [h("strong.mono", device.mac), badge(t("waiting"), "warn")], t("waitingFrom", device),
      !paired.some(({ mac }) => mac === device.mac) && remover(device))),
    paired.map((device) => row("devices", [h("strong.mono", device.mac), badge(t("paired"), "good")],
      t("speaksFor", { person: device.speaksFor === "owner" ? t("you") : device.speaksFor, time: dateTime(device.pairedAt) }), remover(device))),
  ];
}

function peopleRows({ bots, requests, owners, guests }, refresh) {
  if (!bots.length) return empty("send", t("noBot"), t("noBotHelp"), h("pre", "clawbus channels add telegram"));
  async function approve(request, owner) {
    if (owner && !(await confirm(t("ownerAsk", request), t("ownerHelp"), t("asOwner")))) return;
    const { formerOwners } = await api.post("devices/people", { code: request.code, owner });
    toast(t("admitted", request));
    await refresh();
    if (formerOwners.length) dialog({ title: t("people"), body: formerOwners.map((id) => notice(t("former", { id }), "warn")) });
  }
  return [
    h("ul.list",
      requests.map((request) => row("clock", [h("strong", request.id), h("code", request.code), badge(t("waiting"), "warn")],
        t("asks", { bot: request.accountId, time: dateTime(request.expiresAt) }),
        button(t("asGuest"), () => approve(request, false), { kind: "primary small" }),
        button(t("asOwner"), () => approve(request, true), { kind: "small" }))),
      owners.map((id) => row("user", [h("strong", id.replace(/^telegram:/, "")), badge(t("owner"), "accent")], t("ownerIs"))),
      guests.map(({ id, accountId }) => row("user", [h("strong", id === "*" ? t("anyone") : id), badge(t("guest"))], t("guestOf", { bot: accountId })))),
    notice(t(requests.length ? "compare" : "nobody")),
  ];
}
