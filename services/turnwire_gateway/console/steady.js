// Under a pointer, the rows of a list keep their places.

/** On a touch screen, what was last touched counts as hovered for good. */
export function isAimedAt(element) {
  return element.matches(":hover") && matchMedia("(hover: hover)").matches;
}

/** The entries that are `shown`, in their order, each as the `latest` has it. */
export function inPlace(shown, latest, keyOf) {
  const news = new Map(latest.map((each) => [keyOf(each), each]));
  return shown.length ? shown.map((each) => news.get(keyOf(each)) ?? each) : latest;
}
