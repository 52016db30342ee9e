// The list of conversations, beside the one that is open.

import { go, hashOf, here, linkTo } from "./address.js";
import { get } from "./api.js";
import { newChatId } from "./composer.js";
import { button, empty, fill, h, show } from "./dom.js";
import { Filters } from "./filters.js";
import { ago, spelled } from "./format.js";
import { previewOf } from "./messages.js";
import { Pager } from "./pager.js";
import { inPlace, isAimedAt, stateOf } from "./steady.js";
import { Thread } from "./thread.js";

const STATES = ["running", "waiting", "scheduled", "completed", "failed", "cancelled", "erased"];

export class ConversationsPage {
  #asked = 0;
  #filters = new Filters();
  #listed = [];
  #thread = null;

  constructor(me, live) {
    Object.assign(this, { me, live });
    const clients = Object.keys(me.agents);
    const prefix = this.#filters.text("prefix", "Id starts with…");
    const [state, client] = [this.#filters.anyOf("state", STATES), this.#filters.client(me)];
    const startChat = () => go(linkTo(client.value || clients[0], newChatId()));
    const chat = me.role !== "view" && button(".primary", "New chat", startChat);
    this.rows = h(".rows");
    const listing = h(".scroll", this.rows);
    this.pager = new Pager(listing);
    listing.append(this.pager.element);
    this.detail = h("section.detail");
    const list = h("aside.list", h(".filters", prefix, chat, state, client), listing);
    this.element = h(".split", list, this.detail);
  }

  open({ parts: [client, ...rest], query }) {
    const id = rest.join("/");
    this.#filters.update();
    this.element.classList.toggle("has-thread", Boolean(id));
    const turn = query.get("turn");
    const isOpen = this.#thread?.client === client && this.#thread?.id === id;
    if (id && isOpen && (!turn || turn === this.#thread.sought)) return;
    this.close();
    if (id && Object.hasOwn(this.me.agents, client)) {
      const leave = () => go(hashOf(["conversations"], listQuery()));
      this.#thread = new Thread({ me: this.me, live: this.live, client, id }, turn, leave);
      fill(this.detail, this.#thread.element);
    } else if (id) {
      fill(this.detail, empty("There is no such client", `Your token does not reach “${client}”.`));
    } else {
      const advice = "Pick one to see its transcript, and where each turn's time went.";
      fill(this.detail, empty("No conversation is open", advice));
    }
  }

  close() {
    this.#thread?.close();
    this.#thread = null;
  }

  tick() {
    this.#thread?.tick();
  }

  async refresh() {
    await Promise.all([this.#thread?.refresh(), this.#refreshList()]);
  }

  async #refreshList() {
    const asked = ++this.#asked;
    const filters = this.#filters.names.map((name) => [name, here().query.get(name)]);
    const query = { ...Object.fromEntries(filters), cursor: this.pager.cursor };
    const { conversations, next } = await get("conversations", query);
    if (asked !== this.#asked) return;
    const isHeld = !this.pager.hasMoved && isAimedAt(this.rows);
    this.#listed = isHeld ? inPlace(this.#listed, conversations, keyOf) : conversations;
    const advice = filters.some(([, value]) => value)
      ? "None matches these filters."
      : "They appear here as soon as a turn starts.";
    const rows = this.#listed.map((each) => this.#row(each));
    show(this.rows, rows.length ? rows : empty("No conversations", advice));
    this.pager.show(next);
  }

  #row(conversation) {
    const { client, conversation_id: id, updated_at, agent, preview } = conversation;
    const whose = [client, agent].filter(Boolean).join(" · ");
    const ariaCurrent = this.#thread?.client === client && this.#thread.id === id ? "true" : null;
    const href = linkTo(client, id, listQuery());
    return h("a.row", { key: keyOf(conversation), href, ariaCurrent }, [
      h(".line", h("strong.name", spelled(id)), h("span.muted", ago(updated_at))),
      h(".clip.preview", previewOf(preview)),
      h(".line", h("span.muted.clip", whose), stateOf(conversation)),
    ]);
  }
}

function keyOf({ client, conversation_id }) {
  return `${client}/${conversation_id}`;
}

function listQuery() {
  const { query } = here();
  query.delete("turn");
  return query;
}
