// What a person has typed and sent, until the conversation's events show it. It outlasts a reload.

export class Outbox {
  /** The text in the chat box. */
  draft = "";
  /** The agent that was picked, until a turn has started with it. */
  agent = null;
  /** The messages that no event has mentioned. Each has `isAccepted` once Kafka has it. */
  messages = [];
  #key;

  constructor(client, conversationId) {
    this.#key = `outbox ${client} ${conversationId}`;
    Object.assign(this, JSON.parse(sessionStorage.getItem(this.#key)));
  }

  keep(changes = {}) {
    Object.assign(this, changes);
    try {
      if (this.draft || this.agent || this.messages.length) {
        sessionStorage.setItem(this.#key, JSON.stringify(this));
      } else {
        sessionStorage.removeItem(this.#key);
      }
    } catch {
      // The storage is full. All still works until a reload.
    }
  }

  /** Returns the message, if it was here. */
  take(requestId) {
    const message = this.messages.find((each) => each.request_id === requestId);
    if (message) this.keep({ messages: this.messages.filter((each) => each !== message) });
    return message;
  }
}
