import { locale, tr } from "./language.js";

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

/** "5 minutes ago" or "in 2 hours"; the date when it is over a week away. */
export function ago(moment) {
  const seconds = (new Date(moment) - Date.now()) / 1000;
  const size = Math.abs(seconds);
  if (size < 45) return seconds < 1 ? tr("now") : relative.format(0, "second");
  if (size < 3570) return relative.format(Math.round(seconds / 60), "minute");
  if (size < 84600) return relative.format(Math.round(seconds / 3600), "hour");
  return size < 7 * 86400 ? relative.format(Math.round(seconds / 86400), "day") : dateTime(moment);
}

export function duration(seconds) {
  const whole = Math.round(seconds);
  if (seconds < 1) return tr("{count} ms", { count: Math.round(seconds * 1000) });
  if (whole < 60) return tr("{count} s", { count: seconds < 10 ? seconds.toFixed(1) : whole });
  if (whole < 3600) return tr("{minutes} min {seconds} s", { minutes: Math.floor(whole / 60), seconds: whole % 60 });
  return tr("{hours} h {minutes} min", { hours: Math.floor(whole / 3600), minutes: Math.floor((whole % 3600) / 60) });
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
export function budgetUse({ kind, used, limit }) {
  const share = limit ? used / limit : 1;
  const format = kind === "tokens" ? compact : money;
  return { share, tone: share >= 1 ? "bad" : share >= NEARLY_SPENT ? "warn" : "good", used: format(used), limit: format(limit) };
}
