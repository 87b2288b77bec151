import { locale } from "../kit/language.js";
import { api, badge, budgetUse, card, compact, empty, fill, h, header, href, meter, money, notice, number, remember, stat, svg, table, tr, trn } from "../kit.js";

const CHOICES = { agent: tr("Agent"), model: tr("Model"), usd: tr("Cost"), tokens: tr("Tokens") };
const BUDGET_PERIODS = { day: tr("today"), month: tr("this month"), tokens: tr("today's tokens of unknown price") };
const UNKNOWN = tr("Unknown");
const PERIODS = [7, 30, 90];
const COLOURS = 8;
const DEAREST = 8;
const DAY_MS = 86_400_000;
// A line further above the tallest bar than this would flatten them all.
const BUDGET_IN_SIGHT = 3;
const PLOT = { height: 260, top: 12, bottom: 26, labelWidth: 72, widestBar: 44 };

const MEASURES = {
  usd: { of: (row) => row.usd ?? 0, format: money },
  tokens: { of: (row) => row.input_tokens + row.output_tokens, format: compact },
};
const percent = new Intl.NumberFormat(locale, { style: "percent" }).format;
// The days are the user's own already, so the browser's zone must not move them.
const days = new Intl.DateTimeFormat(locale, { month: "short", day: "numeric", timeZone: "UTC" });
const dayName = (day) => days.format(new Date(day));
const sum = (values) => values.reduce((total, value) => total + value, 0);
const cost = (spent) => (spent && spent.usd == null ? UNKNOWN : money(spent?.usd ?? 0));
const colour = (rank) => `var(--chart-${Math.min(rank + 1, COLOURS)})`;
const swatch = (tone) => h("span.dot", { style: { "--tone": tone } });

