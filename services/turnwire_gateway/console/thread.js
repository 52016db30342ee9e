// One conversation: its recent past from the transcript, and the rest as it happens.

import { Composer, mayChat } from "./composer.js";
import { waitingCalls } from "./decision.js";
import { button, empty, fill, h } from "./dom.js";
import { spelled } from "./format.js";
import { remarkOn } from "./messages.js";
import { COPIES, readPast, transcript, unlessMissing } from "./past.js";
import { Scroller } from "./scroller.js";
import { StoredPast } from "./stored.js";
import { Turn } from "./turn.js";

const EVENTS_AT_FIRST = 300;

export class Thread {
  #turns = new Map();
  #closing = new AbortController();
  #reading = new AbortController();
  #loading;
  /** Set while the past could not be read. */
  #retry = null;
  #stored = null;
  /** The log's parts: what is older than the events shown, the turns, and those yet to begin. */
  #earlier = h(".turns");
  #begun = h(".turns");
  #waiting = h(".turns");
  #none = h(".turns");

  /** It opens at the turn `sought`, if that is given. */
  constructor({ me, live, client, id }, sought, leave) {
    Object.assign(this, { live, client, id, sought });
    this.log = h(".column", { role: "log" }, this.#earlier, this.#begun, this.#waiting, this.#none);
    this.scroller = new Scroller(this.log);
    /** What the thread's parts know of it. */
    this.chat = {
      ...{ me, client, id, signal: this.#closing.signal },
      change: (make) => this.scroller.change(make),
      drop: (turn) => this.#drop(turn.requestId),
      loaded: () => this.#loading,
      hasStartedTurns: () => [...this.#turns.values()].some((turn) => turn.hasStarted),
    };
    const onChange = (message, state) => this.#showUnsent(message, state);
    this.composer = mayChat(this.chat) ? new Composer(this.chat, onChange) : null;
    const head = h("header.thread-head", [
      button(".quiet.leave", "‹ List", leave),
      h("h2", spelled(id)),
      h("span.badge.plain", client),
    ]);
    this.element = h(".pane", head, this.scroller.element, this.composer?.form);
    this.element.onsubmit = () => this.#moveOn();
    this.#loading = this.#load(EVENTS_AT_FIRST);
  }

  close() {
    this.#closing.abort();
    this.#reading.abort();
  }

  /** Let the open bars of the waterfalls grow. */
  tick() {
    const open = [...this.#turns.values()].filter((turn) => turn.isOpen);
    if (open.length) this.scroller.change(() => open.forEach((turn) => turn.draw()));
  }

  async refresh() {
    if (this.#retry) await this.#retry();
    await this.#rewarn();
  }

  get #openDecisions() {
    return [...this.#turns.values()].flatMap((turn) => turn.openDecisions);
  }

  #load(eventCount, { keepsPlace = false } = {}) {
    this.#reading.abort();
    const { signal } = (this.#reading = new AbortController());
    return this.#persist(signal, async () => {
      const past = await readPast(this.chat, eventCount, this.sought);
      if (signal.aborted) return;
      this.scroller.prepend(() => this.#showPast(past));
      if (!keepsPlace) this.#showSought();
      this.#follow((past.events.at(-1) ?? past.conversation)?.seq, signal);
      this.#persist(signal, async () => {
        if (past.conversation?.state === "waiting") await this.#showOlderApprovals(signal);
        if (past.reachesBack) await this.#showStored(signal, keepsPlace);
      });
    });
  }

  /** If `read` fails, say why, and leave it for the next `refresh` to try again. */
  async #persist(signal, read) {
    this.#retry = null;
    try {
      await read();
    } catch (error) {
      if (error.status === undefined) throw error;
      if (signal.aborted) return;
      if (!error.isRefusal) this.#retry = () => this.#persist(signal, read);
      const problem = `The conversation cannot be read in full. ${error.message}`;
      this.chat.change(() => fill(this.#earlier, h("p.problem", problem)));
    }
  }

  #follow(after, signal) {
    const { live, client, id, chat } = this;
    const onOpen = () => chat.change(() => this.#turns.forEach((turn) => turn.discardDrafts()));
    live.follow({ client, id, after, signal, onOpen, onItem: (item) => this.#showLive(item) });
  }

  #showPast({ conversation, events, more }) {
    this.#clear();
    const onclick = () => (this.#loading = this.#load(more, { keepsPlace: true }));
    fill(this.#earlier, more && button(".earlier", "Show earlier turns", onclick));
    if (!conversation) fill(this.#none, this.#nothing());
    if (conversation?.agent) this.composer?.continueWith(conversation.agent);
    events.forEach((event) => this.#show(event));
    this.composer?.recall();
    this.#turns.forEach((turn) => turn.draw());
  }

  #nothing() {
    return this.composer
      ? empty("Nothing has been said yet", "An agent answers, with real tools.")
      : empty("There is no such conversation", "Check its id and its client.");
  }

  async #showStored(signal, keepsPlace) {
    const turns = () => [...this.#turns.values()].filter((turn) => turn.hasStarted);
    // Format version 1 kept no request ids.
    const isShown = ({ turn, role, content }) =>
      turn
        ? this.#turns.get(turn.request_id)?.hasStarted
        : role === "user" && content === turns()[0]?.content;
    const stored = new StoredPast(this.chat, isShown);
    await stored.read(this.#turns.has(this.sought) ? null : this.sought).catch(unlessMissing);
    if (signal.aborted) return;
    if (!stored.head) return void fill(this.#earlier);
    this.#stored = stored;
    this.scroller.prepend(() => {
      stored.draw();
      fill(this.#earlier, stored.element);
    });
    for (const { type, request_id, ...message } of stored.head.queued) {
      if (type !== "message" || this.#turns.has(request_id)) continue;
      this.#showUnsent({ request_id, ...message }, message.not_before ? "scheduled" : "queued");
    }
    if (!keepsPlace) this.#showSought();
  }

  /** A call can wait for longer than its events are kept, or than the page reaches back. */
  async #showOlderApprovals(signal) {
    const calls = await waitingCalls(this.client, this.id);
    if (signal.aborted) return;
    this.chat.change(() => {
      for (const call of calls) {
        const isKnown = this.#turns.has(call.request_id);
        const turn = this.#turnOf(call);
        turn.ask(call);
        if (!isKnown) this.#begun.prepend(turn.element);
        if (!isKnown && call.in_background) turn.endUnseen();
        turn.draw();
      }
    });
    this.#update(calls);
  }

  #showSought() {
    const isSought = (each) => each.requestId === this.sought;
    const turn = this.sought && [...this.log.querySelectorAll(".turn")].find(isSought);
    this.scroller.toEnd();
    if (!turn) return;
    turn.classList.add("sought");
    (turn.querySelector(".decision.open") ?? turn).scrollIntoView({ block: "nearest" });
  }

  #showUnsent(message, state) {
    if (!state) return this.#drop(message.request_id);
    this.chat.change(() => {
      const turn = this.#turnOf(message);
      if (!turn.hasBegun) turn.hold(message, state);
      turn.draw();
    });
  }

  #drop(requestId) {
    this.composer?.forget(requestId);
    this.#turns.get(requestId)?.element.remove();
    this.#turns.delete(requestId);
  }

  #showLive(item) {
    const turn = () => this.#turns.get(item.request_id);
    this.chat.change(() => {
      this.#show(item);
      if (item.seq) turn()?.draw();
    });
    if (COPIES.includes(item.type)) this.#loading = this.#load(EVENTS_AT_FIRST);
    // If these fail, so will the next `refresh`, which says so.
    if (item.seq && turn()?.lacksTrace) this.#findTrace(item).catch(() => {});
    if (item.call_id) this.#rewarn().catch(() => {});
  }

  /** Someone who writes again has read why their decision did not apply. */
  #moveOn() {
    for (const each of this.log.querySelectorAll(".overruled")) each.classList.remove("overruled");
    this.scroller.toEnd();
  }

  async #rewarn() {
    if (this.#openDecisions.length) this.#update(await waitingCalls(this.client, this.id));
  }

  #update(calls) {
    for (const decision of this.#openDecisions) decision.updateFrom(calls);
  }

  #show(item) {
    if (item.seq) this.composer?.hear(item);
    if (item.type === "tool.late_result" && this.#stored?.settle(item)) return;
    // An append has no turn, and the turn of a late note may be further back than the page reaches.
    const isBeside = item.hook && item.holds !== "message" && !this.#turns.has(item.request_id);
    if (Turn.shows(item) && !isBeside) return this.#showInTurn(item);
    if (item.type === "request.rejected" && item.call_id) {
      this.#openDecisions.forEach((decision) => decision.show(item));
    } else if (item.type === "request.repeated" && !this.#turns.get(item.request_id)?.hasEvents) {
      this.#drop(item.request_id); // Its turn is further back than the page reaches.
    } else if (item.type === "conversation.erased") {
      this.#clear();
    }
    fill(this.#none);
    const remark = remarkOn(this.chat, item);
    if (remark) this.#begun.append(remark);
  }

  #showInTurn(item) {
    const isNew = !this.#turns.has(item.request_id);
    const turn = this.#turnOf(item);
    turn.show(item);
    if (turn.hasBegun && turn.element.parentNode !== this.#begun) this.#begun.append(turn.element);
    if (item.type === "tool.late_result" && isNew) turn.endUnseen();
    if (item.type !== "turn.started") return;
    if (this.#stored?.has(item.request_id)) this.#stored.draw();
    // A turn that ended further back than the page reaches can still have background calls.
    for (const other of this.#turns.values()) if (other !== turn && other.endUnseen()) other.draw();
  }

  #turnOf({ request_id }) {
    if (!this.#turns.has(request_id)) {
      this.#turns.set(request_id, new Turn(this.chat, request_id));
      this.#waiting.append(this.#turns.get(request_id).element);
      fill(this.#none);
    }
    return this.#turns.get(request_id);
  }

  /** Only the transcript has trace ids. */
  async #findTrace({ seq, request_id }) {
    const { events: [event] } = await transcript(this.chat, { after: seq - 1, limit: 1 });
    this.chat.change(() => this.#turns.get(request_id)?.showTrace(event?.trace_id));
  }

  #clear() {
    this.#turns.clear();
    this.#stored = null;
    for (const part of this.log.children) fill(part);
  }
}
