// The part of a conversation that has no events: they have expired, or it is a fork or an import.

import { forkButton, promptsButton, settleButton } from "./actions.js";
import { get, pathOf } from "./api.js";
import { badge, button, fill, h } from "./dom.js";
import { count, exactJson, moment, spelled } from "./format.js";
import { bubble, folded, images, imagesIn, note, reply } from "./messages.js";
import { resultOf } from "./wording.js";

const HEADING = "From the stored history. These turns have no events, and so no waterfall.";

export class StoredPast {
  element = h(".turns");
  /** How the conversation stood at the first read. */
  head = null;
  #entries = [];
  #threads = new Set();
  #next = null;
  /** The results that have come since the first read, by their calls' ids. */
  #late = new Map();

  /** `isShown` says whether an entry opens a turn that the events show. */
  constructor(chat, isShown) {
    Object.assign(this, { chat, isShown });
  }

  /** Read back until there is something to show, and as far as the turn `sought`. */
  async read(sought) {
    const before = this.#older.length;
    const isEnough = () => this.#older.length > before && (!sought || this.has(sought));
    do {
      const page = await history(this.chat, { from_end: true, cursor: this.#next });
      this.head ??= page.head;
      this.#entries.unshift(...page.entries);
      this.#next = page.next;
      for (const thread of page.threads) this.#threads.add(thread);
    } while (this.#next !== null && !isEnough());
  }

  has(requestId) {
    return this.#entries.some((entry) => entry.turn?.request_id === requestId);
  }

  /** Take a late result. Returns whether its call is shown here. */
  settle(result) {
    const calls = this.#older.flatMap((entry) => entry.calls);
    if (!calls.some(({ id }) => id === result.call_id)) return false;
    this.#late.set(result.call_id, result);
    this.draw();
    return true;
  }

  draw() {
    const more = button(".earlier", "Show earlier turns", async () => {
      more.disabled = true;
      try {
        await this.read();
        this.draw();
      } catch (error) {
        Object.assign(more, { disabled: false, textContent: `${error.message} Try again` });
      }
    });
    const turns = [];
    for (const entry of this.#older) {
      if (!turns.length || entry.role === "user" || entry.opens_turn) turns.push([]);
      turns.at(-1).push(entry);
    }
    const { summarized } = this.head.window;
    const summary = summarized > 0 && summaryOf(this.chat, summarized);
    const heading = turns.length > 0 && [note(HEADING), summary];
    fill(this.element, this.#next !== null && more, heading, turns.map((each) => this.#turn(each)));
  }

  /** The entries before the earliest turn that the events show. */
  get #older() {
    const shown = this.#entries.findIndex(this.isShown);
    if (shown >= 0) return this.#entries.slice(0, shown);
    return this.chat.hasStartedTurns() && this.#next !== null ? [] : this.#entries;
  }

  #turn(entries) {
    const { request_id, received_at } = entries[0].turn ?? {};
    const actions = [promptsButton(this.chat, request_id), forkButton(this.chat, request_id)];
    const facts = request_id && [
      h(".line", [
        badge("stored"),
        h("span.muted.facts", moment(received_at)),
        h("span.acts", actions),
      ]),
      h(".ids", h("span.request", "request ", h("code", spelled(request_id)))),
    ];
    const body = h(".turn-body", this.#messages(entries, "assistant"));
    return h("article.turn", { requestId: request_id }, body, facts && h(".card.timing", facts));
  }

  #messages(entries, kind) {
    const calls = new Set(entries.flatMap((entry) => entry.calls.map((call) => call.id)));
    const answerTo = (call) => entries.find((entry) => entry.call_id === call.id);
    return entries.filter((entry) => !calls.has(entry.call_id)).map((entry) => [
      entry.content && this.#said(entry, kind),
      this.#imagesOf(entry),
      entry.calls.map((call) => this.#call(call, answerTo(call))),
    ]);
  }

  #said({ role, content, failed }, kind) {
    if (failed || role === "note") return note(content);
    return role === "assistant" ? reply(content, kind) : bubble({ role, content });
  }

  #imagesOf({ images: held, content }) {
    return held && images(this.chat, imagesIn(content));
  }

  #call({ id, name, arguments: given }, result) {
    const late = this.#late.get(id);
    const isThis = (each) => each.id === id && each.fingerprint;
    const isUnknown = !late && this.head.unknown_outcomes.some(isThis);
    const status = late?.status ?? (!result ? "waiting" : result.failed ? "failed" : "ok");
    const head = h(".line", [
      h("code.tool", spelled(name)),
      h("code.arguments", exactJson(given)),
      isUnknown && h("span.settle", settleButton(this.chat, { call_id: id, tool: name })),
      h("span.status", badge(isUnknown ? "outcome_unknown" : status)),
    ]);
    const work = this.#threads.has(id) && folded("The sub-agent's work", () => this.#subAgent(id));
    const stored = result && [h("pre", result.content), this.#imagesOf(result)];
    const outcome = h(".outcome", late ? resultOf(late) : stored);
    return h(".card.call", head, work, outcome);
  }

  async #subAgent(thread) {
    const entries = [];
    for (let page; page?.next !== null; ) {
      page = await history(this.chat, { thread, cursor: page?.next });
      entries.push(...page.entries);
      for (const each of page.threads) this.#threads.add(each);
    }
    return h(".sub-agent", this.#messages(entries, "aside"));
  }
}

/** The summary that covers this many messages. */
export function summaryOf(chat, messages) {
  return folded(`The model sees a summary of the first ${count(messages)} messages.`, async () => {
    const { entries } = await history(chat, { thread: "summary", cursor: messages, limit: 1 });
    return entries.map(({ content }) => reply(content, "aside"));
  });
}

function history({ client, id }, query) {
  return get(pathOf(id, "history"), { client, ...query });
}