export default async function (view, { query, signal }) {
  const chosen = {
    days: PERIODS.find((count) => count === Number(query.days)) ?? 30,
    agent: query.agent ?? "",
    by: query.by === "model" ? "model" : "agent",
    measure: Object.hasOwn(MEASURES, query.measure) ? query.measure : null,
  };
  const load = () => api.get("costs/report", { days: chosen.days, agent: chosen.agent }, { signal });
  let [data, { agents }] = await Promise.all([load(), api.get("agents", {}, { signal })]);
  const names = new Map(agents.map(({ id, name }) => [id, name]));
  // An agent that has left the config still has its costs.
  for (const id of [...data.period.by.agent.map((row) => row.name), chosen.agent]) if (id && !names.has(id)) names.set(id, id);

  const body = h("div.stack");
  let latest = 0;
  async function choose(key, value) {
    chosen[key] = value;
    remember("costs", { ...chosen });
    if (key === "days" || key === "agent") {
      const mine = ++latest;
      const loaded = await load();
      if (mine !== latest) return;
      data = loaded;
    }
    const [focused, wasOpen] = [document.activeElement.dataset.choice, body.querySelector("details")?.open];
    draw(wasOpen);
    if (focused) body.querySelector(`[data-choice="${focused}"]`)?.focus();
  }

  function draw(tableOpen) {
    const { total, by } = data.period;
    const measure = chosen.measure ?? (total.usd ? "usd" : "tokens");
    const label = (group, name) => (group === "agent" && names.get(name)) || name;
    const ranked = (group) => by[group].toSorted((a, b) => MEASURES[measure].of(b) - MEASURES[measure].of(a))
      .map((row, rank) => ({ ...row, label: label(group, row.name), colour: colour(rank) }));
    const limit = (kind) => data.budgets.find((budget) => budget.kind === kind && budget.scope === (chosen.agent ? "agent" : "everyone") && budget.name === chosen.agent)?.limit;
    const within = (kind) => (limit(kind) == null ? tr("No limit of its own") : tr("of {limit}", { limit: money(limit(kind)) }));
    const pair = (key, title, values, current) => tabs(key, title, values.map((value) => [value, CHOICES[value]]), current, choose);
    const fullPrice = (total.usd ?? 0) + total.saved_usd;
    const budgets = budgetsCard(data.budgets, label);

    fill(body,
      h("div.grid.stats",
        stat(tr("Last {count} days", { count: chosen.days }), cost(total), trn("{count} call", "{count} calls", total.calls)),
        stat(tr("Today"), cost(data.today), within("day")),
        stat(tr("This month"), cost(data.month), within("month")),
        stat(tr("Saved by caches"), money(total.saved_usd), total.saved_usd > 0 && tr("{share} off the full price", { share: percent(total.saved_usd / fullPrice) }))),
      total.unpriced_calls > 0 && notice(tr("{tokens} tokens went to models of unknown price, and are not in the dollar figures. Give those models a cost in clawbus.json.", { tokens: number(total.unpriced_tokens) }), "warn"),
      total.unknown_usd > 0 && notice(tr("{usd} is for calls that broke off, which are charged the most that they could have cost.", { usd: money(total.unknown_usd) }), "info"),
      total.calls === 0
        ? [card(null, empty("costs", tr("Nothing spent in these days"), tr("Each call to a model shows here with its cost, as soon as it ends."), h("a.button.primary", { href: href("chat") }, tr("Start a chat")))), budgets]
        : [
          card([tr("By day"), pair("by", tr("Split by"), ["agent", "model"], chosen.by), pair("measure", tr("Measure"), ["usd", "tokens"], measure)],
            byDay(stacked(data, ranked(chosen.by), chosen.by, MEASURES[measure]), measure, measure === "usd" ? limit("day") : null, tableOpen)),
          h("div.grid.halves",
            card(tr("By agent"), shares(tr("Agent"), ranked("agent"), MEASURES[measure])),
            card(tr("By model"), shares(tr("Model"), ranked("model"), MEASURES[measure]))),
          h("div.grid.halves", budgets, card(tr("Most expensive sessions"), dearest(by.session))),
        ]);
  }

  const agentChoice = h("select", { "aria-label": tr("Agent"), onchange: (event) => choose("agent", event.target.value) },
    [["", tr("All agents")], ...names].map(([id, name]) => h("option", { value: id, selected: id === chosen.agent }, name)));
  const periods = tabs("days", tr("Period"), PERIODS.map((count) => [count, tr("{count} days", { count })]), chosen.days, choose);
  fill(view, header(tr("Costs"), tr("Where the money goes, and how the budgets stand."), agentChoice, periods), body);
  draw(false);
}

function tabs(key, title, options, current, choose) {
  const buttons = options.map(([value, text]) => {
    const onclick = ({ target }) => {
      for (const other of buttons) other.ariaPressed = String(other === target);
      return choose(key, value);
    };
    return h("button", { type: "button", "aria-pressed": value === current, "data-choice": `${key}-${value}`, onclick }, text);
  });
  return h("div.tabs", { role: "group", "aria-label": title }, buttons);
}

/** Every day of the period, with an amount for each series. Those that there are no colours for share the last. */
function stacked({ since, until, daily }, ranked, group, measure) {
  const series = ranked.length > COLOURS ? [...ranked.slice(0, COLOURS - 1), { label: tr("Others"), colour: colour(COLOURS) }] : ranked;
  const places = new Map(ranked.map((row, rank) => [row.name, Math.min(rank, COLOURS - 1)]));
  const columns = new Map();
  const unpriced = new Set();
  for (let time = Date.parse(since); time <= Date.parse(until); time += DAY_MS) {
    columns.set(new Date(time).toISOString().slice(0, 10), series.map(() => 0));
  }
  for (const row of daily) {
    const place = places.get(group === "agent" ? row.agent_id : row.model);
    if (place != null) columns.get(row.name)[place] += measure.of(row);
    if (measure === MEASURES.usd && row.unpriced_calls) unpriced.add(`${row.name} ${place}`).add(`${row.name} total`);
  }
  return { series, unpriced, columns: [...columns].map(([day, amounts]) => ({ day, amounts, total: sum(amounts) })) };
}

