// One conversation: its recent past from the transcript, and the rest as it happens.

import { get, pathOf } from "./api.js";
import { composer } from "./composer.js";
import { refreshWarnings } from "./decision.js";
import { fill, h } from "./dom.js";
import { isInView } from "./guard.js";
import { bubble } from "./steps.js";
import { Turn } from "./turn.js";

const EVENTS_AT_FIRST = 300;
/** Calls that a person may be aiming at or reading. While one shows, the thread holds still. */
const IN_USE = `.decision.open:not(:has([aria-disabled])), .decision.open:hover,
  .decision.elsewhere:hover, .decision.overruled`;

export class Thread {
  #turns = new Map();
  #reading = new AbortController();

  constructor({ me, live, client, id }) {
    Object.assign(this, { me, live, client, id });
    this.log = h(".column", { role: "log" });
    this.scroller = h(".scroll.thread", this.log);
    const head = h("header.thread-head", h("h2.clip", id), h("span.badge.plain", client));
    this.composer = composer(me, client, id);
    this.element = h(".pane", head, this.scroller, this.composer?.form);
    this.element.onsubmit = () => this.#moveOn();
    this.#load(EVENTS_AT_FIRST);
  }

  close() {
    this.#reading.abort();
  }

  tick() {
    for (const turn of this.#turns.values()) if (turn.isOpen) turn.draw();
  }

  refresh() {
    return refreshWarnings(this.#openDecisions);
  }

  get #openDecisions() {
    return [...this.#turns.values()].flatMap((turn) => turn.openDecisions);
  }

  async #load(eventCount) {
    this.close();
    const { signal } = (this.#reading = new AbortController());
    let after;
    try {
      after = await this.#showPast(eventCount, signal);
      this.#rewarn();
    } catch (error) {
      if (error.status !== 404) {
        const retry = h("button", { onclick: () => this.#load(eventCount) }, "Try again");
        return fill(this.log, h("p.problem", error.message), retry);
      }
    }
    // A new stream sends the unfinished step's text again from its start.
    const onOpen = () => this.#turns.forEach((turn) => turn.discardDrafts());
    const { client, id } = this;
    this.live.follow({ client, id, after, signal, onOpen, onItem: (item) => this.#showLive(item) });
  }

  /** Returns the `seq` that it got to. */
  async #showPast(eventCount, signal) {
    const { conversation, events: [oldest] } = await this.#transcript({ limit: 1 });
    let after = Math.max(0, conversation.seq - eventCount);
    const onclick = () => this.#load(eventCount * 2);
    this.#clear(after >= oldest?.seq && h("button.earlier", { onclick }, "Show earlier turns"));
    for (let page; page?.next !== null && !signal.aborted; ) {
      page = await this.#transcript({ after });
      if (!signal.aborted) page.events.forEach((event) => this.#show(event));
      after = page.events.at(-1)?.seq ?? after;
    }
    if (eventCount === EVENTS_AT_FIRST) this.#scrollToEnd();
    return after;
  }

  #showLive(item) {
    const { scrollHeight, scrollTop, clientHeight } = this.scroller;
    const inUse = [...this.log.querySelectorAll(IN_USE)].filter(isInView);
    const held = inUse.find((each) => each.matches(":hover")) ?? inUse.at(-1);
    const top = held?.getBoundingClientRect().top;
    this.#show(item);
    if (held?.isConnected) this.#scrollBy(held.getBoundingClientRect().top - top);
    else if (scrollHeight - scrollTop - clientHeight < 80) this.#scrollToEnd();
    if (item.type === "turn.started") this.#findTrace(item);
    if (item.call_id) this.#rewarn();
  }

  /** Make up for what grew above a call, also in a thread that is too short to scroll. */
  #scrollBy(distance) {
    if (Math.abs(distance) < 1) return;
    const { scrollTop, clientHeight } = this.scroller;
    this.log.style.minHeight = `${scrollTop + distance + clientHeight}px`;
    this.scroller.scrollTop = scrollTop + distance;
  }

  #scrollToEnd() {
    this.log.style.minHeight = "";
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  /** Someone who writes again has read why their decision did not apply. */
  #moveOn() {
    for (const each of this.log.querySelectorAll(".overruled")) each.classList.remove("overruled");
    this.#scrollToEnd();
  }

  /** If this fails, so will the next `refresh`, which says so. */
  #rewarn() {
    refreshWarnings(this.#openDecisions).catch(() => {});
  }

  #show(item) {
    if (item.type === "agent.changed") this.composer?.address(item.agent);
    if (item.type === "conversation.erased") {
      this.composer?.address();
      this.#clear(h("p.note", "This conversation was erased."));
    } else if (item.type === "conversation.appended") {
      this.log.append(h(".turn", item.messages.map(bubble)));
    } else if (item.type === "request.rejected" && item.call_id) {
      this.#openDecisions.forEach((decision) => decision.show(item));
    } else if (item.type === "request.rejected") {
      this.log.append(h("p.note", `A request was rejected. ${item.error.message}`));
    } else if (Turn.shows(item)) {
      const turn = this.#turnOf(item);
      // Other turns may have run since it was scheduled.
      if (item.type === "turn.started" && turn.element.nextSibling) this.log.append(turn.element);
      turn.show(item);
      if (item.type === "turn.started") this.#closeAllBut(turn);
    }
  }

  /** A turn that ended further back than the page reaches can still have background calls. */
  #closeAllBut(running) {
    for (const turn of this.#turns.values()) if (turn !== running) turn.endUnseen();
  }

  #turnOf({ request_id }) {
    if (!this.#turns.has(request_id)) {
      this.#turns.set(request_id, new Turn(this.me, this.client, this.id, request_id));
      this.log.append(this.#turns.get(request_id).element);
    }
    return this.#turns.get(request_id);
  }

  /** Only the transcript has trace ids. */
  async #findTrace({ seq, request_id }) {
    const { events: [event] } = await this.#transcript({ after: seq - 1, limit: 1 });
    this.#turns.get(request_id)?.showTrace(event.trace_id);
  }

  #transcript(query) {
    return get(pathOf(this.id, "transcript"), { client: this.client, ...query });
  }

  #clear(heading) {
    this.#turns.clear();
    fill(this.log, heading);
  }
}
