// The calls that wait for a person, the oldest first.

import { get } from "./api.js";
import { linkTo } from "./conversations.js";
import { decisionForm } from "./decision.js";
import { empty, fill, h, reconcile } from "./dom.js";
import { count, moment } from "./format.js";
import { Pager } from "./pager.js";

export class InboxPage {
  constructor(me) {
    this.me = me;
    this.summary = h("p.muted");
    this.cards = h(".stack");
    this.none = empty("Nothing is waiting", "A call with side effects stops here for a decision.");
    this.none.hidden = true;
    this.pager = new Pager(() => this.refresh());
    const parts = [h("h1", "Approvals"), this.summary, this.cards, this.none, this.pager.element];
    this.element = h(".sheet", h(".column", parts));
  }

  async refresh() {
    const { cursor } = this.pager;
    const { approvals, total, next } = await get("approvals", { limit: 20, cursor });
    if (cursor !== this.pager.cursor) return;
    fill(this.summary, total ? `${count(total)} waiting, the oldest first.` : "");
    reconcile(this.cards, approvals, (call) => call.call_id, (call) => this.#card(call));
    this.none.hidden = total > 0;
    this.pager.show(next);
  }

  #card(call) {
    const href = linkTo(call.client, call.conversation_id);
    const origin = h("a.clip", { href }, `${call.client} / ${call.conversation_id}`);
    const times = `Asked ${moment(call.time)} · expires ${moment(call.expires_at)}`;
    return h(
      "article.card.waiting-call",
      h(".line", h("code.tool", call.tool), origin),
      h("p.muted", times),
      decisionForm(this.me, call),
    );
  }
}
