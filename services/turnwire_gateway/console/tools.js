// Each tool's calls, errors and latency.

import { linkToTurns } from "./address.js";
import { get } from "./api.js";
import { badge, empty, h } from "./dom.js";
import { ago, count, percent, seconds, spelled } from "./format.js";
import { Table } from "./table.js";

const ERRORS = ["error", "timeout", "outcome_unknown"];
const SCOPE = `Over each client's latest 5,000 calls. Errors are a share of the calls that ran,
  and latency runs from dispatch to result.`;

const COLUMNS = [
  { title: "Tool", value: (use) => use.tool, cell: nameOf },
  { title: "Calls", value: (use) => use.calls, cell: (use) => link(use, [], count(use.calls)) },
  { title: "Errors", value: (use) => (use.runs ? use.errors / use.runs : null), cell: errorsOf },
  { title: "Median", value: (use) => use.p50_s, cell: (use) => seconds(use.p50_s) },
  { title: "95th percentile", value: (use) => use.p95_s, cell: (use) => seconds(use.p95_s) },
  { title: "Outcomes", cell: outcomesOf },
  {
    title: "Last call",
    value: (use) => Date.parse(use.last_called_at),
    cell: (use) => h("span.muted", ago(use.last_called_at)),
  },
];

export class ToolsPage {
  constructor() {
    this.table = new Table(COLUMNS, (use) => `${use.answered_by} ${use.executor} ${use.tool}`);
    this.none = empty("No calls yet", "A tool appears here once a call to it has ended.");
    this.none.hidden = this.table.element.hidden = true;
    const parts = [h("h1", "Tools"), h("p.muted", SCOPE), this.table.element, this.none];
    this.element = h(".sheet", h(".column.wide", parts));
  }

  async refresh() {
    const { tools } = await get("tools");
    this.table.show(tools);
    this.none.hidden = tools.length > 0;
    this.table.element.hidden = tools.length === 0;
  }
}

function nameOf({ tool, executor, answered_by, statuses }) {
  const source = executor || answered_by || (statuses.ok ? "built in" : "never dispatched");
  const words = spelled(tool).split(/(?<=[_.-])/).map((word) => [word, h("wbr")]);
  return [h("code.tool", words), h(".muted", source)];
}

function errorsOf(use) {
  const { errors, runs } = use;
  if (!runs) return "—";
  const share = percent(errors, runs);
  const whole = h(".muted", `${count(errors)} of ${count(runs)} run${runs === 1 ? "" : "s"}`);
  return [errors ? link(use, ERRORS, h("span.problem", share)) : share, whole];
}

function outcomesOf(use) {
  const outcomes = Object.entries(use.statuses).sort(([a], [b]) => a.localeCompare(b));
  const one = ([status, n]) => link(use, [status], badge(status, `${count(n)} ${status}`));
  return h(".badges", outcomes.map(one));
}

/** A turn is found by its executor only if the call was sent there. */
function link({ tool, executor }, call_status, label) {
  const hasRun = call_status.some((each) => each === "ok" || ERRORS.includes(each));
  const href = linkToTurns({ tool, call_status, executor: hasRun ? executor : null });
  return h("a", { href }, label);
}
