// A call that needs a person: all that its tool will get, the means to decide, and the outcome.
//
// - Its height never changes while there is a button near it. Each part that can change has a
//   slot of a fixed size, and scrolls within it.
// - Only events say what became of the call. An answer to a POST is such an event, or no verdict.

import { get, newId, pathOf, post } from "./api.js";
import { badge, button, fill, h } from "./dom.js";
import { exactJson, moment, spelled } from "./format.js";
import { Guard } from "./guard.js";
import { fate, isEdited, noteOf, resultOf, statusOf, why } from "./wording.js";

/** A browser has six connections to a host, so a decision must not hold one for long. */
const WAIT_S = 2;
const REPEATS = ["outcome_unknown", "pending"];
const UNCONFIRMED = "Sent, but not confirmed: no generator has answered. The outcome will follow.";
const UNKNOWN = "Your decision may or may not have arrived. If it did, the outcome will show here.";
const UNAIMED = "This call came under the pointer. Read it, then move the pointer and click.";

export class Decision {
  /** The call's state, for the head of its card. */
  status = h("span.status", badge("waiting", "needs approval"));
  #why = h(".why", { role: "status" });
  #message = h("p.message", { role: "alert" });
  #actions = h("fieldset.actions");
  #outcome = h(".outcome", { hidden: true, role: "status" });
  #arguments;
  #guard;
  #ending = null;
  #result = null;
  /** The latest event of a call that was approved, and has no result yet. */
  #underWay = null;
  /** The decisions sent from here, by `request_id`, and the latest of them. */
  #sent = new Map();
  #latest = null;

