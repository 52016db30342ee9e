// The first page: what waits now, and the figures of a range of time.

import { here, hereWith, linkToTurns } from "./address.js";
import { getOrRefusal } from "./api.js";
import { Chart } from "./chart.js";
import { h, show } from "./dom.js";
import { CHARTS, COLUMNS } from "./figures.js";
import { agentsOf, Filters, offer } from "./filters.js";
import { count, duration, now, spelled } from "./format.js";
import { Table } from "./table.js";

const RANGES = [
  ["", "Last hour"],
  ["15m", "Last 15 minutes"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
];
const GROUPS = { client: "Client", agent: "Agent", model: "Model" };
const NONE = "-";
const SCOPE = `Counted from events, as far back as they are kept. An erased conversation stays in
  the figures, but its turns can no longer be listed.`;

export class OverviewPage {
  #asked = 0;
  #filters = new Filters();
  #problem = h("p.problem", { role: "alert" });
  #waits = h("section.tiles", { ariaLabel: "Waiting now" });
  #charts = CHARTS.map(({ title, format, lines }) => new Chart(title, format, { lines }));
  #tables = Object.keys(GROUPS).map(tableOf);

  constructor(me) {
    const filters = this.#filters;
    this.agent = filters.anyOf("agent", agentsOf(me));
    this.model = filters.anyOf("model", []);
    const range = filters.oneOf("range", "Time", RANGES);
    const inputs = [range, filters.client(me), this.agent, this.model];
    this.body = h(".stack", { hidden: true }, [
      this.#waits,
      h(".charts", this.#charts.map((chart) => chart.element)),
      this.#tables.map((table) => table.element),
      h("p.muted", SCOPE),
    ]);
    const head = h(".page-head", h("h1", "Overview"), h(".choices", inputs));
    this.element = h(".sheet.overview", h(".column.widest", head, this.#problem, this.body));
  }

  open() {
    this.#filters.update();
  }

  async refresh() {
    const asked = ++this.#asked;
    const { range, client, agent, model } = Object.fromEntries(here().query);
    const { refusal, ...overview } = await getOrRefusal("overview", { range, client, agent, model });
    if (asked !== this.#asked) return;
    show(this.#problem, refusal);
    this.body.hidden = Boolean(refusal);
    if (!refusal) this.#show(overview, { client, agent, model, since: overview.since });
  }

  #show(overview, scope) {
    const { steps, step_s } = overview;
    show(this.#waits, tilesOf(overview, scope.client));
    CHARTS.forEach(({ describe }, n) => {
      const { behind, ...view } = describe(overview, linksWithin(scope));
      const end = (start) => new Date(Date.parse(start) + 1000 * step_s).toJSON();
      const hrefOf = (step) => behind({ since: step.start, until: end(step.start) }, step);
      this.#charts[n].show({ ...view, steps, step_s, hrefOf });
    });
    Object.keys(GROUPS).forEach((by, n) => {
      const rows = overview[`${by}s`];
      const linked = (row) => ({ ...row, ...linksWithin({ ...scope, [by]: row.name }) });
      this.#tables[n].show(rows.map(linked));
      this.#tables[n].element.hidden = rows.length === 0;
      if (this[by]) offer(this[by], rows.map((row) => row.name).filter((name) => name !== NONE));
    });
  }
}

function linksWithin({ agent, model, ...scope }) {
  return {
    link: (filters) => linkToTurns({ ...scope, agent, model, state: "ended", ...filters }),
    spent: (filters) => linkToTurns({ ...scope, step_agent: agent, step_model: model, ...filters }),
  };
}

/** A row's name narrows the page to it. */
function tableOf(by) {
  const label = (name) => (name === NONE ? h("span.muted", `No ${by}`) : h("strong", spelled(name)));
  const cell = ({ name }) => h("a", { href: hereWith({ [by]: name }) }, label(name));
  const value = (row) => row.name;
  const table = new Table([{ title: GROUPS[by], value, cell }, ...COLUMNS], value);
  table.element.ariaLabel = `By ${by}`;
  return table;
}

function tilesOf({ approvals, unknown_outcomes, executors }, client) {
  const hrefOf = (waiting_for, executor) => linkToTurns({ client, waiting_for, executor });
  const backlog = ({ executor, sent, deferred }) => {
    const href = hrefOf("deferred", executor);
    const text = `and ${count(deferred.calls)} deferred`;
    const more = deferred.calls > 0 && h("a.muted", { href }, text);
    return tile(`Backlog of ${executor}`, sent, "busy", hrefOf("executor", executor), more);
  };
  return [
    tile("Waiting approvals", approvals, "wary", hrefOf("approval")),
    tile("Unknown outcomes", unknown_outcomes, "bad", hrefOf("settlement")),
    executors.map(backlog),
  ];
}

function tile(title, { calls, since }, tone, href, more) {
  const age = calls ? `the oldest for ${duration(now() - Date.parse(since))}` : "none now";
  const figure = h(`a.${calls ? tone : "plain"}`, { href }, count(calls));
  return h(".card.tile", { key: title, role: "group", ariaLabel: title }, [
    h("h2", title),
    h("p.headline", figure, " ", more),
    h("p.muted", age),
  ]);
}
