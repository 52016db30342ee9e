// Builds elements. A string only ever becomes a text node, never markup.

/** `h("a.row", {href}, "text", child)`. Children that are null, false or empty are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child || child === 0));
  return element;
}

/** Show one element per item. An item whose key is unchanged keeps its element, and its focus. */
export function reconcile(parent, items, keyOf, build) {
  const known = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const wanted = items.map((item) => {
    const element = known.get(keyOf(item)) ?? build(item);
    element.dataset.key = keyOf(item);
    return element;
  });
  for (const child of known.values()) if (!wanted.includes(child)) child.remove();
  wanted.forEach((element, place) => {
    const occupant = parent.children[place] ?? null;
    if (occupant !== element) parent.insertBefore(element, occupant);
  });
}

const TONES = {
  good: ["ok", "completed"],
  busy: ["running"],
  wary: ["waiting", "rejected", "expired", "invalid"],
  bad: ["failed", "error", "timeout", "outcome_unknown"],
};

export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";
}

export function badge(status, text = status.replaceAll("_", " ")) {
  return h(`span.badge.${toneOf(status)}`, text);
}

export function empty(title, advice) {
  return h(".empty", h("strong", title), h("p.muted", advice));
}

export function table(headings, rows) {
  const body = rows.map((cells) => h("tr", cells.map((cell) => h("td", cell))));
  return h("table", h("thead", h("tr", headings.map((text) => h("th", text)))), h("tbody", body));
}
