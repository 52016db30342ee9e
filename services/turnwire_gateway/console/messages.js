// What was said, and the images in it. Only an agent's text is read as Markdown.

import { linkTo } from "./address.js";
import { getFile, pathOf } from "./api.js";
import { fill, h } from "./dom.js";
import { count, exactJson, spelled } from "./format.js";
import { markdown } from "./markdown.js";

const IMAGE_MARK = /\[image ([0-9a-f]{16})\]/g;

/** `kind` is `assistant` for the agent whose text is the reply, and `aside` for any other. */
export function reply(content, kind = "assistant") {
  return h(`.bubble.markdown.${kind}`, { dir: "auto" }, markdown(content));
}

export function bubble({ role, content, tool_calls }) {
  if (role === "assistant" && !tool_calls?.length) return reply(content ?? "");
  const calls = (tool_calls ?? []).map(({ function: f }) => `${f.name}(${exactJson(f.arguments)})`);
  const kind = role === "user" ? role : "aside";
  return h(`.bubble.${kind}`, { dir: "auto" }, [content, ...calls].filter(Boolean).join("\n"));
}

export function note(...children) {
  return h("p.note", children);
}

/** What is shown of an event that belongs to no turn, if anything. */
export function remarkOn(chat, { type, call_id, error, messages, source, through, ...more }) {
  switch (type) {
    case "hook.delayed":
      return more.holds === "history" && note(`Messages were held for the hook ${more.hook}.`);
    case "conversation.erased":
      return note("This conversation was erased.");
    case "conversation.appended":
      return h(".turn", messages.map(bubble), images(chat, more.images));
    case "conversation.imported":
      return note(`${count(messages)} messages were imported.`);
    case "conversation.forked": {
      const href = linkTo(chat.client, source, { turn: through });
      return note("Forked from ", h("a", { href }, spelled(source)), ".");
    }
    case "request.rejected":
      return !call_id && note(`A request was rejected. ${error.message}`);
  }
}

/** The ids that a text has marks for. */
export function imagesIn(text) {
  return [...text.matchAll(IMAGE_MARK)].map(([, id]) => id);
}

/** These images are shown beside the text, so a short mark will do for each. */
export function withoutMarks(text, ids) {
  return text.replace(IMAGE_MARK, (mark, id) => (ids?.includes(id) ? "[image]" : mark));
}

/** The start of a message, in a list. */
export function previewOf(text) {
  return text ? text.replace(IMAGE_MARK, "[image]") : "—";
}

export function images(chat, ids) {
  return ids?.length > 0 && h(".images", [...new Set(ids)].map((id) => image(chat, id)));
}

/** An `img` cannot send a token. Its frame has a fixed size, so nothing moves when it comes. */
function image({ client, id: conversationId, signal }, id) {
  const frame = h("figure.muted", `image ${id}`);
  getFile(pathOf(conversationId, `images/${id}`), { client }).then(
    (file) => {
      if (signal.aborted) return;
      const src = URL.createObjectURL(file);
      signal.addEventListener("abort", () => URL.revokeObjectURL(src));
      const picture = h("img", { src, alt: `image ${id}` });
      fill(frame, h("a", { href: src, target: "_blank" }, picture));
    },
    (error) => fill(frame, `The image cannot be shown. ${error.message}`),
  );
  return frame;
}

/** Something that is read only when it is opened. `read` resolves to its elements. */
export function folded(title, read) {
  const body = h(".stack");
  let isRead = false;
  async function ontoggle({ target }) {
    if (!target.open || isRead) return;
    fill(body, h("p.muted", "Reading…"));
    try {
      fill(body, await read());
      isRead = true;
    } catch (error) {
      fill(body, h("p.problem", error.message));
    }
  }
  return h("details.folded", { ontoggle }, h("summary", title), body);
}
