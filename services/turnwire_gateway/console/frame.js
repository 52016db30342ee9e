// Shows the page that the address names, refreshes it when events arrive, and says when it is stale.

import { hashOf, here, replace } from "./address.js";
import { get } from "./api.js";
import { empty, fill, h, show } from "./dom.js";
import { count, setClock, timeOfDay } from "./format.js";
import { Live } from "./live.js";
import { PAGES } from "./pages.js";

const CHECK_MS = 500;
/** Ages grow and generators come back with no event to say so. */
const IDLE_REFRESH_MS = 5000;
const STALE_MS = 5000;
const SILENT = "The gateway does not answer.";
const NO_GENERATOR =
  "No generator answers. Messages and decisions wait, and lists may lack older entries.";

const byId = (id) => document.getElementById(id);

class MissingPage {
  element = h(".sheet", empty("There is no such page", "Pick one of those above."));
  refresh() {}
}

export class Frame {
  #page = null;
  #inbox = { total: 0, partial: false };
  /** The stream's mark of the latest event, at the last refresh that worked. */
  #mark = null;
  #beat = { mark: null, at: Date.now() };
  #refreshedAt = 0;
  #refreshes = 0;
  #troubles = { stream: null, refresh: null };
  /** When the page was last known to be current. */
  #currentAt = Date.now();
  #shownAt = Date.now();

  constructor(me, signOut) {
    Object.assign(this, { me, signOut });
    this.live = new Live(me, {
      onBeat: (beat) => this.#onBeat(beat),
      onTrouble: ({ message }) => {
        this.#troubles.stream = message;
        this.#refreshOnce(); // The stream may be another tab's, so only this tells of a bad token.
      },
    });
    fill(byId("who"), `${me.name} · ${me.role}`);
    addEventListener("hashchange", () => this.#route());
    document.addEventListener("visibilitychange", () => (this.#shownAt = Date.now()));
    setInterval(() => this.#showState(), CHECK_MS);
    this.#route();
  }

  #route() {
    const place = here();
    if (!place.page) return replace(hashOf([PAGES.keys().next().value]));
    const Page = PAGES.get(place.page)?.Page ?? MissingPage;
    for (const each of document.querySelectorAll("dialog")) each.close();
    if (!(this.#page instanceof Page)) {
      this.#page?.close?.();
      this.#page = new Page(this.me, this.live);
      fill(byId("page"), this.#page.element);
    }
    this.#page.open?.(place);
    this.#showLinks();
    this.#refresh();
  }

  #onBeat({ mark, time }) {
    setClock(time);
    this.#beat = { mark, at: Date.now() };
    this.#troubles.stream = null;
    const isDue = this.#troubles.refresh || Date.now() - this.#refreshedAt > IDLE_REFRESH_MS;
    if (mark === this.#mark && !this.#troubles.refresh) this.#currentAt = Date.now();
    if (mark !== this.#mark || isDue) this.#refreshOnce();
  }

  #refreshOnce() {
    if (!this.#refreshes && !document.hidden) this.#refresh();
  }

  async #refresh() {
    const { mark } = this.#beat;
    this.#refreshes += 1;
    try {
      [this.#inbox] = await Promise.all([get("approvals", { limit: 1 }), this.#page?.refresh()]);
      this.#mark = mark;
      this.#currentAt = Date.now();
      this.#troubles.refresh = null;
    } catch (error) {
      if (error.status === 401) this.signOut();
      if (error.status === undefined) reportError(error);
      this.#troubles.refresh = error.message;
    }
    this.#refreshes -= 1;
    this.#refreshedAt = Date.now();
    this.#showLinks();
    this.#showState();
  }

  #showLinks() {
    const { total } = this.#inbox;
    const links = [...PAGES].map(([name, { title }]) => {
      const ariaCurrent = name === here().page ? "page" : null;
      const waiting = name === "approvals" && total > 0 && h("span.count", count(total));
      return h("a", { href: hashOf([name]), ariaCurrent }, title, waiting && [" ", waiting]);
    });
    show(byId("links"), links, h("a", { href: "docs" }, "API"));
    document.title = total ? `(${count(total)}) Turnwire` : "Turnwire";
  }

  #showState() {
    const isOld = (time, limit) => Date.now() - Math.max(time, this.#shownAt) > limit;
    const isSilent = isOld(this.#beat.at, STALE_MS) || isOld(this.#currentAt, 2 * STALE_MS);
    const trouble = this.#troubles.stream ?? this.#troubles.refresh ?? (isSilent && SILENT);
    const since = timeOfDay(Math.min(this.#currentAt, this.#beat.at));
    const stale = trouble && `Not up to date since ${since}. ${trouble} Trying again…`;
    document.body.classList.toggle("stale", Boolean(stale));
    show(byId("connection"), stale || (this.#inbox.partial && NO_GENERATOR));
    if (!stale && !document.hidden) this.#page?.tick?.();
  }
}
