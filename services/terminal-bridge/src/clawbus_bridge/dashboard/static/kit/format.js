import { language, locale } from "./language.js";

const dates = (options) => {
  const format = new Intl.DateTimeFormat(locale, options);
  return (moment) => format.format(new Date(moment));
};
export const time = dates({ timeStyle: "medium" });
export const dateTime = dates({ dateStyle: "medium", timeStyle: "short" });
export const number = new Intl.NumberFormat(locale).format;
export const compact = new Intl.NumberFormat(locale, { notation: "compact", maximumFractionDigits: 1 }).format;

const relative = new Intl.RelativeTimeFormat(locale, { numeric: "auto" });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const UNITS = { en: [" ms", " s", " min", " h"], zh: [" 毫秒", " 秒", " 分", " 小时"] }[language];

/** "5 minutes ago" or "in 2 hours"; the date when it is over a week away. */
export function ago(moment) {
  const seconds = (new Date(moment) - Date.now()) / 1000;
  const size = Math.abs(seconds);
  if (size < 45) return language === "zh" && seconds < 1 ? "刚刚" : relative.format(0, "second");
  if (size < 3570) return relative.format(Math.round(seconds / 60), "minute");
  if (size < 84600) return relative.format(Math.round(seconds / 3600), "hour");
  return size < 7 * 86400 ? relative.format(Math.round(seconds / 86400), "day") : dateTime(moment);
}

export function duration(seconds) {
  const [ms, s, min, hours] = UNITS;
  const whole = Math.round(seconds);
  if (seconds < 1) return Math.round(seconds * 1000) + ms;
  if (whole < 60) return (seconds < 10 ? seconds.toFixed(1) : whole) + s;
  if (whole < 3600) return `${Math.floor(whole / 60)}${min} ${whole % 60}${s}`;
  return `${Math.floor(whole / 3600)}${hours} ${Math.floor((whole % 3600) / 60)}${min}`;
}

/** Never rounds a real cost to nothing. An unknown one is a dash. */
export function money(usd) {
  if (usd == null) return "–";
  if (usd < 0) return `−${money(-usd)}`;
  if (usd === 0 || usd >= 0.1) return `$${cents.format(usd)}`;
  return usd >= 0.0001 ? `$${usd.toFixed(4)}` : "<$0.0001";
}

const NEARLY_SPENT = 0.8;

/** A budget's figures as text, with the share that is used and its tone. */
export function standing({ kind, used, limit }) {
  const share = limit ? used / limit : 1;
  const format = kind === "tokens" ? compact : money;
  return { share, tone: share >= 1 ? "bad" : share >= NEARLY_SPENT ? "warn" : "good", used: format(used), limit: format(limit) };
}