function byDay({ series, unpriced, columns }, measure, budget, tableOpen) {
  const { format } = MEASURES[measure];
  const tallest = Math.max(...columns.map((column) => column.total));
  const line = budget != null && budget <= tallest * BUDGET_IN_SIGHT ? budget : null;
  const exact = (amount, day, place) => {
    if (!unpriced.has(`${day} ${place}`)) return measure === "usd" ? money(amount) : number(amount);
    return amount ? `${money(amount)} + ${UNKNOWN}` : UNKNOWN;
  };
  return h("div.stack",
    chart(series, columns, gridLines(Math.max(tallest, line ?? 0), measure), line, format),
    h("ul.legend.small",
      series.map((each) => h("li", swatch(each.colour), h("span.truncate", each.label))),
      budget != null && h("li.muted", line != null && h("span.dashes"), line == null ? tr("Daily budget {limit}, above the chart", { limit: money(budget) }) : tr("Daily budget {limit}", { limit: money(budget) }))),
    h("details", { open: Boolean(tableOpen) }, h("summary.muted.small", tr("Show as a table")),
      table([
        { title: tr("Day"), cell: (column) => dayName(column.day) },
        ...series.map((each, place) => ({ title: each.label, class: "number", cell: (column) => exact(column.amounts[place], column.day, place) })),
        { title: tr("Total"), class: "number", cell: (column) => exact(column.total, column.day, "total") },
      ], columns.toReversed())));
}

/** Round values from zero to the first that is at least `most`, with their labels. */
function gridLines(most, measure) {
  const rough = Math.max((most || 1) / 4, measure === "usd" ? 1e-6 : 1);
  const power = Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** power).find((size) => size >= rough);
  const decimals = step >= 1 ? 0 : Math.max(2, -Math.floor(Math.log10(step) + 1e-9));
  const label = (value) => (measure === "usd" ? `$${value ? value.toFixed(decimals) : 0}` : compact(value));
  return Array.from({ length: Math.max(1, Math.ceil((most || 1) / step - 1e-9)) + 1 }, (_, index) => ({ value: index * step, label: label(index * step) }));
}

function chart(series, columns, lines, budget, format) {
  const { height, top, bottom } = PLOT;
  const left = Math.max(...lines.map((line) => line.label.length)) * 7 + 14;
  const y = (value) => height - bottom - (value / lines.at(-1).value) * (height - top - bottom);
  const picture = svg("svg", { height, "aria-hidden": true });
  const tip = h("div.tip.small", { role: "status" });
  let [slot, current, bands] = [0, null, []];

  function point(index) {
    const wanted = index == null ? null : Math.min(Math.max(index, 0), columns.length - 1);
    if (wanted === current) return;
    current = wanted;
    bands.forEach((band, place) => band.classList.toggle("current", place === current));
    if (current == null) return void fill(tip);
    const { day, amounts, total } = columns[current];
    fill(tip, h("p", h("strong.grow", dayName(day)), " ", h("strong", format(total))),
      series.map((each, place) => amounts[place] > 0 && h("p", swatch(each.colour), h("span.grow.truncate", each.label), " ", format(amounts[place]))));
    const beside = current < columns.length / 2 ? left + (current + 1) * slot + 6 : left + current * slot - tip.offsetWidth - 6;
    tip.style.left = `${Math.max(0, Math.min(beside, frame.clientWidth - tip.offsetWidth))}px`;
  }

  function paint(width) {
    slot = (width - left) / columns.length;
    const bar = Math.min(slot * 0.72, PLOT.widestBar);
    const every = Math.ceil(PLOT.labelWidth / slot);
    bands = columns.map((_, index) => svg("rect.band", { x: left + index * slot, y: top, width: slot, height: height - top - bottom }));
    fill(picture, bands,
      lines.map(({ value, label }) => [
        svg("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
        svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, label),
      ]),
      columns.map(({ day, amounts }, index) => {
        const middle = left + (index + 0.5) * slot;
        const parts = amounts.map((amount, place) => amount > 0 && svg("rect.bar", {
          x: middle - bar / 2, width: bar, y: y(sum(amounts.slice(0, place + 1))), height: y(0) - y(amount), style: { fill: series[place].colour },
        }));
        const atEdge = middle > width - PLOT.labelWidth / 3;
        const named = (columns.length - 1 - index) % every === 0;
        return [parts, named && svg("text", { x: atEdge ? width : middle, y: height - 6, "text-anchor": atEdge ? "end" : "middle" }, dayName(day))];
      }),
      budget != null && svg("line.budget", { x1: left, x2: width, y1: y(budget), y2: y(budget) }));
  }

  const follow = (event) => point(Math.floor((event.clientX - frame.getBoundingClientRect().left - left) / slot));
  const onkeydown = (event) => {
    const from = current ?? columns.length;
    const moves = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: columns.length, Escape: null };
    if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    point(moves[event.key]);
  };
  const frame = h("div.chart", {
    tabindex: 0, role: "group", "aria-label": tr("Chart by day. The left and right arrow keys read out each day."), onkeydown, onpointermove: follow, onpointerdown: follow,
    onfocus: () => point(current ?? columns.length), onblur: () => point(null),
    onpointerleave: (event) => event.pointerType === "mouse" && point(null),
  }, picture, tip);
  // Drawn at its real width, so that text keeps its size on a phone.
  const watcher = new ResizeObserver(() => (frame.isConnected ? frame.clientWidth > left && paint(frame.clientWidth) : watcher.disconnect()));
  watcher.observe(frame);
  return frame;
}

