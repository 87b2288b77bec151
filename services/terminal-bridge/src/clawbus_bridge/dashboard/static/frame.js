// Signing in, the navigation, and the page that the address names.
import { ApiError, isSignedIn, signIn, signOut } from "./kit/api.js";
import { locale } from "./kit/language.js";
import { currentRoute } from "./kit/routes.js";
import { button, empty, fill, h, href, icon, language, notice, remember, toast, tr } from "./kit.js";

const TITLES = {
  overview: tr("Overview"),
  chat: tr("Chat"),
  sessions: tr("Sessions"),
  team: tr("Team"),
  memory: tr("Memory"),
  costs: tr("Costs"),
  schedules: tr("Schedules"),
  devices: tr("Devices"),
};
const PAGES = Object.keys(TITLES);
// Each language is named in itself.
const OTHER_LANGUAGE = language === "zh" ? { code: "en", name: "English" } : { code: "zh", name: "中文" };

const root = document.documentElement;
const app = h("div");
const main = h("main", { tabindex: -1 });
const away = h("div.away", { role: "status", hidden: true }, tr("The gateway is not answering. Reconnecting…"));
const logo = () => h("img", { src: "static/logo.svg", alt: "", width: 28, height: 28 });
const links = PAGES.map((page) => h("a", { href: href(page), "data-page": page }, icon(page), TITLES[page]));
const menu = button(tr("Menu"), () => showMenu(menu.ariaExpanded !== "true"), { icon: "menu", iconOnly: true, kind: "ghost menu", "aria-expanded": false });
const frame = h("div.frame",
  button(tr("Skip to the page"), () => main.focus(), { kind: "skip" }),
  h("aside.sidebar",
    h("div.brand", h("a", { href: href("overview") }, logo(), "Clawbus"), menu),
    h("nav", { onclick: () => showMenu(false) }, links),
    h("footer", preferences(), button(tr("Sign out"), signOut, { icon: "leave", iconOnly: true, kind: "ghost" }))),
  main, away);
const styles = new Map();
let visit = new AbortController();

function showMenu(open) {
  menu.ariaExpanded = String(open);
  frame.classList.toggle("menu-open", open);
}

function preferences() {
  const switchLanguage = () => {
    localStorage.setItem("clawbus.language", OTHER_LANGUAGE.code);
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
    button(OTHER_LANGUAGE.name, switchLanguage, { icon: "language", kind: "ghost" }),
    button(tr("Light or dark"), switchTheme, { icon: "theme", iconOnly: true, kind: "ghost" }),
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
  document.title = tr("Sign in to Clawbus");
  fill(app, h("main.sign-in",
    h("div.card.stack", logo(), h("h1", tr("Sign in to Clawbus")), problem && notice(problem, "warn"),
      h("p.muted", tr("Run this where Clawbus is installed, and open the link that it prints.")), h("pre", "clawbus dashboard"), h("p.muted.small", tr("With Docker Compose: scripts/clawbus dashboard"))),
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
  document.title = PAGES.includes(page) ? `${TITLES[page]} · Clawbus` : "Clawbus";
  try {
    if (!PAGES.includes(page)) return fill(view, empty("search", tr("There is no such page")));
    const [module] = await Promise.all([import(`./pages/${page}.js`), loadStyle(page)]);
    if (!signal.aborted) await module.default(view, { parts, query, signal });
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof ApiError)) console.error(error);
    fill(view, empty("alert", tr("This page could not be shown"), error.message, button(tr("Try again"), () => location.reload(), { icon: "refresh" })));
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
    if (!isSignedIn()) return showSignIn(error.status === 401 ? tr("This link has expired or has been used.") : error.message);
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
