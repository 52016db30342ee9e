// What a person can do with a turn or a call that has ended: read its prompts, fork it, settle it.

import { go, linkTo } from "./address.js";
import { get, newId, pathOf, post } from "./api.js";
import { newChatId } from "./composer.js";
import { button, dialog, fill, h } from "./dom.js";
import { exactJson, spelled } from "./format.js";
import { folded } from "./messages.js";
import { Outbox } from "./outbox.js";

const WAIT_S = 5;
const PROMPT_STATES = { open: "no answer yet", failed: "failed" };

export function promptsButton(chat, requestId) {
  return button(".quiet", "Prompts", async () => {
    const status = h("p.muted", { role: "status" }, "Reading…");
    dialog("What the model was sent", status);
    const path = pathOf(chat.id, "prompts");
    try {
      for (let page; page?.next !== null && status.isConnected; ) {
        const place = { cursor: page?.next, index: page?.index };
        page = await get(path, { client: chat.client, request_id: requestId, ...place });
        status.before(...page.prompts.map(promptOf));
        fill(status, page.lacks);
      }
    } catch (error) {
      fill(status, h("span.problem", error.message));
    }
  });
}

function promptOf({ parent_call_id, step, agent, agent_version, model, state, request }) {
  const who = parent_call_id ? `Sub-agent ${agent}` : agent;
  const title = [`${who}, step ${step}`, model, `version ${agent_version}`, PROMPT_STATES[state]];
  return h("details.folded", { open: step === 1 && !parent_call_id }, [
    h("summary", title.filter(Boolean).join(" · ")),
    h(".stack.prompt", [
      (request.messages ?? []).map(messageOf),
      folded("The exact request, with its tools", () => h("pre", exactJson(request, 2))),
    ]),
  ]);
}

function messageOf({ role, content, tool_calls }) {
  const text = typeof content === "string" ? spelled(content) : content && exactJson(content);
  const lines = [text, tool_calls && exactJson(tool_calls)].filter(Boolean);
  return h("div", h("strong.muted", role), h("pre", lines.join("\n")));
}

/** The new chat goes on with `agent`. */
export function forkButton({ me, client, id }, requestId, agent) {
  if (me.role === "view") return null;
  return button(".quiet", "Fork", () => {
    const [copy, request_id] = [newChatId(), newId()];
    const advice = `The chat starts as a copy of this conversation, to the end of this turn.
      Copying runs no tool, but what you then ask for does.`;
    confirm("Fork into a chat of your own", [h("p", advice)], async () => {
      const fork = { source: id, through: requestId, request_id };
      await post(pathOf(copy, "fork"), { client, wait_s: WAIT_S }, fork);
      new Outbox(client, copy).keep({ agent });
      go(linkTo(client, copy));
    }, "Start the chat");
  });
}

export function settleButton({ me, client, id }, { call_id, tool }) {
  if (me.role === "view") return null;
  return button(".quiet", "Settle", () => {
    const choice = (value, label) =>
      h("label", h("input", { type: "radio", name: "happened", value, required: true }), label);
    const fields = [
      h("p", "No one knows whether this call of ", h("code.tool", spelled(tool)), " took effect."),
      choice("yes", "It took effect"),
      choice("no", "It had no effect"),
      h("textarea", { name: "note", ariaLabel: "Note", placeholder: "How do you know?" }),
      h("p.muted", "The model is told, and reads your note. This cannot be undone."),
    ];
    confirm("Settle an unknown outcome", fields, async ({ happened, note }) => {
      const settle = { call_id, happened: happened.value === "yes", note: note.value || null };
      const answer = await post(pathOf(id, "settle"), { client, wait_s: WAIT_S }, settle);
      if (answer.type === "accepted") return "Sent, but not confirmed: no generator has answered.";
    }, "Settle this call");
  });
}

/** The dialog closes once `act` is done, unless that resolves to something to say. */
function confirm(title, fields, act, label) {
  const [problem, submit] = [h("p.problem", { role: "alert" }), h("button.primary", label)];
  const form = h("form.stack", fields, problem, submit);
  const shown = dialog(title, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      const caveat = await act(form.elements);
      if (caveat) fill(problem, caveat);
      else shown.close();
    } catch (error) {
      fill(problem, error.message, !error.isRefusal && " It is safe to try again.");
      submit.disabled = false;
    }
  };
}
