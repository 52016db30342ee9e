// Where a turn's time went: the queue, the model, approvals and tools, on one time axis.

import { fill, h } from "./dom.js";
import { duration } from "./format.js";

export class Waterfall {
  element = h(".waterfall");
  #spans = [];
  #openCalls = new Map();
  #latest = 0;
  #step = 0;

  add(event) {
    const time = Date.parse(event.time);
    if (event.type === "tool.late_result") return;
    this.#latest = time;
    const open = this.#openCalls.get(event.call_id);
    if (open) {
      open.end = time;
      open.failed = Boolean(event.status) && event.status !== "ok";
      this.#openCalls.delete(event.call_id);
    }
    switch (event.type) {
      case "turn.started":
        return this.#span("queue", "Queued", Date.parse(event.received_at), time);
      case "step.finished":
        this.#step = event.step;
        return this.#span("model", `Model, step ${event.step}`, Date.parse(event.started_at), time);
      case "approval.requested":
        return this.#openCalls.set(event.call_id, this.#span("approval", "Approval", time));
      case "tool.called":
        return this.#openCalls.set(event.call_id, this.#span("tool", event.tool, time));
    }
  }

  draw(isOpen) {
    const spans = [...this.#spans];
    if (isOpen && !this.#openCalls.size) {
      spans.push({ kind: "model", label: `Model, step ${this.#step + 1}`, start: this.#latest });
    }
    if (!spans.length || !this.#latest) return;
    const end = isOpen ? Math.max(Date.now(), this.#latest) : this.#latest;
    const start = Math.min(...spans.map((span) => span.start));
    const whole = { kind: "whole", label: "Turn", start, end: isOpen ? undefined : end };
    fill(this.element, [whole, ...spans].map((span) => row(span, start, end)));
  }

  #span(kind, label, start, end) {
    this.#spans.push({ kind, label, start, end });
    return this.#spans.at(-1);
  }
}

function row(span, start, end) {
  const share = (ms) => `${(100 * Math.max(0, ms)) / Math.max(1, end - start)}%`;
  const length = (span.end ?? end) - span.start;
  const bar = h(`.bar.${span.failed ? "failed" : span.kind}`);
  bar.classList.toggle("open", span.end === undefined);
  Object.assign(bar.style, { left: share(span.start - start), width: share(length) });
  return h(".span", h("span.clip", span.label), h(".track", bar), h("span.time", duration(length)));
}
