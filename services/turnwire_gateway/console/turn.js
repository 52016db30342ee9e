// One turn: what was said, the calls between, and its waterfall.

import { forkButton, promptsButton } from "./actions.js";
import { pathOf, post } from "./api.js";
import { mayChat } from "./composer.js";
import { badge, button, fill, h, show } from "./dom.js";
import { count, moment, spelled } from "./format.js";
import { bubble, images, note, reply, withoutMarks } from "./messages.js";
import { Call, Steps } from "./steps.js";
import { summaryOf } from "./stored.js";
import { Timeline } from "./timeline.js";
import { traceLink } from "./trace.js";
import { waterfall } from "./waterfall.js";
import { FOLLOW_UP, holdsAnswer, waitOf } from "./wording.js";

const CANCEL_WAIT_S = 2;
const UNSHOWN = "The message's text is not among the events.";
const ADVICE = { sent: "waits for a generator", queued: "waits for its turn" };

export class Turn {
  isOpen = true;
  /** Whether it has left the queue, to run or not. */
  hasBegun = false;
  /** Whether its `turn.started` is among the events shown. */
  hasStarted = false;
  hasEvents = false;
  /** What the user wrote, if that is known. */
  content = null;
  #facts = { state: "open", agents: [], time: null, more: null, traceId: null };
  #calls = new Map();
  /** The `hook.delayed` of each text that is still with its hook. */
  #delays = new Map();
  #timeline = new Timeline();
  #steps;
  #opening = h(".turn-body");
  #head = h(".head");
  #waterfall = h(".waterfall");
  #problem = h("p.problem", { role: "alert" });

