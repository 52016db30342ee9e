// One turn: what was said, the calls between, and its waterfall.

import { pathOf, post } from "./api.js";
import { mayChat } from "./composer.js";
import { decisionForm } from "./decision.js";
import { badge, fill, h } from "./dom.js";
import { count, exactJson, moment } from "./format.js";
import { Waterfall } from "./waterfall.js";

export function bubble({ role, content, tool_calls }) {
  const calls = (tool_calls ?? []).map(({ function: f }) => `${f.name}(${exactJson(f.arguments)})`);
  const kind = role === "user" || role === "assistant" ? role : "aside";
  return h(`.bubble.${kind}`, { dir: "auto" }, [content, ...calls].filter(Boolean).join("\n"));
}

export class Turn {
  isOpen = true;
  #calls = new Map();
  #waterfall = new Waterfall();
  #draft = null;

  /** What each type of item does. */
  static #handlers = new Map(Object.entries({
    "turn.started": (turn, event) => turn.#start(event),
    "token": (turn, token) => turn.#write(token.text),
    "tokens.discarded": (turn) => turn.discardDraft(),
    "step.finished": (turn, event) => turn.#finishStep(event),
    "approval.requested": (turn, event) => turn.#callOf(event).ask(event, turn),
    "tool.called": (turn, event) => turn.#callOf(event).run(event),
    "tool.finished": (turn, event) => turn.#callOf(event).finish(event),
    "tool.late_result": (turn, event) => turn.#callOf(event).finish(event, "Late result: "),
    "turn.completed": (turn, event) => turn.#complete(event),
    "turn.failed": (turn, { error }) => turn.#end("failed", `${error.code}: ${error.message}`),
    "turn.cancelled": (turn, { reason }) => turn.#end("cancelled", `The turn was ${reason}.`),
  }));

  static shows(item) {
    return Turn.#handlers.has(item.type);
  }

  constructor(me, client, conversationId, requestId) {
    Object.assign(this, { me, client });
    const cancel = () =>
      post(pathOf(conversationId, "cancel"), { client }, { request_id: requestId })
        .catch((error) => this.body.append(h("p.problem", error.message)));
    const stop = mayChat(me, conversationId) && h("button.quiet", { onclick: cancel }, "Stop");
    this.body = h(".turn-body");
    this.status = h("span.line", badge("running", "open"), stop);
    this.facts = h("span.muted.clip");
    this.trace = h("span.trace");
    const head = h(".line", this.status, this.facts, this.trace);
    this.element = h("article.turn", this.body, h(".card.timing", head, this.#waterfall.element));
  }

  show(item) {
    Turn.#handlers.get(item.type)(this, item);
    if (item.trace_id) this.showTrace(item.trace_id);
    if (item.seq) {
      this.#waterfall.add(item);
      this.draw();
    }
  }

  draw() {
    this.#waterfall.draw(this.isOpen);
  }

  showTrace(traceId) {
    fill(this.trace, "trace ", h("code", traceId));
  }

  discardDraft() {
    this.#draft?.remove();
    this.#draft = null;
  }

  #start({ history, content, agent, time }) {
    const messages = [...(history ?? []), { role: "user", content }];
    // Tokens can overtake this event.
    this.body.prepend(...messages.map(bubble));
    fill(this.facts, agent);
    this.facts.title = moment(time);
  }

  #write(text) {
    this.#draft ??= this.body.appendChild(h(".bubble.assistant.draft", { dir: "auto" }));
    this.#draft.append(text);
  }

  #finishStep({ content, problem }) {
    this.discardDraft();
    if (content) this.body.append(bubble({ role: problem ? "aside" : "assistant", content }));
    if (problem) this.body.append(h("p.note", `The model tries again. ${problem}`));
  }

  #complete({ content, usage, truncated }) {
    // The last step showed it, unless that step is further back than the page reaches.
    if (!this.body.hasChildNodes()) this.body.append(bubble({ role: "assistant", content }));
    const [read, written] = [usage.input_tokens, usage.output_tokens].map(count);
    this.facts.append(` · ${read} tokens in, ${written} out`);
    this.#end("completed", truncated && "The model stopped at its token limit.");
  }

  #end(state, note) {
    this.isOpen = false;
    this.discardDraft();
    fill(this.status, badge(state));
    if (note) this.body.append(h(state === "failed" ? "p.problem" : "p.note", note));
  }

  #callOf({ call_id, tool }) {
    if (!this.#calls.has(call_id)) {
      this.#calls.set(call_id, new Call(tool));
      this.body.append(this.#calls.get(call_id).element);
    }
    return this.#calls.get(call_id);
  }
}

class Call {
  constructor(tool) {
    this.arguments = h("code.arguments");
    this.decider = h("span.muted");
    this.status = h("span");
    this.outcome = h(".outcome");
    const head = h(".line", h("code.tool", tool), this.arguments, this.decider, this.status);
    this.element = h(".card.call", head, this.outcome);
  }

  ask(event, { me, client }) {
    fill(this.arguments, exactJson(event.arguments));
    fill(this.status, badge("waiting", "needs approval"));
    fill(this.outcome, decisionForm(me, { ...event, client }));
  }

  run(event) {
    fill(this.arguments, exactJson(event.arguments));
    fill(this.decider, event.decided_by && `approved by ${event.decided_by}`);
    fill(this.status, badge("running"));
    fill(this.outcome);
  }

  finish({ status, content, truncated, original_bytes, decided_by }, prefix = "") {
    if (status === "rejected") fill(this.decider, decided_by && `by ${decided_by}`);
    fill(this.status, badge(status));
    const cut = truncated && h("p.muted", `Cut off. It had ${count(original_bytes)} bytes.`);
    fill(this.outcome, h("pre", prefix + content), cut);
  }
}
