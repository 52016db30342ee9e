// Builds elements. A string only ever becomes a text node, never markup.

import morphdom from "./vendor/morphdom.js";

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown"];

/** `h("a.row", {href}, "text", child)`. Children that are null, false or empty are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, ...children);
}

/** As `h`, but with attributes in place of properties. */
export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, ...children);
}

/** Replace an element's children. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

/**
 * Make an element's children look like these, changing only what differs. So the focus, a selection,
 * a scroll position and a click under way all last. An element with a `key` keeps its identity.
 */
export function show(element, ...children) {
  return morphdom(element, fill(element.cloneNode(), ...children), {
    childrenOnly: true,
    getNodeKey: (node) => node.key,
    onBeforeElUpdated(shown, wanted) {
      for (const name of HANDLERS) shown[name] = wanted[name];
      // The security policy forbids setting the attribute.
      if (wanted.hasAttribute("style")) shown.style.cssText = wanted.style.cssText;
      if (shown.localName === "details") wanted.open = shown.open;
    },
  });
}

const TONES = {
  good: ["ok", "completed"],
  busy: ["running"],
  wary: ["waiting", "queued", "rejected", "expired", "invalid"],
  bad: ["failed", "error", "timeout", "outcome_unknown"],
};

export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";
}

export function badge(status, text = status.replaceAll("_", " ")) {
  return h(`span.badge.${toneOf(status)}`, text);
}

export function button(kind, label, onclick) {
  return h(`button${kind}`, { type: "button", onclick }, label);
}

export function empty(title, advice) {
  return h(".empty", h("strong", title), h("p.muted", advice));
}

/** Open a dialog over the page, where nothing that happens behind it can move it. */
export function dialog(title, ...children) {
  const close = button(".quiet", "Close", () => element.close());
  const body = h(".scroll.stack", children);
  const element = h("dialog.card", { ariaLabel: title }, h(".line", h("h2", title), close), body);
  element.onclose = () => element.remove();
  document.body.append(element);
  element.showModal();
  return element;
}
