// Shows all of a waiting call's arguments, and lets a person approve, edit or reject it.

import { pathOf, post } from "./api.js";
import { fill, h } from "./dom.js";
import { exactJson, parseJson } from "./format.js";

export function decisionForm(me, call) {
  const original = exactJson(call.arguments, 2);
  const form = h("fieldset.decision");
  const problem = h("p.problem", { role: "alert" });
  const show = (content, ...buttons) => fill(form, content, fill(problem), h(".actions", buttons));

  async function decide(decision) {
    form.disabled = true;
    try {
      const path = pathOf(call.conversation_id, "approvals");
      const body = { call_id: call.call_id, ...decision() };
      const answer = await post(path, { client: call.client }, body);
      if (answer.type === "accepted") fill(problem, "Sent. It applies once a generator runs.");
    } catch (error) {
      fill(problem, error.message);
      form.disabled = false;
    }
  }

  function offer() {
    if (me.role === "view") return fill(form, h("pre", original));
    return show(
      h("pre", original),
      button(".primary", "Approve", () => decide(() => ({ decision: "approve" }))),
      button("", "Edit", edit),
      button(".danger", "Reject", reject),
    );
  }

  function edit() {
    const rows = Math.min(20, original.split("\n").length + 1);
    const text = h("textarea.code", { value: original, rows, ariaLabel: "Arguments" });
    const decision = () => ({ decision: "approve", arguments: parseObject(text.value) });
    show(text, button(".primary", "Approve as edited", () => decide(decision)), back());
    text.focus();
  }

  function reject() {
    const reason = h("input", { ariaLabel: "Reason", placeholder: "Why? The model reads this." });
    const decision = () => ({ decision: "reject", reason: reason.value || null });
    const confirm = button(".danger", "Reject this call", () => decide(decision));
    show(h(".stack", h("pre", original), reason), confirm, back());
    reason.focus();
  }

  const back = () => button(".quiet", "Back", offer);
  return offer();
}

/** The second half of a double click is ignored: by then, another call may be under the pointer. */
function button(kind, label, act) {
  return h(`button${kind}`, { onclick: (click) => void (click.detail < 2 && act()) }, label);
}

/** A null would count as no edit, and so approve the arguments that the person meant to change. */
function parseObject(text) {
  if (!text.trim().startsWith("{")) throw new Error("The arguments must be a JSON object.");
  return parseJson(text);
}
