// One stream for all of a person's tabs, since a browser has only six connections to a host.
//
// - A tab that needs something new, or has heard nothing for a while, starts a round. It asks what
//   the others follow, opens one stream for all of it, and passes on what comes.
// - The latest round wins. The stream of any other is closed, and what is left of it is ignored.
// - So a tab that is closed or frozen holds up no other, and no lock is needed: a page that is
//   served without TLS has none.
// - A hidden tab asks for nothing, and catches up when it is shown.

import { newId, stream } from "./api.js";
import { parseJson } from "./format.js";

const CHECK_MS = 500;
const SILENCE_MS = 6000;
const RETRY_MS = 1000;
const MOST_PATIENCE_MS = 2000;

export class Live {
  #channel;
  #follows = new Map();
  #round = "";
  /** While the round is this tab's own: what the tabs follow, and the means to end its stream. */
  #own = null;
  /** How long the other tabs get to answer. */
  #patienceMs = 30;
  /** When to start a round, unless something is heard before. */
  #dueAt = 0;
  /** What the stream's items are about, until it names another. */
  #about = null;

  /** `onBeat` is told each second that the gateway keeps up, and `onTrouble` why it does not. */
  constructor(me, { onBeat, onTrouble }) {
    Object.assign(this, { onBeat, onTrouble });
    this.#channel = new BroadcastChannel(`turnwire ${location.pathname} ${me.role} ${me.name}`);
    this.#channel.onmessage = ({ data }) => this.#hear(data);
    addEventListener("pagehide", () => this.#own && this.#say({ kind: "ended" }));
    document.addEventListener("visibilitychange", () => document.hidden || this.#startRound());
    setInterval(() => this.#check(), CHECK_MS);
    this.#startRound();
  }

  /**
   * Hand a conversation's events and tokens to `onItem`, until `signal` aborts.
   * After each `onOpen`, the unfinished text comes again from its start.
   */
  follow({ client, id, after = 0, signal, onOpen, onItem }) {
    if (signal.aborted) return;
    const key = newId();
    this.#follows.set(key, { client, id, after, onOpen, onItem, isOpen: false });
    signal.addEventListener("abort", () => this.#follows.delete(key));
    this.#startRound();
  }

  #check() {
    if (document.hidden || Date.now() < this.#dueAt) return;
    this.#startRound();
  }

  #startRound() {
    const after = Math.max(Date.now(), Number.parseInt(this.#round || "0") + 1);
    const round = (this.#round = `${after} ${newId()}`);
    this.#join();
    this.#own = { wanted: this.#wanted(), reading: new AbortController(), isOpen: false };
    this.#channel.postMessage({ kind: "asked", round });
    setTimeout(() => round === this.#round && this.#open(this.#own, round), this.#patienceMs);
  }

  #join() {
    this.#own?.reading.abort();
    this.#own = this.#about = null;
    this.#dueAt = Date.now() + SILENCE_MS;
    for (const follow of this.#follows.values()) follow.isOpen = false;
  }

  #wanted() {
    if (document.hidden) return [];
    return [...this.#follows].map(([key, { client, id, after }]) => ({ key, client, id, after }));
  }

  async #open(own, round) {
    own.isOpen = true;
    const follow = own.wanted.map((each) => JSON.stringify(each));
    const pass = (text) => this.#say({ kind: "data", round, text });
    try {
      await stream("live", { follow }, own.reading.signal, pass);
      this.#say({ kind: "ended", round });
    } catch ({ status, message }) {
      this.#say({ kind: "ended", round, problem: { status, message } });
    }
  }

  #say(news) {
    const message = { round: this.#round, ...news };
    if (message.round !== this.#round) return;
    this.#channel.postMessage(message);
    // A fault in a page must not pass for one of the connection.
    queueMicrotask(() => this.#hear(message));
  }

  #hear({ kind, round, wanted, text, problem }) {
    if (kind === "asked" && round > this.#round) {
      this.#round = round;
      this.#join();
      this.#channel.postMessage({ kind: "wanted", round, wanted: this.#wanted() });
    } else if (round !== this.#round) {
      return;
    } else if (kind === "wanted") {
      this.#include(wanted);
    } else if (kind === "data") {
      this.#dueAt = Date.now() + SILENCE_MS;
      this.#take(parseJson(text));
    } else if (kind === "ended") {
      this.#dueAt = Date.now() + (problem ? RETRY_MS : 0);
      if (problem) this.onTrouble(problem);
    }
  }

  #include(wanted) {
    if (!this.#own || !wanted.length) return;
    if (!this.#own.isOpen) return void this.#own.wanted.push(...wanted);
    this.#patienceMs = Math.min(4 * this.#patienceMs, MOST_PATIENCE_MS);
    this.#startRound();
  }

  #take(item) {
    if (item.type === "beat") return this.onBeat(item);
    if (item.type === "about") return void (this.#about = item.key);
    if (!item.type) return this.onTrouble(item.error);
    const follow = this.#follows.get(this.#about);
    if (!follow) return;
    if (!follow.isOpen) follow.onOpen();
    Object.assign(follow, { isOpen: true, after: item.seq ?? follow.after });
    follow.onItem(item);
  }
}
