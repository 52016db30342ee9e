// The chat box. A message shows from the moment that it is sent, and sending it again is harmless.

import { newId, pathOf, post } from "./api.js";
import { fill, h, show } from "./dom.js";
import { now } from "./format.js";
import { Outbox } from "./outbox.js";

const CONSOLE_PREFIX = "console-";
const UNCONFIRMED = " The message may have arrived. Send it again: it will run only once.";

export function newChatId() {
  return CONSOLE_PREFIX + newId();
}

export function mayChat({ me, id }) {
  return me.role === "approve" ? id.startsWith(CONSOLE_PREFIX) : me.role === "client";
}

export class Composer {
  #outbox;
  /** The one that gets a message which names none. */
  #holder;
  /** The messages that are on their way. */
  #sending = new Set();
  #agent = h("select", { ariaLabel: "Agent" });
  #text = h("textarea", { ariaLabel: "Message", placeholder: "Write a message…", rows: 1 });
  #problem = h("p.problem", { role: "alert" });

  /** `onChange` gets a message and its state: `sending`, `sent`, `not confirmed`, or null. */
  constructor(chat, onChange) {
    Object.assign(this, { chat, onChange, agents: chat.me.agents[chat.client] });
    this.#outbox = new Outbox(chat.client, chat.id);
    const line = h(".line", this.#agent, this.#text, h("button.primary", "Send"));
    this.form = h("form.composer", h(".column", this.#problem, line));
    this.#text.value = this.#outbox.draft;
    this.#text.oninput = () => this.#outbox.keep({ draft: this.#text.value });
    this.#agent.onchange = () => this.#outbox.keep({ agent: this.#agent.value });
    this.#text.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.form.requestSubmit();
    };
    this.form.onsubmit = (event) => {
      event.preventDefault();
      if (this.#text.value.trim()) this.#send(this.#text.value);
    };
    this.#address(this.agents[0], this.agents[0]);
    if (matchMedia("(hover: hover)").matches) requestAnimationFrame(() => this.#text.focus());
  }

  /** Tell `onChange` of each message that no event has mentioned. */
  recall() {
    for (const message of this.#outbox.messages) this.#tell(message);
  }

  /** Take any of the conversation's events. */
  hear({ type, agent, request_id, call_id }) {
    if (type === "agent.changed") this.#address(agent, agent);
    if (type === "conversation.erased") this.#address(this.agents[0], this.agents[0]);
    const message = type !== "request.rejected" && this.forget(request_id);
    if (type === "turn.started" && !call_id) {
      if (message?.agent === this.#outbox.agent) this.#outbox.keep({ agent: null });
      this.#address(agent, this.#holder);
    }
    if (message?.hasFailed && this.#text.value === message.content) this.#type("");
  }

  forget(requestId) {
    const message = this.#outbox.take(requestId);
    if (message?.hasFailed) fill(this.#problem);
    return message;
  }

  /** Go on with this agent, unless the person picks another. */
  continueWith(agent) {
    this.#address(agent, this.#holder);
  }

  #address(current, holder) {
    this.#holder = holder;
    const chosen = this.agents.includes(this.#outbox.agent) ? this.#outbox.agent : current;
    const names = [...new Set([...this.agents, current])];
    show(this.#agent, names.map((name) => h("option", name)));
    this.#agent.value = chosen;
  }

  /** A message that named the agent who has the conversation could undo a handoff. */
  get #addressee() {
    const chosen = this.#agent.value;
    const goesThereAnyway = !this.#outbox.agent && chosen === this.#holder;
    return goesThereAnyway || !this.agents.includes(chosen) ? null : chosen;
  }

  async #send(content) {
    const { client, id, loaded } = this.chat;
    const isRepeat = (each) => each.content === content && !each.isAccepted;
    const message = this.#outbox.messages.find(isRepeat) ?? this.#add(content);
    this.#type("");
    fill(this.#problem);
    this.#sending.add(message);
    this.#tell(message);
    try {
      await loaded(); // Until then, there is no telling which agent has the conversation.
      if (!("agent" in message)) message.agent = this.#addressee;
      const { request_id, agent } = message;
      const body = { request_id, content, agent, stream: true };
      this.#outbox.keep();
      await post(pathOf(id, "messages"), { client, wait_s: 0 }, body);
      message.isAccepted = true;
    } catch (error) {
      this.#fail(message, error);
    }
    this.#outbox.keep();
    this.#sending.delete(message);
    if (this.#outbox.messages.includes(message)) this.#tell(message);
  }

  #add(content) {
    const message = { request_id: newId(), content, time: now() };
    this.#outbox.keep({ messages: [...this.#outbox.messages, message] });
    return message;
  }

  #fail(message, error) {
    if (!this.#outbox.messages.includes(message)) return; // Its events came before its answer.
    const isVoid = error.isRefusal && !message.hasFailed;
    if (isVoid) this.onChange(this.#outbox.take(message.request_id), null);
    message.hasFailed = true;
    const typed = this.#text.value;
    if (isVoid || !typed) this.#type([message.content, typed].filter(Boolean).join("\n"));
    fill(this.#problem, error.message, !isVoid && UNCONFIRMED);
  }

  #tell(message) {
    const settled = message.isAccepted ? "sent" : "not confirmed";
    this.onChange(message, this.#sending.has(message) ? "sending" : settled);
  }

  #type(text) {
    this.#text.value = text;
    this.#outbox.keep({ draft: text });
  }
}
