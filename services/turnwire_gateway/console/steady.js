// Under a pointer, the rows of a list keep their places.

import { badge, h } from "./dom.js";

/** On a touch screen, what was last touched counts as hovered for good. */
export function isAimedAt(element) {
  return element.matches(":hover") && matchMedia("(hover: hover)").matches;
}

/** The entries that are `shown`, in their order, each as the `latest` has it, or else `isStale`. */
export function inPlace(shown, latest, keyOf) {
  const news = new Map(latest.map((each) => [keyOf(each), each]));
  return shown.length
    ? shown.map((each) => news.get(keyOf(each)) ?? { ...each, isStale: true })
    : latest;
}

/** Nothing is claimed of an entry that is only there to keep its place. */
export function stateOf({ state, isStale }) {
  return isStale ? h("span.muted", "off this page") : badge(state);
}
