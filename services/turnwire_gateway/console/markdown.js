// Markdown as elements. The library only parses: its HTML is never used.
//
// A model writes what a web page or a document told it to, so a reply must load nothing. An image
// becomes a link, and a link shows its host, whatever its text says.

import { h } from "./dom.js";
import MarkdownIt from "./vendor/markdown-it.js";

const MOST_CHARS = 100_000;
const LINKED = ["http:", "https:", "mailto:"];

const parser = new MarkdownIt({ html: false, linkify: false });

export function markdown(text) {
  if (text.length > MOST_CHARS) return h("p.verbatim", text);
  return nodesOf(parser.parse(text, {}));
}

function nodesOf(tokens) {
  const open = [{ children: [] }];
  for (const token of tokens) {
    if (token.hidden) continue;
    if (token.nesting > 0) {
      open.push({ token, children: [] });
    } else {
      const closed = token.nesting < 0 && open.pop();
      open.at(-1).children.push(closed ? branch(closed) : leaf(token));
    }
  }
  return open[0].children;
}

function branch({ token, children }) {
  if (token.tag === "a") return link(token.attrGet("href"), children);
  const element = h(token.tag, children);
  if (token.attrGet("start") !== null) element.start = token.attrGet("start");
  if (token.attrGet("style")) element.style.textAlign = token.attrGet("style").split(":")[1];
  return element;
}

function leaf(token) {
  switch (token.type) {
    case "inline":
      return nodesOf(token.children);
    case "fence":
    case "code_block":
      return h("pre", token.content);
    case "code_inline":
      return h("code", token.content);
    case "softbreak":
    case "hardbreak":
      return h("br");
    case "hr":
      return h("hr");
    case "image":
      return link(token.attrGet("src"), `[image: ${token.content || "not loaded"}]`);
    default:
      return token.content;
  }
}

function link(href, text) {
  const url = URL.parse(href);
  if (!LINKED.includes(url?.protocol)) return text;
  const element = h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, text);
  const isPlain = element.textContent === href;
  return [element, !isPlain && h("span.muted", ` (${url.host || url.pathname})`)];
}