  constructor(me, call) {
    Object.assign(this, { me, call });
    this.asker = call.parent_call_id && h("span.badge.plain", `sub-agent ${spelled(call.agent)}`);
    this.#arguments = h(".given", h("pre", exactJson(call.arguments, 2)));
    const foot = h(".foot", this.#message, this.#actions, this.#outcome);
    const fixed = [demandOf(me, call), this.#arguments, contextOf(call)];
    this.element = h(".decision.open", this.#why, fixed, foot);
    this.#guard = new Guard(this.#actions, () => this.#say("wary", UNAIMED));
    this.warn(call.earlier_call ?? (REPEATS.includes(call.reason) ? { status: call.reason } : null));
    this.#offer();
  }

  get isOpen() {
    return this.element.classList.contains("open");
  }

  /** Whether a decision was sent from here, and has had no answer. */
  get isPending() {
    return this.isOpen && this.#actions.disabled;
  }

  /** Whether no event can change what it shows. */
  get isFinal() {
    const isUnderWay = this.#ending && (!this.#result || this.#result.status === "outcome_unknown");
    return !this.isOpen && !isUnderWay;
  }

  /** Say why the call waits, given the earlier call that it may repeat. */
  warn(earlier) {
    const [tone, sentence, details = ""] = why(this.call, earlier);
    if (!this.isOpen || this.#why.textContent === `${sentence} ${details}`) return;
    this.#why.className = `why ${tone}`;
    fill(this.#why, h("span.sentence", sentence), " ", details);
    this.#guard.restart();
  }

  /** Take the call as the inbox now lists it. */
  update({ earlier_call, in_background, expires_at }) {
    this.warn(earlier_call);
    if (in_background) this.#moveToBackground(expires_at);
  }

  /** Take its conversation's waiting calls. */
  updateFrom(calls) {
    const own = calls.find((each) => each.call_id === this.call.call_id);
    if (own) this.update(own);
  }

  /** Take any event of the call's conversation. One that comes again changes nothing. */
  show(event) {
    if (event.call_id !== this.call.call_id) return;
    if (event.type === "request.rejected") {
      if (event.request_id === this.#latest?.id) this.#refuse(event.error.message);
    } else if (["tool.called", "tool.finished", "tool.late_result"].includes(event.type)) {
      this.#ending ??= event;
      if (event.status && event.seq > (this.#result?.seq ?? 0)) this.#result = event;
      this.#showOutcome();
    } else if (event.type === "tool.backgrounded" && !this.#ending) {
      this.#moveToBackground(event.expires_at);
    } else if (this.#ending && event.seq > (this.#underWay?.seq ?? 0)) {
      const { type, executor } = event.type === "tool.progress" ? this.#underWay ?? this.#ending : event;
      this.#underWay = { ...event, type, executor, said: noteOf(event) };
      this.#showOutcome();
    }
  }

  /** The conversation's events are gone, so its text goes from here too. */
  forget(explanation) {
    this.#close();
    for (const part of this.element.querySelectorAll(".given, .context")) {
      part.style.height = `${part.getBoundingClientRect().height}px`;
      fill(part);
    }
    const hadRun = this.#ending?.type === "tool.called";
    const known = this.#ending && (hadRun ? " The call had been approved." : " The call did not run.");
    this.#ending = null;
    fill(this.status, badge("erased"));
    fill(this.#why);
    fill(this.#outcome, h("p.verdict", explanation, known));
  }

  get #times() {
    const { time, expires_at, in_background } = this.call;
    const place = in_background ? " · in the background" : "";
    return `Asked ${moment(time)} · expires ${moment(expires_at)}${place}`;
  }

  #moveToBackground(expires_at) {
    const isShown = this.#message.textContent === this.#times;
    Object.assign(this.call, { expires_at, in_background: true });
    if (isShown) this.#say("plain", this.#times);
  }

  #offer() {
    this.#stopEditing();
    this.#say("plain", this.#times);
    if (this.me.role === "view") return;
    fill(
      this.#actions,
      button(".primary", "Approve", () => this.#decide({ decision: "approve" })),
      this.call.editable !== false && button("", "Edit", () => this.#edit()),
      button(".danger", "Reject", () => this.#reject()),
    );
  }

  #edit() {
    const value = exactJson(this.call.arguments, 2);
    const text = h("textarea.code", { value, ariaLabel: "Arguments", spellcheck: false });
    this.#arguments.append(text);
    this.#askToConfirm(h("span"), ".primary", "Approve as edited", () => {
      const problem = problemWith(text.value);
      if (problem) this.#say("bad", problem);
      else this.#decide({ decision: "approve" }, text.value);
    });
    text.focus({ preventScroll: true });
  }

  #stopEditing() {
    this.#arguments.querySelector("textarea")?.remove();
  }

  #reject() {
    const reason = h("input", { ariaLabel: "Reason", placeholder: "Why?" });
    const reject = () => this.#decide({ decision: "reject", reason: reason.value || null });
    this.#askToConfirm(reason, ".danger", "Reject this call", reject);
    this.#say("plain", "The model reads your reason.");
    reason.focus({ preventScroll: true });
  }

  /** The button that confirms is last, away from the one that was just pressed. */
  #askToConfirm(first, ...confirm) {
    fill(this.#actions, first, button(".quiet", "Back", () => this.#offer()), button(...confirm));
  }

  /** An edit is sent as it was typed, because parsing it would round its numbers. */
  async #decide(fields, edit) {
    const { client, conversation_id, call_id } = this.call;
    const id = newId();
    this.#latest = { id, decision: fields.decision, meaning: `${fields.decision} ${edit}` };
    this.#sent.set(id, this.#latest);
    this.#actions.disabled = true;
    this.#say("plain", "Sending…");
    const json = JSON.stringify({ ...fields, call_id, request_id: id });
    const body = edit ? `${json.slice(0, -1)},"arguments":${edit}}` : json;
    try {
      const path = pathOf(conversation_id, "approvals");
      const answer = await post(path, { client, wait_s: WAIT_S }, body);
      if (answer.type !== "accepted") this.show(answer);
      else if (this.isPending && id === this.#latest.id) this.#say("wary", UNCONFIRMED);
    } catch (error) {
      if (id !== this.#latest.id) return;
      if (error.isRefusal) this.#refuse(error.message);
      else this.#reopen(UNKNOWN);
    }
  }

  #refuse(problem) {
    this.#reopen(`Your decision did not apply. ${problem}`);
  }

  #reopen(message) {
    this.#actions.disabled = false;
    this.#say("bad", message);
  }

  #say(tone, text) {
    this.#message.className = `message ${tone}`;
    fill(this.#message, this.isOpen && text);
  }

  #showOutcome() {
    const [ending, result, latest] = [this.#ending, this.#result, this.#latest];
    const isOwn = latest && this.#sent.get(ending.decision_id)?.meaning === latest.meaning;
    const isAsAsked = isOwn && (ending.type === "tool.called" || ending.status === "rejected");
    const hasFailed = Boolean(latest) && !isAsAsked;
    const kind = latest?.decision === "reject" ? "rejection" : "approval";
    const failure = hasFailed && !isOwn && `Your ${kind} did not apply. `;
    const verdict = h(`p.verdict.${hasFailed ? "bad" : "plain"}`, failure, fate(this.call, ending));
    if (this.isOpen) {
      this.#close();
      this.element.classList.add(hasFailed ? "overruled" : latest ? "own" : "elsewhere");
    }
    fill(this.status, badge(...statusOf(result ?? this.#underWay ?? ending)));
    this.#arguments.classList.toggle("replaced", isEdited(this.call, ending));
    fill(this.#outcome, verdict, result ? resultOf(result) : this.#underWay?.said);
  }

  #close() {
    this.element.classList.remove("open");
    this.element.classList.toggle("kept", this.#guard.wasShown);
    this.#guard.release();
    this.#stopEditing();
    this.#message.remove();
    this.#actions.remove();
    this.#outcome.hidden = false;
  }
}

export async function waitingCalls(client, conversation_id) {
  const calls = [];
  for (let page; page?.next !== null; ) {
    page = await get("approvals", { client, conversation_id, cursor: page?.next });
    calls.push(...page.approvals);
  }
  return calls;
}

/** Rules can ask for several groups at once, so only the gateway can say who has enough. */
function demandOf({ role, groups }, { approvers, editable }) {
  const isOutside = role === "approve" && !approvers?.some((group) => groups.includes(group));
  const sentences = [
    approvers && `Approvers: ${approvers.map(spelled).join(", ")}.`,
    approvers && isOutside && "You are not one of them.",
    editable === false && "A rule forbids editing it.",
  ].filter(Boolean);
  return sentences.length > 0 && h("p.demand.muted", sentences.join(" "));
}

function contextOf({ context }) {
  if (!context) {
    return h("p.context.wary", "The tool may also get context fields. They were not recorded.");
  }
  if (!Object.keys(context).length) return null;
  const label = h("p.muted", "The tool also gets this context, which cannot be edited:");
  return h(".context", label, h("pre", exactJson(context, 2)));
}

/** A null would count as no edit, and so approve the arguments that the person meant to change. */
function problemWith(edit) {
  try {
    JSON.parse(edit);
  } catch (error) {
    return `The arguments must be a JSON object. ${error.message}`;
  }
  return edit.trim().startsWith("{") ? null : "The arguments must be a JSON object.";
}
