// A thread's scroll position. It follows the end, but never moves a call that someone is looking at.

import { h } from "./dom.js";
import { isInView } from "./guard.js";

/** Calls that a person may be aiming at or reading. While one shows, the thread holds still. */
const IN_USE = `.decision.open:not(:has([aria-disabled])), .decision.open:hover,
  .decision.elsewhere:hover, .decision.overruled`;
const NEAR_THE_END_PX = 80;

export class Scroller {
  constructor(log) {
    this.log = log;
    this.element = h(".scroll.thread", log);
  }

  /** Make a change to the log. */
  change(make) {
    const { scrollHeight, scrollTop, clientHeight } = this.element;
    const wasAtTheEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX;
    const inUse = [...this.log.querySelectorAll(IN_USE)].filter(isInView);
    const held = inUse.find((each) => each.matches(":hover")) ?? inUse.at(-1);
    const top = held?.getBoundingClientRect().top;
    make();
    if (held?.isConnected) this.#scrollBy(held.getBoundingClientRect().top - top);
    else if (wasAtTheEnd && this.element.scrollHeight !== scrollHeight) this.toEnd();
  }

  /** Make a change that adds only above what is shown. */
  prepend(make) {
    const fromEnd = this.element.scrollHeight - this.element.scrollTop;
    make();
    this.element.scrollTop = this.element.scrollHeight - fromEnd;
  }

  toEnd() {
    this.log.style.minHeight = "";
    this.element.scrollTop = this.element.scrollHeight;
  }

  /** Make up for what grew above a call, also in a thread that is too short to scroll. */
  #scrollBy(distance) {
    if (Math.abs(distance) < 1) return;
    const { scrollTop, clientHeight } = this.element;
    this.log.style.minHeight = `${scrollTop + distance + clientHeight}px`;
    this.element.scrollTop = scrollTop + distance;
  }
}
