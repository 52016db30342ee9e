// Steps through a listing that the gateway pages by cursor.

import { h } from "./dom.js";

export class Pager {
  #cursors = [];
  #next = null;

  constructor(onMove) {
    const turn = (move) => {
      move();
      // Until the new page has come, there is no telling what follows it.
      this.show(null);
      onMove();
    };
    const button = (label, move) => h("button.quiet", { onclick: () => turn(move) }, label);
    this.back = button("Previous", () => this.#cursors.pop());
    this.forward = button("Next", () => this.#cursors.push(this.#next));
    this.element = h(".pager", { hidden: true }, this.back, this.forward);
  }

  get cursor() {
    return this.#cursors.at(-1);
  }

  rewind() {
    this.#cursors = [];
  }

  show(next) {
    this.#next = next;
    this.back.disabled = !this.cursor;
    this.forward.disabled = !next;
    this.element.hidden = !this.cursor && !next;
  }
}
