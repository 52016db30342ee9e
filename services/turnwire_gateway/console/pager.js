// Steps through a listing that the gateway pages by cursor.
//
// The cursors are in the address, so Back, a reload and a link all find the same page.

import { go, here, hereWith } from "./address.js";
import { button, h } from "./dom.js";

/** How far each page of each listing was scrolled, for someone who comes back to it. */
const depths = new Map();

export class Pager {
  #next = null;
  #shown = null;

  constructor(scroller) {
    this.scroller = scroller;
    scroller.addEventListener("scroll", () => depths.set(this.#shown, scroller.scrollTop));
    this.back = button(".quiet", "Previous", () => this.#turnTo(cursors().slice(0, -1)));
    this.forward = button(".quiet", "Next", () => {
      const following = [...cursors(), this.#next];
      this.#turnTo(following);
      depths.delete(listing());
    });
    this.element = h(".pager", { hidden: true }, this.back, this.forward);
  }

  get cursor() {
    return cursors().at(-1);
  }

  /** Whether the address names another page, or other filters, than those of the last `show`. */
  get hasMoved() {
    return this.#shown !== listing();
  }

  /** Call it once the page's entries are in place. */
  show(next) {
    this.#next = next;
    this.back.disabled = !this.cursor;
    this.forward.disabled = !next;
    this.element.hidden = !this.cursor && !next;
    if (!this.hasMoved) return;
    this.#shown = listing();
    this.scroller.scrollTop = depths.get(this.#shown) ?? 0;
  }

  #turnTo(cursor) {
    // Until the new page has come, there is no telling what follows it.
    this.forward.disabled = true;
    go(hereWith({ cursor }));
  }
}

function cursors() {
  return here().query.getAll("cursor");
}

function listing() {
  const { page, query } = here();
  query.delete("turn");
  return `${page}?${query}`;
}
