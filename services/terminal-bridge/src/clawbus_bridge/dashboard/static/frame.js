// Signing in, the navigation, and the page that the address names.
import { ApiError, isSignedIn, signIn, signOut } from "./kit/api.js";
import { locale } from "./kit/language.js";
import { currentRoute } from "./kit/routes.js";
import { button, empty, fill, h, href, icon, language, notice, remember, toast, translator } from "./kit.js";

const PAGES = ["overview", "chat", "sessions", "team", "memory", "costs", "schedules", "devices"];
const t = translator({
  en: {
    overview: "Overview", chat: "Chat", sessions: "Sessions", team: "Team",
    memory: "Memory", costs: "Costs", schedules: "Schedules", devices: "Devices",
    menu: "Menu", skip: "Skip to the page", theme: "Light or dark", otherLanguage: "中文", signOut: "Sign out",
    signIn: "Sign in to Clawbus",
    howTo: "Run this where Clawbus is installed, and open the link that it prints.",
    compose: "With Docker Compose: scripts/clawbus dashboard",
    usedLink: "This link has expired or has been used.",
    failed: "This page could not be shown", retry: "Try again",
    missing: "There is no such page", away: "The gateway is not answering. Reconnecting…",
  },
  zh: {
    overview: "概览", chat: "对话", sessions: "会话", team: "团队",
    memory: "记忆", costs: "费用", schedules: "定时任务", devices: "设备",
    menu: "菜单", skip: "跳到页面内容", theme: "浅色或深色", otherLanguage: "English", signOut: "退出登录",
    signIn: "登录 Clawbus",
    howTo: "在安装了 Clawbus 的机器上运行下面的命令，然后打开它给出的链接。",
    compose: "使用 Docker Compose 时：scripts/clawbus dashboard",
    usedLink: "这个链接已过期或已被使用。",
    failed: "无法显示此页面", retry: "重试",
    missing: "没有这个页面", away: "网关没有响应，正在重新连接…",
  },
});

const root = document.documentElement;
const app = h("div");
const main = h("main", { tabindex: -1 });
const away = h("div.away", { role: "status", hidden: true }, t("away"));
const logo = () => h("img", { src: "static/logo.svg", alt: "", width: 28, height: 28 });
const links = PAGES.map((page) => h("a", { href: href(page), "data-page": page }, icon(page), t(page)));
const menu = button(t("menu"), () => showMenu(menu.ariaExpanded !== "true"), { icon: "menu", iconOnly: true, kind: "ghost menu", "aria-expanded": false });
const frame = h("div.frame",
  button(t("skip"), () => main.focus(), { kind: "skip" }),
  h("aside.sidebar",
    h("div.brand", h("a", { href: href("overview") }, logo(), "Clawbus"), menu),
    h("nav", { onclick: () => showMenu(false) }, links),
    h("footer", preferences(), button(t("signOut"), signOut, { icon: "leave", iconOnly: true, kind: "ghost" }))),
  main, away);
const styles = new Map();
let visit = new AbortController();

function showMenu(open) {
  menu.ariaExpanded = String(open);
  frame.classList.toggle("menu-open", open);
}

function preferences() {
  const switchLanguage = () => {
    localStorage.setItem("clawbus.language", language === "zh" ? "en" : "zh");
    location.reload();
  };
  const switchTheme = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const chosen = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    // Choosing the system's theme goes back to following it.
    root.dataset.theme = chosen === system ? "" : chosen;
    localStorage.setItem("clawbus.theme", root.dataset.theme);
  };
  return [
    button(t("otherLanguage"), switchLanguage, { icon: "language", kind: "ghost" }),
    button(t("theme"), switchTheme, { icon: "theme", iconOnly: true, kind: "ghost" }),
  ];
}

function leavePage() {
  visit.abort();
  visit = new AbortController();
  away.hidden = true;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function showSignIn(problem) {
  leavePage();
  fill(main);
  document.title = t("signIn");
  fill(app, h("main.sign-in",
    h("div.card.stack", logo(), h("h1", t("signIn")), problem && notice(problem, "warn"),
      h("p.muted", t("howTo")), h("pre", "clawbus dashboard"), h("p.muted.small", t("compose"))),
    h("div.row", preferences())));
}

function loadStyle(page) {
  const load = (done) => document.head.append(h("link", { rel: "stylesheet", href: `static/pages/${page}.css`, onload: done, onerror: done }));
  if (!styles.has(page)) styles.set(page, new Promise(load));
  return styles.get(page);
}

async function showPage({ page = "overview", parts, query }) {
  leavePage();
  const { signal } = visit;
  const view = h("div.page", { class: PAGES.includes(page) && `page-${page}`, "aria-busy": true });
  if (!frame.isConnected) fill(app, frame);
  fill(main, view).scrollTo(0, 0);
  for (const link of links) link.ariaCurrent = link.dataset.page === page ? "page" : null;
  document.title = PAGES.includes(page) ? `${t(page)} · Clawbus` : "Clawbus";
  try {
    if (!PAGES.includes(page)) return fill(view, empty("search", t("missing")));
    const [module] = await Promise.all([import(`./pages/${page}.js`), loadStyle(page)]);
    if (!signal.aborted) await module.default(view, { parts, query, signal });
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof ApiError)) console.error(error);
    fill(view, empty("alert", t("failed"), error.message, button(t("retry"), () => location.reload(), { icon: "refresh" })));
  } finally {
    view.ariaBusy = null;
  }
}

async function route() {
  const wanted = currentRoute();
  if (wanted.page !== "sign-in") return isSignedIn() ? showPage(wanted) : showSignIn();
  remember("overview");
  try {
    await signIn(wanted.parts[0] ?? "");
  } catch (error) {
    if (!isSignedIn()) return showSignIn(error.status === 401 ? t("usedLink") : error.message);
  }
  return route();
}

root.lang = locale;
root.dataset.theme = localStorage.getItem("clawbus.theme") ?? "";
document.body.append(app, h("div.toasts"));
addEventListener("hashchange", route);
addEventListener("signedout", () => showSignIn());
addEventListener("storage", (event) => event.key === "clawbus.credential" && isSignedIn() !== frame.isConnected && route());
addEventListener("connection", (event) => (away.hidden = event.detail));
addEventListener("keydown", (event) => event.key === "Escape" && showMenu(false));
addEventListener("unhandledrejection", (event) => {
  const error = event.reason;
  if (error instanceof ApiError || error?.name === "AbortError") event.preventDefault();
  if (error?.name !== "AbortError" && error?.status !== 401) toast(error?.message ?? String(error), "bad");
});
route();
