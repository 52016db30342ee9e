// What one agent wrote and called in a turn. A sub-agent's steps are inside the card of its call.

import { settleButton } from "./actions.js";
import { Decision } from "./decision.js";
import { badge, fill, h, show } from "./dom.js";
import { exactJson, spelled } from "./format.js";
import { markdown } from "./markdown.js";
import { images, note, reply } from "./messages.js";
import { noteOf, resultOf, statusOf, waitOf } from "./wording.js";

/** The whole draft is parsed each time that it is drawn. */
const REDRAW_MS = 80;

export class Steps {
  /** The text of the latest step. */
  said = null;
  #draft = null;
  /** Holds the calls of the latest step. */
  #calls = null;
  /** Says that the model is being tried again, and how often each has failed. */
  #retry = null;

  /** `kind` is `assistant` only for the agent whose text is the reply. */
  constructor(chat, element, kind) {
    Object.assign(this, { chat, element, kind });
  }

  write(text) {
    this.#draft ??= { element: this.element.appendChild(reply("", `${this.kind}.draft`)), text: "" };
    this.#draft.text += text;
    if (!this.#draft.isResting) this.#draw(this.#draft);
  }

  discardDraft() {
    this.#draft?.element.remove();
    this.#draft = null;
  }

  failAttempt({ model, cause }) {
    this.#retry ??= { element: this.element.appendChild(note()), counts: new Map() };
    const { element, counts } = this.#retry;
    counts.set(model, (counts.get(model) ?? 0) + 1);
    const tally = [...counts].map(([name, n]) => `${n} of ${name}`).join(", ");
    const times = counts.size > 1 || counts.get(model) > 1 ? ` (failures: ${tally})` : "";
    fill(element, `A call to the model ${model} failed${times}. ${cause}`);
  }

  finish({ content, problem }) {
    this.discardDraft();
    this.#calls = this.#retry = null;
    this.said = content;
    if (content) this.element.append(reply(content, problem ? "aside" : this.kind));
    if (problem) this.element.append(note(`The model tries again. ${problem}`));
  }

  /** Keep what was written of a step that will not finish. */
  stop(content = this.#draft?.text) {
    this.discardDraft();
    if (!content) return;
    this.element.append(reply(content, `${this.kind}.stopped`));
    this.element.lastChild.append(badge("stopped"));
  }

  add(call) {
    this.#calls ??= this.element.appendChild(h(".calls"));
    this.#calls.append(call.element);
  }

  #draw(draft) {
    const { text } = draft;
    show(draft.element, markdown(text));
    draft.isResting = true;
    setTimeout(() => {
      draft.isResting = false;
      if (draft === this.#draft && draft.text !== text) this.chat.change(() => this.#draw(draft));
    }, REDRAW_MS);
  }
}

export class Call {
  decision = null;
  /** Those of the sub-agent that answers it. */
  steps = null;
  #result = null;

  constructor(chat, tool) {
    this.chat = chat;
    this.tool = h("code.tool", spelled(tool));
    this.arguments = h("code.arguments");
    this.decider = h("span.muted");
    this.settle = h("span.settle");
    this.status = h("span.status");
    this.outcome = h(".outcome");
    const head = h(".line", this.tool, this.arguments, this.decider, this.settle, this.status);
    this.element = h(".card.call", head, this.outcome);
  }

  delegate() {
    if (!this.steps) {
      this.steps = new Steps(this.chat, h(".sub-agent"), "aside");
      this.tool.after(h("span.badge.plain", "sub-agent"));
      this.outcome.before(this.steps.element);
    }
    return this.steps;
  }

  ask(event) {
    if (this.decision) return;
    this.decision = new Decision(this.chat.me, { ...event, client: this.chat.client });
    const head = h(".line", this.tool, this.decision.asker, this.settle, this.decision.status);
    fill(this.element, head, this.decision.element);
  }

  show(event) {
    if (event.status) {
      this.#result = event;
      fill(this.settle, event.status === "outcome_unknown" && settleButton(this.chat, event));
    }
    if (this.decision) this.decision.show(event);
    else this.#describe(event);
    if (event.images) this.element.append(images(this.chat, event.images));
  }

  showHook(delay) {
    fill(this.decision?.status ?? this.status, badge("waiting", waitOf(delay)));
  }

  #describe(event) {
    // Its request for approval may be further back than the page reaches.
    const approved = event.edited ? "edited and approved by" : "approved by";
    const verb = event.status === "rejected" ? "by" : approved;
    if (event.decided_by && event.type !== "tool.late_result" && !this.decider.hasChildNodes()) {
      fill(this.decider, `${verb} ${spelled(event.decided_by)}`);
    }
    if (event.arguments) fill(this.arguments, exactJson(event.arguments));
    if (event.waits_for === "sub-agent") this.delegate();
    if (event.type !== "tool.progress") fill(this.status, badge(...statusOf(event)));
    if (event.status) this.steps?.stop();
    if (!this.#result) fill(this.outcome, noteOf(event));
    else fill(this.outcome, this.#result.content !== this.steps?.said && resultOf(this.#result));
  }
}
