// What the overview shows of its figures. Each is a link to the turns behind it.
//
// `link(filters)` gives the address of the turns, among those that the figures count, that match.
// `spent()` gives that of the turns that used their tokens, which may have another agent or model.

import { h } from "./dom.js";
import { brief, count, money, percent, seconds } from "./format.js";

const CODE_TONES = ["red", "amber", "purple", "blue", "brown", "grey"];
/** A percentile is right to within 5%, and the turn that it stands for should be found. */
const MARGIN = 0.95;
const NO_TURNS = "No turn ended in this time.";

const completed = ({ turns, failed, cancelled }) => turns - failed - cancelled;
const slowerThan = (value) => ({ min_s: value > 0.005 ? (MARGIN * value).toPrecision(3) : 0 });

export const CHARTS = [
  { title: "Turns a second", format: brief, describe: describeTurns },
  { title: "Failures", format: brief, describe: describeFailures },
  { title: "Latency", format: seconds, describe: describeLatency, lines: true },
  { title: "Tokens", format: brief, describe: describeTokens },
  { title: "Cost", format: money, describe: describeCost },
];

function headline(href, figure, aside) {
  return [h("a", { href }, figure), " ", h("span.muted", aside)];
}

function describeTurns({ total, since, until, step_s }, { link }) {
  const lasted = (start) => Math.max(1, (Date.parse(until) - Date.parse(start)) / 1000);
  const part = (state, tone, turnsOf) => ({
    name: state,
    tone,
    value: (step) => turnsOf(step) / Math.min(step_s, lasted(step.start)),
    total: count(turnsOf(total)),
    href: link({ state }),
  });
  const aside = `on average, ${count(total.turns)} in all`;
  return {
    headline: headline(link({}), brief(total.turns / lasted(since)), aside),
    series: [
      part("completed", "indigo", completed),
      part("cancelled", "grey", (each) => each.cancelled),
      part("failed", "red", (each) => each.failed),
    ],
    behind: link,
    blank: NO_TURNS,
  };
}

function describeFailures({ total }, { link }) {
  const behind = (filters) => link({ ...filters, state: "failed" });
  const codes = Object.keys(total.failures).sort();
  const aside = `${percent(total.failed, total.turns)} of turns`;
  return {
    headline: headline(behind(), count(total.failed), aside),
    series: codes.map((code, n) => ({
      name: code,
      tone: CODE_TONES[n % CODE_TONES.length],
      value: (step) => step.failures[code] ?? 0,
      total: count(total.failures[code]),
      href: behind({ code }),
    })),
    behind,
    blank: "No turn failed in this time.",
  };
}

function describeLatency({ total }, { link }) {
  const part = (name, tone, field) => ({
    name,
    tone,
    value: (step) => step[field],
    total: seconds(total[field]),
    href: link(slowerThan(total[field])),
  });
  return {
    headline: headline(link(slowerThan(total.p50_s)), seconds(total.p50_s), "a median turn"),
    series: [part("median", "indigo", "p50_s"), part("95th percentile", "amber", "p95_s")],
    behind: (filters, step) => link({ ...filters, ...slowerThan(step.p95_s) }),
    blank: NO_TURNS,
  };
}

function describeTokens({ total }, { spent }) {
  const href = spent();
  const part = (name, tone, value) => ({ name, tone, value, total: brief(value(total)), href });
  return {
    headline: headline(href, brief(total.input_tokens + total.output_tokens), "in and out"),
    series: [
      part("cached input", "grey", (each) => each.cached_tokens),
      part("other input", "blue", (each) => each.input_tokens - each.cached_tokens),
      part("output", "indigo", (each) => each.output_tokens),
    ],
    behind: spent,
    blank: "No tokens were used in this time.",
  };
}

function describeCost({ total, models }, { spent }) {
  const unpriced = models.filter((each) => each.cost === null && each.input_tokens);
  const names = unpriced.map((each) => each.name).join(", ");
  const aside = names ? `no price for ${names}` : "at today's prices";
  const cost = { name: "cost", tone: "green", total: money(total.cost), href: spent() };
  return {
    headline: headline(spent(), money(total.cost), aside),
    series: [{ ...cost, value: (step) => step.cost ?? 0 }],
    behind: spent,
    blank: names ? "Give a model a price in the configuration." : "Nothing was spent in this time.",
  };
}

/** The columns of a table whose rows have figures, a `link` and a `spent`. */
export const COLUMNS = [
  column("Turns", "turns", count, (row) => row.link({})),
  column("Failed", "failed", failedOf, (row) => row.link({ state: "failed" })),
  column("Median", "p50_s", seconds, (row) => row.link(slowerThan(row.p50_s))),
  column("95th percentile", "p95_s", seconds, (row) => row.link(slowerThan(row.p95_s))),
  column("Tokens in", "input_tokens", count, (row) => row.spent()),
  column("Tokens out", "output_tokens", count, (row) => row.spent()),
  column("Cost", "cost", money, (row) => row.spent()),
];

function column(title, field, format, hrefOf) {
  const cell = (row) => {
    const figure = format(row[field], row);
    return row[field] ? h("a", { href: hrefOf(row) }, figure) : figure;
  };
  return { title, value: (row) => row[field], cell };
}

function failedOf(failed, { turns }) {
  if (!failed) return "0";
  return [h("span.problem", count(failed)), " ", h("span.muted", percent(failed, turns))];
}
