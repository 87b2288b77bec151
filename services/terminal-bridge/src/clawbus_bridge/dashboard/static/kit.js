// All that a page imports.
export { api, live } from "./kit/api.js";
export { fill, h, svg } from "./kit/dom.js";
export { ago, budgetUse, compact, dateTime, duration, money, number, time } from "./kit/format.js";
export { icon } from "./kit/icons.js";
export { language, tr, translatable, trn } from "./kit/language.js";
export { markdown } from "./kit/markdown.js";
export { go, href, remember } from "./kit/routes.js";
export { avatar, badge, button, card, confirm, dialog, download, empty, field, header, meter, notice, stat, table, toast } from "./kit/widgets.js";
