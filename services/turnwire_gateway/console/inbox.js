// The calls that wait for a person, the oldest first.
//
// A card keeps its place, decided or not, until the person clears it or turns the page.
// New cards are only ever added at the end, and nothing but cards is below the first.

import { linkTo } from "./address.js";
import { get, pathOf } from "./api.js";
import { Decision, waitingCalls } from "./decision.js";
import { empty, h, show } from "./dom.js";
import { count, spelled } from "./format.js";
import { Pager } from "./pager.js";

const WAITING_AT_ONCE = 20;
const MOST_CARDS = 200;

export class InboxPage {
  #cards = new Map();
  #asked = 0;

  constructor(me) {
    this.me = me;
    this.summary = h("p.muted.clip");
    this.stack = h(".stack");
    this.none = empty("Nothing is waiting", "A call with side effects stops here for a decision.");
    this.none.hidden = true;
    this.scroller = h(".scroll", h(".column", this.stack, this.none));
    this.pager = new Pager(this.scroller);
    const onclick = () => {
      this.#remove((card) => !card.decision.isOpen);
      this.refresh().catch(() => {}); // If this fails, so will the frame's, which says so.
    };
    this.clear = h("button.quiet", { onclick, disabled: true }, "Clear decided");
    const bar = h(".toolbar", h("h1", "Approvals"), this.summary, this.pager.element, this.clear);
    this.element = h(".inbox", h("header", bar), this.scroller);
  }

  open() {
    if (this.pager.hasMoved) this.#remove(() => true);
  }

  async refresh() {
    const asked = ++this.#asked;
    const query = { limit: WAITING_AT_ONCE, cursor: this.pager.cursor };
    const { approvals, total, next } = await get("approvals", query);
    if (asked !== this.#asked) return;
    approvals.forEach((call) => this.#show(call));
    const isFull = approvals.some((call) => !this.#cards.has(call.call_id));
    const advice = isFull ? ". Clear to see more." : ", the oldest first.";
    show(this.summary, total ? `${count(total)} waiting${advice}` : "None waiting.");
    this.none.hidden = total > 0 || this.#cards.size > 0;
    this.pager.show(isFull ? null : next);

    const listed = new Set(approvals.map((call) => call.call_id));
    const cards = [...this.#cards.values()];
    const hasNews = ({ decision: { call, isPending, isFinal } }) =>
      isPending || !(isFinal || listed.has(call.call_id));
    await Promise.all(cards.filter(hasNews).map((card) => card.catchUp()));
    cards.forEach((card) => card.mark());
    this.clear.disabled = [...this.#cards.values()].every((card) => card.decision.isOpen);
  }

  #show(call) {
    if (this.#cards.has(call.call_id)) {
      this.#cards.get(call.call_id).decision.update(call);
    } else if (this.#cards.size < MOST_CARDS) {
      this.#cards.set(call.call_id, new Card(this.me, call));
      this.stack.append(this.#cards.get(call.call_id).element);
    }
  }

  #remove(isUnwanted) {
    for (const [id, card] of this.#cards) {
      if (!isUnwanted(card)) continue;
      card.element.remove();
      this.#cards.delete(id);
    }
    this.scroller.scrollTop = 0;
    this.clear.disabled = true;
  }
}

class Card {
  #seq;

  constructor(me, call) {
    this.#seq = call.seq;
    this.decision = new Decision(me, call);
    const href = linkTo(call.client, call.conversation_id, { turn: call.request_id });
    const origin = h("a.clip", { href }, `${call.client} / ${spelled(call.conversation_id)}`);
    const { asker, status } = this.decision;
    const head = h(".line", h("code.tool", spelled(call.tool)), asker, origin, status);
    this.element = h("article.card.waiting-call", head, this.decision.element);
  }

  mark() {
    if (!this.decision.isOpen) this.element.classList.replace("waiting-call", "decided-call");
  }

  /** Read what has happened in the call's conversation since it last looked. */
  async catchUp() {
    const { client, conversation_id } = this.decision.call;
    try {
      for (let page; page?.next !== null && !this.decision.isFinal; ) {
        page = await get(pathOf(conversation_id, "transcript"), { client, after: this.#seq });
        page.events.forEach((event) => this.#show(event));
      }
    } catch (error) {
      if (error.status !== 404) throw error;
      this.decision.forget("This conversation's events have expired, so the outcome is unknown.");
    }
    await this.#rewarn();
  }

  #show(event) {
    this.#seq = Math.max(this.#seq, event.seq);
    if (event.type === "conversation.erased") this.decision.forget("This conversation was erased.");
    else this.decision.show(event);
  }

  /** An older call can push one that still waits off the page of the listing. */
  async #rewarn() {
    const { isOpen, isPending, call } = this.decision;
    if (!isOpen || isPending) return;
    this.decision.updateFrom(await waitingCalls(call.client, call.conversation_id));
  }
}