  /** What each type of item does. */
  static #handlers = new Map(Object.entries({
    "message.scheduled": (turn, event) => turn.hold(event, "scheduled"),
    "message.queued": (turn, event) => turn.hold(event, "queued"),
    "turn.started": (turn, event) => turn.#start(event),
    "token": (turn, token) => turn.#stepsOf(token).write(token.text),
    "tokens.discarded": (turn, item) => turn.#stepsOf(item).discardDraft(),
    "attempt.failed": (turn, event) => turn.#stepsOf(event).failAttempt(event),
    "step.finished": (turn, event) => turn.#stepsOf(event).finish(event),
    "hook.delayed": (turn, event) => turn.#delay(event),
    "hook.ended": (turn, event) => turn.#endDelay(event),
    "agent.changed": (turn, event) => turn.#changeAgent(event),
    "conversation.summarized": (turn, event) => turn.#summarize(event),
    "approval.requested": (turn, event) => turn.ask(event),
    "tool.progress": (turn, event) => turn.#callOf(event).show(event),
    "tool.backgrounded": (turn, event) => turn.#callOf(event).show(event),
    "tool.late_result": (turn, event) => turn.#callOf(event).show(event),
    "turn.completed": (turn, event) => turn.#complete(event),
    "turn.failed": (turn, event) => turn.#fail(event),
    "turn.cancelled": (turn, event) => turn.#fail(event),
  }));

  static shows(item) {
    return Turn.#handlers.has(item.type) || "waits_for" in item;
  }

  constructor(chat, requestId) {
    Object.assign(this, { chat, requestId, body: h(".turn-body") });
    this.#steps = new Steps(chat, this.body, "assistant");
    const timing = h(".card.timing", this.#head, this.#problem, this.#waterfall);
    this.element = h("article.turn", { requestId }, this.#opening, this.body, timing);
  }

  get openDecisions() {
    return [...this.#calls.values()].map((call) => call.decision).filter((each) => each?.isOpen);
  }

  get lacksTrace() {
    return !this.#facts.traceId;
  }

  show(item) {
    if (Turn.#handlers.has(item.type)) Turn.#handlers.get(item.type)(this, item);
    else this.#callOf(item).show(item);
    this.hasBegun ||= !item.type.startsWith("message.") && item.holds !== "message";
    if (!item.seq) return;
    this.hasEvents = true;
    this.#facts.time ??= item.time;
    this.#facts.traceId ||= item.trace_id;
    this.#timeline.add(item);
  }

  /** Show its message until it begins. */
  hold({ content, time, not_before }, state) {
    this.#showMessage(content);
    const more = not_before ? `for ${moment(not_before)}` : ADVICE[state];
    Object.assign(this.#facts, { state, more, time: this.#facts.time ?? time });
  }

  ask(event) {
    this.#callOf(event).ask(event);
    this.#facts.time ??= event.time;
    this.hasBegun = true;
  }

  showTrace(traceId) {
    this.#facts.traceId = traceId;
    this.draw();
  }

  draw() {
    const { chat, requestId } = this;
    const { state, agents, time, more, traceId } = this.#facts;
    const hasRun = this.hasBegun && !this.#facts.neverRan;
    const hooks = new Set([...this.#delays.values()].map(waitOf));
    const latest = hooks.size && this.isOpen ? hooks : [more, ...hooks];
    const facts = [agents.map(spelled).join(" → "), time && moment(time), ...latest].filter(Boolean);
    const stop = button(".quiet", this.hasBegun ? "Stop" : "Cancel", () => this.#cancel());
    const actions = [
      this.isOpen && mayChat(chat) && stop,
      hasRun && promptsButton(chat, requestId),
      hasRun && !this.isOpen && forkButton(chat, requestId, agents.at(-1)),
    ];
    const status = badge(state === "open" ? "running" : state, state);
    const ids = [
      h("span.request", "request ", h("code", spelled(requestId))),
      traceId && h("span.trace", "trace ", traceLink(chat.me, traceId)),
    ];
    const line = [status, h("span.muted.facts", facts.join(" · ")), h("span.acts", actions)];
    show(this.#head, h(".line", line), h(".ids", ids));
    show(this.#waterfall, waterfall(this.#timeline, [...this.#delays.values()]));
  }

  discardDrafts() {
    this.#steps.discardDraft();
    for (const call of this.#calls.values()) call.steps?.discardDraft();
  }

  /** Its end is further back than the page reaches. Returns whether that is news. */
  endUnseen() {
    if (!this.isOpen || !this.hasBegun) return false;
    this.#end("ended");
    this.#timeline.end();
    return true;
  }

  async #cancel() {
    const { chat, requestId } = this;
    const query = { client: chat.client, wait_s: CANCEL_WAIT_S };
    let problem;
    try {
      const { type } = await post(pathOf(chat.id, "cancel"), query, { request_id: requestId });
      problem = type === "accepted" && "It will be cancelled once a generator answers.";
    } catch (error) {
      problem = error.message;
      if (error.isRefusal && !this.hasBegun) chat.drop(this);
    }
    chat.change(() => fill(this.#problem, this.isOpen && problem));
  }

  #showMessage(content) {
    this.content = content || this.content;
    const message = this.content ? bubble({ role: "user", content: this.content }) : note(UNSHOWN);
    fill(this.#opening, message);
  }

  #start({ history, content, agent, time, call_id, images: ids }) {
    const opening = call_id
      ? note(FOLLOW_UP)
      : bubble({ role: "user", content: withoutMarks(content, ids) });
    fill(this.#opening, (history ?? []).map(bubble), opening, images(this.chat, ids));
    Object.assign(this, { content, isOpen: true, hasStarted: true });
    Object.assign(this.#facts, { state: "open", agents: [agent], time, more: null });
  }

  #delay(event) {
    this.#delays.set(event.wait_id, event);
    if (event.holds === "message") this.hold(event, "queued");
    if (holdsAnswer(event)) this.#calls.get(event.held_call_id)?.showHook(event);
  }

  #endDelay({ wait_id }) {
    this.#delays.delete(wait_id);
  }

  #changeAgent({ agent, previous }) {
    this.body.append(note(`The conversation went from ${spelled(previous)} to ${spelled(agent)}.`));
    this.#facts.agents.push(agent);
  }

  #summarize({ messages, error }) {
    const failure = `No summary was made, so the oldest turns are left out. ${error?.message}`;
    this.body.append(error ? note(failure) : summaryOf(this.chat, messages));
  }

  #complete({ content, usage, truncated }) {
    // The last step showed it, unless that step is further back than the page reaches.
    if (!this.body.hasChildNodes()) this.body.append(reply(content));
    const [read, written] = [usage.input_tokens, usage.output_tokens].map(count);
    this.#end("completed", `${read} tokens in, ${written} out`);
    if (truncated) this.body.append(note("The model stopped at its token limit."));
  }

  #fail({ error, reason, unstarted, unfinished }) {
    if (unstarted) {
      this.#showMessage(unstarted.content);
      Object.assign(this.#facts, { neverRan: true, agents: [unstarted.agent].filter(Boolean) });
    }
    this.#steps.stop(unfinished?.content);
    this.#end(error ? "failed" : "cancelled", unstarted && "never started");
    const failure = error && h("p.problem", `${error.code}: ${error.message}`);
    this.body.append(failure || note(`The turn was ${reason}.`));
  }

  #end(state, more) {
    this.isOpen = false;
    this.discardDrafts();
    fill(this.#problem);
    Object.assign(this.#facts, { state, more });
  }

  /** The call of a sub-agent may be further back than the page reaches. */
  #stepsOf({ parent_call_id, agent }) {
    if (!parent_call_id) return this.#steps;
    return this.#callOf({ call_id: parent_call_id, tool: agent }).delegate();
  }

  #callOf(event) {
    if (!this.#calls.has(event.call_id)) {
      this.#calls.set(event.call_id, new Call(this.chat, event.tool));
      this.#stepsOf(event).add(this.#calls.get(event.call_id));
    }
    return this.#calls.get(event.call_id);
  }
}
