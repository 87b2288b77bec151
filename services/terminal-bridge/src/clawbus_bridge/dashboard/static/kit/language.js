const preferred = localStorage.getItem("clawbus.language") ?? navigator.language;
export const language = preferred.startsWith("zh") ? "zh" : "en";
export const locale = language === "zh" ? "zh-CN" : navigator.language.startsWith("en") ? navigator.language : "en";

// Made from the project's one catalogue. A message that it lacks, or all if it cannot be loaded, stays English.
const catalogue = language === "en" ? {} : await fetch(new URL(`../locale/${language}.json`, import.meta.url)).then((response) => response.json()).catch(() => ({}));
const translated = (message) => (Object.hasOwn(catalogue, message) ? catalogue[message] : undefined);
const filled = (text, values) => text.replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);

/** Returns an English message in the browser's language, with its {placeholders} filled. The message must be a literal. */
export const tr = (message, values = {}) => filled(translated(message) ?? message, values);

/** Returns the form of a message that suits a count, which also fills {count}. Chinese has one form. */
export const trn = (singular, plural, count, values = {}) =>
  filled(translated(singular) ?? (count === 1 ? singular : plural), { count: count.toLocaleString(locale), ...values });

/** Marks a constant for the catalogue, to be translated where it is shown. */
export const translatable = (message) => message;
