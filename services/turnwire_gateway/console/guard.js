// Lets a press through only if the person can have meant it for this call.
//
// The pages keep a waiting call's buttons still. This is for when they cannot: a call arrives, the
// window is resized, a page is turned. Buttons that have just appeared or moved take no press for
// a moment, and after that none from a pointer that was already resting there.
// A person's own scrolling does not count as a move.

const SETTLE_MS = 800;
const CHECK_MS = 100;

const guards = new Set();
const pointer = { x: null, y: null, aimedAt: -Infinity };

addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
  if (x !== pointer.x || y !== pointer.y) Object.assign(pointer, { x, y, aimedAt: now() });
});
addEventListener("wheel", () => (pointer.aimedAt = now()), { passive: true });
document.addEventListener("visibilitychange", () => guards.forEach((guard) => guard.restart()));
setInterval(() => guards.forEach((guard) => guard.check()), CHECK_MS);

export class Guard {
  /** Whether the buttons have ever been on the page. */
  wasShown = false;
  #place = null;
  #changedAt = now();
  #wasPressedEarly = false;

  /** `onUnaimed` is told of a click from a pointer that the buttons came under. */
  constructor(buttons, onUnaimed) {
    this.buttons = buttons;
    buttons.addEventListener("pointerdown", () => (this.#wasPressedEarly = !this.check()), true);
    buttons.addEventListener("keydown", (key) => {
      if (key.repeat && key.target.matches("button")) key.preventDefault();
    });
    const onClick = (click) => {
      if (!click.target.closest("button") || this.#admits(click, onUnaimed)) return;
      click.stopPropagation();
    };
    buttons.addEventListener("click", onClick, true);
    this.restart();
    guards.add(this);
  }

  /** Start the wait again, because there is something new to read. */
  restart() {
    this.#changedAt = now();
    this.buttons.ariaDisabled = "true";
  }

  release() {
    guards.delete(this);
    this.buttons.ariaDisabled = null;
  }

  /** Returns whether the buttons have been still for long enough. */
  check() {
    if (!this.buttons.isConnected) {
      guards.delete(this);
      return false;
    }
    const place = placeOf(this.buttons);
    if (!this.#place || hasMoved(this.#place, place)) this.restart();
    this.#place = place;
    this.wasShown = true;
    const isStill = now() - this.#changedAt >= SETTLE_MS;
    this.buttons.ariaDisabled = isStill ? null : "true";
    return isStill;
  }

  #admits({ detail: clicks, pointerType }, onUnaimed) {
    if (!this.check() || !isInView(this.buttons)) return false;
    if (clicks === 0) return true; // A key, which presses only the button that has the focus.
    if (clicks > 1 || this.#wasPressedEarly) return false;
    if (pointerType !== "mouse" || pointer.aimedAt > this.#changedAt) return true;
    onUnaimed();
    return false;
  }
}

export function isInView(element) {
  const [own, view] = [element, scrollerOf(element)].map((each) => each.getBoundingClientRect());
  return own.bottom > view.top && own.top < view.bottom;
}

function now() {
  return performance.now();
}

function scrollerOf(element) {
  return element.closest(".scroll, .sheet");
}

function placeOf(element) {
  const { left, top } = element.getBoundingClientRect();
  const { scrollTop, scrollHeight, clientHeight } = scrollerOf(element);
  return { left, top, depth: top + scrollTop, scrollHeight, clientHeight };
}

/** If nothing but `top` differs, the person scrolled. */
function hasMoved(before, after) {
  const differs = (name) => Math.abs(before[name] - after[name]) > 1;
  if (differs("left")) return true;
  return differs("top") && ["depth", "scrollHeight", "clientHeight"].some(differs);
}
