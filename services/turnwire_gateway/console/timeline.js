// Works out from a turn's events what each part of its time was spent on.
//
// The turn's agent and each sub-agent have a lane. While a lane has no open call, its time is the
// model's: what lies before a model call began is a wait for it.

import { holdsAnswer } from "./wording.js";

/** A shorter wait for the model is only the time that a commit takes. */
const SHORTEST_WAIT_MS = 100;
const ENDINGS = ["turn.completed", "turn.failed", "turn.cancelled"];
const CALL_WAITS = { approval: "Approval of ", client: "Client: ", deferred: "Deferred: " };

class Lane {
  /** Each has a `kind`, a `label`, a `start`, an `end` once it has one, and perhaps a `lane`. */
  spans = [];
  step = 1;
  isRetrying = false;

  /** `idleSince` is where its spans so far end. */
  constructor(idleSince) {
    this.idleSince = idleSince;
  }

  get isIdle() {
    return this.spans.every((span) => span.end !== undefined);
  }

  add(kind, label, end, more = {}) {
    this.spans.push({ kind, label, start: Math.min(this.idleSince, end), end, ...more });
    this.idleSince = end;
  }

  waitUntil(time) {
    const label = this.isRetrying ? "Wait to retry" : "Wait for the model";
    if (time - this.idleSince >= SHORTEST_WAIT_MS) this.add("queue", label, time);
    this.idleSince = time;
  }

  callModel({ step, model, started_at }, end, fault) {
    this.waitUntil(Date.parse(started_at));
    const label = `Model, step ${step}${fault ? `, ${fault}` : ""}`;
    this.add(fault === "failed" ? "failed" : "model", label, end, { detail: model });
    this.step = fault ? step : step + 1;
    this.isRetrying = Boolean(fault);
  }

  /** Account for the time up to its end. */
  close(time) {
    if (this.isIdle && time - this.idleSince >= SHORTEST_WAIT_MS) {
      this.add("failed", this.isRetrying ? "Wait to retry" : "Wait for the model", time);
    }
  }
}

export class Timeline {
  #main = null;
  /** By the id of the call that the sub-agent answers. */
  #lanes = new Map();
  /** The calls that are no longer part of the turn. */
  #inBackground = new Set();
  #hasStarted = false;
  #isDated = false;
  #end = null;

  add(event) {
    const { type, call_id } = event;
    const time = Date.parse(event.time);
    if (event.hook) return void (this.#main ??= new Lane(Date.parse(event.since)));
    if (this.#end || type === "tool.late_result" || this.#inBackground.has(call_id)) return;
    const since = event.not_before ?? event.received_at ?? event.unstarted?.received_at;
    const start = Date.parse(since ?? event.started_at ?? event.time);
    this.#main ??= new Lane(start);
    // A hook's event does not say when the message came.
    if (since && !this.#hasStarted && !this.#isDated) this.#main.idleSince = start;
    this.#isDated = true;
    const lane = this.#laneOf(event);
    const hooked = event.hooks_since ? Date.parse(event.hooks_since) : time;
    if ("waits_for" in event || type === "tool.backgrounded") return this.#wait(lane, event, hooked);
    if (type === "turn.started" || event.unstarted) lane.add("queue", "Queued", hooked);
    if (type === "step.finished") lane.callModel(event, hooked);
    if (type === "attempt.failed") lane.callModel(event, time, "failed");
    if (type === "conversation.summarized") {
      lane.add(event.error ? "failed" : "model", "Summary", time);
    }
    if (event.unfinished) {
      lane.callModel(event.unfinished, hooked, type === "turn.failed" ? "failed" : "stopped");
    }
    if (event.hooks_since) lane.add("hook", "Hooks", time);
    if (ENDINGS.includes(type)) this.end(time);
    this.#hasStarted ||= !["message.queued", "message.scheduled"].includes(type);
  }

  end(time = this.#main?.idleSince) {
    this.#end ??= time;
    this.#main?.close(time);
  }

  /**
   * The whole turn and then its parts, each with its `depth`. One that goes on has no `end`.
   * `delays` are the `hook.delayed` events that have not ended.
   */
  rows(now, delays) {
    if (!this.#main || (!this.#hasStarted && this.#main.idleSince > now)) return [];
    const rows = [...this.#rowsOf(this.#main, 0, !this.#end, delays)];
    const start = Math.min(...rows.map((row) => row.start));
    const whole = { kind: "whole", label: "Turn", depth: 0, start, end: this.#end ?? undefined };
    return rows.length ? [whole, ...rows] : [];
  }

  *#rowsOf(lane, depth, isOpen, delays) {
    const holdsUp = (each) => isOpen && each.holds !== "note" && this.#laneOf(each) === lane;
    const own = delays.filter(holdsUp);
    const sinceOf = (delay) => delay && Date.parse(delay.since);
    for (const span of lane.spans) {
      const answer = own.find((each) => holdsAnswer(each) && each.held_call_id === span.call_id);
      const end = span.end ?? sinceOf(answer);
      yield { ...span, depth, end: end ?? this.#end ?? undefined };
      if (span.lane) yield* this.#rowsOf(span.lane, depth + 1, isOpen && end === undefined, delays);
    }
    if (isOpen && lane.isIdle && !own.some((each) => each.held_call_id)) {
      const open = { depth, start: lane.idleSince, end: sinceOf(own[0]) };
      if (this.#hasStarted) yield { ...open, kind: "model", label: `Model, step ${lane.step}` };
      else yield { ...open, kind: "queue", label: "Queued" };
    }
    for (const each of own) {
      yield { depth, kind: "hook", label: "Hooks", detail: each.hook, start: sinceOf(each) };
    }
  }

  #laneOf({ parent_call_id }) {
    return this.#lanes.get(parent_call_id) ?? this.#main;
  }

  /** End the call's span, and start one for what the gateway says that it waits for now. */
  #wait(lane, { type, call_id, waits_for, tool, status = "ok", hooks_since, ...event }, hooked) {
    const time = Date.parse(event.time);
    const last = lane.spans.findLast((span) => span.call_id === call_id);
    if (last) Object.assign(last, { end: hooked }, status !== "ok" && { kind: "failed" });
    last?.lane?.close(hooked);
    if (hooks_since) lane.spans.push({ kind: "hook", label: "Hooks", start: hooked, end: time });
    if (type === "tool.backgrounded") this.#inBackground.add(call_id);
    this.#hasStarted = true;
    lane.idleSince = time;
    if (!waits_for) return;
    const kind = { approval: "approval", "sub-agent": "agent" }[waits_for] ?? "tool";
    const span = { kind, label: (CALL_WAITS[waits_for] ?? "") + tool, start: time, call_id };
    if (kind === "agent") this.#lanes.set(call_id, (span.lane = new Lane(time)));
    lane.spans.push(span);
  }
}
