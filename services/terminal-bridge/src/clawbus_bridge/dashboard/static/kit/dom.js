// Builds elements. A string is always text, never HTML.

const PROPERTIES = new Set(["value", "checked", "selected"]);

/** h("a.button.small", { href, onclick, style: { width: "40%" } }, "text", [more]). The attributes are optional. */
export function h(tag, ...rest) {
  return build((name) => document.createElement(name || "div"), tag, rest);
}

export function svg(tag, ...rest) {
  return build((name) => document.createElementNS("http://www.w3.org/2000/svg", name), tag, rest);
}

/** Replaces an element's children. Arrays are flattened; null, undefined and false are left out. */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (child != null && child !== false) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

function build(create, tag, rest) {
  const [name, ...classes] = tag.split(".");
  const element = create(name);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  fill(element, rest);
  for (const [key, value] of Object.entries(attributes)) set(element, key, value);
  if (classes.length) element.classList.add(...classes);
  return element;
}

function set(element, key, value) {
  if (value == null) return;
  if (key.startsWith("aria-")) element.setAttribute(key, value);
  else if (PROPERTIES.has(key)) element[key] = value;
  else if (value === false) return;
  else if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
  else if (key === "style") for (const [name, part] of Object.entries(value)) element.style.setProperty(name, part);
  else element.setAttribute(key, value === true ? "" : value);
}