function shares(title, rows, measure) {
  const whole = sum(rows.map(measure.of)) || 1;
  const bar = (row) => svg("svg.share", { "aria-hidden": true },
    svg("rect", { width: "100%", height: "100%", rx: 3 }),
    svg("rect", { width: `${(100 * measure.of(row)) / whole}%`, height: "100%", rx: 3, style: { fill: row.colour } }));
  return table([
    { title, class: "name", cell: (row) => [h("div.truncate", { title: row.label }, row.label), bar(row)] },
    { title: tr("Share"), class: "number muted wide-only", cell: (row) => percent(measure.of(row) / whole) },
    { title: tr("Calls"), class: "number muted wide-only", cell: (row) => number(row.calls) },
    { title: tr("Tokens"), class: "number muted", cell: (row) => compact(MEASURES.tokens.of(row)) },
    { title: tr("Cost"), class: "number", cell: cost },
  ], rows);
}

function dearest(sessions) {
  // The other rows are purposes, such as embeddings, that belong to no session.
  const name = ({ name: key }) => (key.startsWith("agent:") ? h("a", { href: href("sessions", key), title: key }, key) : key === "(forgotten)" ? tr("Forgotten sessions") : key);
  return table([
    { title: tr("Session"), class: "name", cell: (row) => h("div.truncate", name(row)) },
    { title: tr("Calls"), class: "number muted", cell: (row) => number(row.calls) },
    { title: tr("Cost"), class: "number", cell: cost },
  ], sessions.slice(0, DEAREST));
}

function budgetsCard(budgets, label) {
  const rows = budgets.map((budget) => {
    const { scope, name, kind } = budget;
    const { share, tone, used, limit } = budgetUse(budget);
    const [who, when] = [{ everyone: tr("Everyone"), others: tr("Other people and groups") }[scope] ?? label(scope, name), BUDGET_PERIODS[kind]];
    return h("li",
      h("div.row", h("span.grow", who, h("span.muted", ` · ${when}`)), tone !== "good" && badge(tone === "bad" ? tr("Spent") : tr("Nearly spent"), tone),
        h("span.number", used, h("span.muted", ` / ${limit}`))),
      meter(share, tone, `${who}, ${when}`));
  });
  return card(tr("Budgets"), rows.length ? h("ul.budgets", rows) : h("p.muted", tr("No daily or monthly budget is set.")),
    h("p.hint.muted.small", tr("To change a limit:"), " ", h("code", "clawbus config set budget.dailyUsd 20")));
}
