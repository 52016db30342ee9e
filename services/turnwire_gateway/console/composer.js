// The chat box.

import { newId, pathOf, post } from "./api.js";
import { fill, h } from "./dom.js";

const CONSOLE_PREFIX = "console-";

export function newChatId() {
  return CONSOLE_PREFIX + newId();
}

export function mayChat(me, conversationId) {
  if (me.role === "approve") return conversationId.startsWith(CONSOLE_PREFIX);
  return me.role === "client";
}

export function composer(me, client, conversationId) {
  if (!mayChat(me, conversationId)) return null;
  const agent = h("select", { ariaLabel: "Agent" });
  /** A message that named the agent who has the conversation could undo a handoff. */
  function address(current = me.agents[client][0]) {
    const others = me.agents[client].filter((name) => name !== current);
    fill(agent, h("option", { value: "" }, current), others.map((name) => h("option", name)));
  }
  address();
  const text = h("textarea", { ariaLabel: "Message", placeholder: "Write a message…", rows: 1 });
  const send = h("button.primary", "Send");
  const problem = h("p.problem", { role: "alert" });
  const form = h("form.composer", h(".column", problem, h(".line", agent, text, send)));

  text.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const message = { content: text.value, agent: agent.value || null, stream: true };
    if (!message.content.trim()) return;
    text.value = "";
    try {
      await post(pathOf(conversationId, "messages"), { client, wait_s: 0 }, message);
      fill(problem);
    } catch (error) {
      text.value ||= message.content;
      fill(problem, error.message);
    }
  };
  requestAnimationFrame(() => text.focus());
  return { form, address };
}
