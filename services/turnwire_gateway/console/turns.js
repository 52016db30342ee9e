// Finds turns across conversations. The address's query is that of `GET /v1/turns`.

import { go, here, hereWith, linkTo, linkToTurns } from "./address.js";
import { getOrRefusal } from "./api.js";
import { button, empty, h, show } from "./dom.js";
import { agentsOf, Filters } from "./filters.js";
import { count, moment, seconds, spelled } from "./format.js";
import { previewOf } from "./messages.js";
import { Pager } from "./pager.js";
import { inPlace, isAimedAt, stateOf } from "./steady.js";
import { FOLLOW_UP } from "./wording.js";

const STATES = ["failed", "completed", "cancelled", "ended", "running", "queued", "scheduled"];
/** The filters that only a link sets. */
const WORDING = new Map([
  ["agent", "Last agent"],
  ["model", "Model"],
  ["step_agent", "Tokens of agent"],
  ["step_model", "Tokens of model"],
  ["executor", "Executor"],
  ["call_status", "Call ended"],
  ["min_s", "Seconds, at least"],
  ["waiting_for", "Waits for"],
]);
/** They are easily taken for a turn's error code. */
const CALL_FAILURES = ["error", "timeout", "outcome_unknown", "rejected", "expired", "invalid"];
const HELD = "Newer turns are held back while you read.";

export class TurnsPage {
  #asked = 0;
  #listed = [];
  #filters = new Filters();
  #chips = h(".badges");
  #rows = h(".card.flush.turn-rows", { hidden: true });
  #status = h("p.muted", { role: "status" });

  constructor(me) {
    const filters = this.#filters;
    const inputs = h(".choices.search", [
      filters.anyOf("state", STATES),
      filters.text("code", "Error code"),
      filters.oneOf("with_agent", "Any agent", [["", "Any agent"], ...agentsOf(me)]),
      filters.text("tool", "Tool"),
      filters.text("request_id", "Request id"),
      filters.text("trace_id", "Trace id"),
      filters.time("since", "From"),
      filters.time("until", "Before"),
      filters.client(me),
    ]);
    this.element = h(".sheet");
    this.pager = new Pager(this.element);
    const head = h(".page-head.held", h("h1", "Turns"), this.#status);
    const parts = [head, inputs, this.#chips, this.#rows, this.pager.element];
    this.element.append(h(".column.wide", parts));
  }

  open({ query }) {
    this.#filters.update();
    const chip = ([name, label]) => {
      const text = `${label}: ${spelled(query.getAll(name).join(", "))} ×`;
      return button(".chip", text, () => go(hereWith({ [name]: null, cursor: null })));
    };
    show(this.#chips, [...WORDING].filter(([name]) => query.has(name)).map(chip));
  }

  async refresh() {
    const asked = ++this.#asked;
    const { pager } = this;
    const isSame = !pager.hasMoved && this.#listed.length > 0;
    const isHeld = isSame && (this.element.scrollTop > 0 || isAimedAt(this.#rows));
    const query = { ...this.#wanted(), cursor: pager.cursor };
    if (isHeld) query.until = new Date(Date.parse(this.#listed[0].time) + 1).toJSON();
    const { turns = [], next, refusal } = await getOrRefusal("turns", query);
    if (asked !== this.#asked) return;
    this.#listed = isSame && isAimedAt(this.#rows) ? inPlace(this.#listed, turns, keyOf) : turns;
    show(this.#rows, this.#listed.length ? this.#listed.map(rowOf) : nothing(refusal, next));
    show(this.#status, isHeld && !pager.cursor && HELD);
    this.#rows.hidden = false;
    pager.show(next);
  }

  #wanted() {
    const { query } = here();
    if (!query.get("tool")) query.delete("call_status");
    const trimmed = (name) => [name, query.getAll(name).map((value) => value.trim())];
    return Object.fromEntries([...this.#filters.names, ...WORDING.keys()].map(trimmed));
  }
}

function nothing(refusal, next) {
  if (refusal) return empty("These filters cannot be used", refusal);
  if (next) return empty("None so far", "The search stopped early. Press Next to look further back.");
  const code = here().query.get("code")?.trim().toLowerCase();
  if (CALL_FAILURES.includes(code)) return empty("No turns", adviceOn(code));
  return empty("No turns", "None matches. Turns that were erased or have expired are not listed.");
}

function adviceOn(status) {
  const unsettled = h("a", { href: linkToTurns({ waiting_for: "settlement" }) }, "unsettled ones");
  const more = status === "outcome_unknown" ? [", or list the ", unsettled] : [];
  const tools = h("a", { href: "#/tools" }, "Tools");
  return [`${status} is how a call ends, not a turn. Find such calls in `, tools, ...more, "."];
}

function keyOf({ client, conversation_id, request_id, trace_id }) {
  return JSON.stringify([client, conversation_id, request_id, trace_id]);
}

function rowOf(turn) {
  const { client, conversation_id: id, request_id, trace_id, code, agent, model } = turn;
  const facts = [
    `${client} / ${spelled(id)}`,
    agent,
    model,
    turn.seconds !== null && seconds(turn.seconds),
    turn.tokens && `${count(turn.tokens)}\u00a0tokens`,
  ];
  const isFollowUp = !turn.preview && request_id.startsWith("after-");
  const outcome = h(".badges", stateOf(turn), code && h("code.problem", code));
  return h("a.row", { key: keyOf(turn), href: linkTo(client, id, { turn: request_id }) }, [
    outcome,
    h(".clip.preview", isFollowUp ? FOLLOW_UP : previewOf(turn.preview)),
    h("time.muted", moment(turn.time)),
    h("span.muted.facts", facts.filter(Boolean).join(" · ")),
    h(".ids", [
      h("span", "request ", h("code", spelled(request_id))),
      trace_id && h("span", "trace ", h("code", trace_id)),
    ]),
  ]);
}
