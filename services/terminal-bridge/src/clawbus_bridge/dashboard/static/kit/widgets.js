import { h } from "./dom.js";
import { icon } from "./icons.js";
import { tr } from "./language.js";

const CHART_COLOURS = 8;

// A tone is "good", "warn", "bad", "info" or "accent"; left out, it is neutral.

export function header(title, subtitle, ...actions) {
  return h("header.page-header", h("div.grow", h("h1", title), subtitle && h("p.muted", subtitle)), h("div.row", actions));
}

/** The title may be null, or [title, ...actions]. */
export function card(title, ...children) {
  const [text, ...actions] = [title].flat();
  return h("section.card", text && h("header", h("h2.grow", text), actions), children);
}

export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const notice = (text, tone) => h("div.notice", { class: tone }, icon(tone === "bad" || tone === "warn" ? "alert" : "info"), h("div.grow", text));
export const stat = (label, value, note) => h("div.card.stat", h("span.muted", label), h("strong", value), note && h("span.muted.small", note));
export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small.muted", hint));
export const empty = (iconName, title, hint, ...actions) => h("div.empty", icon(iconName), h("h3", title), hint && h("p.muted", hint), actions);

export function meter(share, tone, label) {
  const percent = Math.min(100, Math.max(0, share * 100));
  const attributes = { class: tone, role: "meter", "aria-label": label, "aria-valuenow": Math.round(percent) };
  return h("div.meter", attributes, h("span", { style: { width: `${percent}%` } }));
}

/** An initial, in a colour that stays with the id. */
export function avatar(id, name = id) {
  const index = [...id].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0) % CHART_COLOURS;
  return h("span.avatar", { "aria-hidden": true, style: { "--tone": `var(--chart-${index + 1})` } }, [...name][0]?.toUpperCase());
}

/** Options: icon, kind ("primary", "danger", "ghost", "small", or several), iconOnly, and attributes. It takes no click while an async action runs. */
export function button(label, action, { icon: iconName, kind, iconOnly, ...attributes } = {}) {
  const onclick = async (event) => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action?.(event);
    } finally {
      element.ariaBusy = null;
    }
  };
  const named = iconOnly ? { "aria-label": label, title: label } : {};
  const options = { type: "button", class: kind, onclick, ...named, ...attributes };
  const element = h(iconOnly ? "button.button.square" : "button.button", options, iconName && icon(iconName), !iconOnly && label);
  return element;
}

/** A column is { title, cell: (row) => content, class }. The class "number" aligns right, and "wide-only" hides on a phone. */
export function table(columns, rows) {
  const head = h("tr", columns.map((column) => h("th", { scope: "col", class: column.class }, column.title)));
  const body = rows.map((row) => h("tr", columns.map((column) => h("td", { class: column.class }, column.cell(row)))));
  return h("div.scroll", h("table.table", h("thead", head), h("tbody", body)));
}

export function toast(text, tone) {
  const toasts = document.querySelector(".toasts");
  if ([...toasts.children].some((shown) => shown.textContent === text)) return;
  const element = h("div.toast", { class: tone, role: tone === "bad" ? "alert" : "status", onclick: () => element.remove() }, text);
  toasts.append(element);
  setTimeout(() => element.remove(), tone === "bad" ? 10000 : 4000);
}

/**
 * A modal form. With `submit`, it has a button named `action`, and stays open to show an error that `submit` throws.
 * Resolves to what `submit` returned (true for nothing), or to undefined when it is dismissed.
 */
export function dialog({ title, body, action = tr("OK"), submit, danger, wide }) {
  return new Promise((resolve) => {
    const problem = h("div", { role: "alert" });
    const accept = submit && h("button.button", { class: danger ? "danger" : "primary" }, action);
    const onsubmit = async (event) => {
      event.preventDefault();
      if (!submit || accept.ariaBusy) return;
      accept.ariaBusy = "true";
      try {
        resolve((await submit(Object.fromEntries(new FormData(event.target)))) ?? true);
        element.close();
      } catch (error) {
        problem.replaceChildren(notice(error.message, "bad"));
      }
      accept.ariaBusy = null;
    };
    const onclose = () => {
      element.remove();
      resolve(undefined);
    };
    const footer = h("footer.row", button(submit ? tr("Cancel") : tr("Close"), () => element.close()), accept);
    const element = h("dialog", { class: wide && "wide", "aria-label": title, onclose }, h("form.stack", { onsubmit }, h("h2", title), body, problem, footer));
    document.body.append(element);
    element.showModal();
  });
}

export async function confirm(title, text, action, { danger = true } = {}) {
  return Boolean(await dialog({ title, body: h("p", text), action, danger, submit: () => true }));
}

/** Saves a Blob or a string. Its type is dropped, so that the browser never opens it as a page of ours. */
export function download(name, content) {
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60000);
}
