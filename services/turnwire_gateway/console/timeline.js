// Works out from a turn's events what each part of its time was spent on.
//
// The turn's agent and each sub-agent have a lane. While a lane has no open call, its time is the
// model's: what lies before a model call began is a wait for it.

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
  #end = null;

  add(event) {
    const { type, call_id } = event;
    const time = Date.parse(event.time);
    if (this.#end || type === "tool.late_result" || this.#inBackground.has(call_id)) return;
    const since = event.not_before ?? event.received_at ?? event.unstarted?.received_at;
    this.#main ??= new Lane(Date.parse(since ?? event.started_at ?? event.time));
    const lane = this.#lanes.get(event.parent_call_id) ?? this.#main;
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

  /** The whole turn and then its parts, each with its `depth`. One that goes on has no `end`. */
  rows(now) {
    if (!this.#main || (!this.#hasStarted && this.#main.idleSince > now)) return [];
    const rows = [...this.#rowsOf(this.#main, 0, !this.#end)];
    const start = Math.min(...rows.map((row) => row.start));
    const whole = { kind: "whole", label: "Turn", depth: 0, start, end: this.#end ?? undefined };
    return rows.length ? [whole, ...rows] : [];
  }

  *#rowsOf(lane, depth, isOpen) {
    for (const span of lane.spans) {
      yield { ...span, depth, end: span.end ?? this.#end ?? undefined };
      if (span.lane) yield* this.#rowsOf(span.lane, depth + 1, isOpen && span.end === undefined);
    }
    if (!isOpen || !lane.isIdle) return;
    const open = { depth, start: lane.idleSince };
    if (this.#hasStarted) yield { ...open, kind: "model", label: `Model, step ${lane.step}` };
    else yield { ...open, kind: "queue", label: "Queued" };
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
