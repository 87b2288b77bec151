const preferred = localStorage.getItem("clawbus.language") ?? navigator.language;
export const language = preferred.startsWith("zh") ? "zh" : "en";
export const locale = language === "zh" ? "zh-CN" : navigator.language.startsWith("en") ? navigator.language : "en";

/** const t = translator({ en: { hi: "Hi, {name}" }, zh: { hi: "你好，{name}" } }). A string may also be a function of the values. */
export function translator(strings) {
  return (key, values = {}) => {
    const text = [strings[language], strings.en].find((table) => Object.hasOwn(table, key))?.[key];
    if (typeof text === "function") return text(values);
    return text?.replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole) ?? key;
  };
}
