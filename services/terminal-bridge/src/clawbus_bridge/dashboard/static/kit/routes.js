// An address is #/<page>/<part>/…?<query>.

export function search(query = {}) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")));
  return text && `?${text}`;
}

/** href("sessions", key, { at: 12 }) */
export function href(...parts) {
  const query = parts.at(-1)?.constructor === Object ? parts.pop() : {};
  return `#/${parts.map(encodeURIComponent).join("/")}${search(query)}`;
}

export function go(...parts) {
  location.hash = href(...parts);
}

/** Changes the address without drawing the page again, so that a reload keeps a filter. */
export function remember(...parts) {
  history.replaceState(null, "", href(...parts));
}

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const [page, ...parts] = path.split("/").filter(Boolean).map(decodeURIComponent);
  return { page, parts, query: Object.fromEntries(new URLSearchParams(query)) };
}
