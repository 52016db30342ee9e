// What a person is told about a call that needs them: why it does, and what became of it.

import { count, exactJson, spelled } from "./format.js";
import { h } from "./dom.js";

const REASONS = {
  declared: "This tool always asks for approval.",
  rule: "A rule in the agent's require_approval asks for approval of this call.",
};
export const FOLLOW_UP = "A background call has ended, and the agent is told.";
const WAITS = {
  "tool.requested": "waits for the client",
  "tool.deferred": "waits for its result",
  "tool.backgrounded": "in the background",
};
const NEVER_RAN = {
  expired: "This call expired, so it did not run.",
  cancelled: "This call was cancelled, so it did not run.",
};

/** `earlier` is an `earlier_call` of the inbox. Returns a tone, a sentence and perhaps details. */
export function why(call, earlier) {
  if (!earlier) {
    const unsaid = call.context ? "" : "Why it needs approval was not recorded.";
    return ["plain", (call.context && REASONS[call.reason]) || unsaid];
  }
  const details = [
    earlier.content && `Its ${earlier.in_background ? "" : "late "}result: “${spelled(earlier.content)}”`,
    earlier.arguments && `It had ${exactJson(earlier.arguments)}.`,
  ].filter(Boolean).join(" ");
  const subject = "An earlier call of this tool";
  switch (earlier.status ?? "outcome_unknown") {
    case "outcome_unknown":
      return ["bad", `${subject} may have gone through. Approving could do it twice.`, details];
    case "pending":
      return ["bad", `${subject} is still pending. Approving could do it twice.`, details];
    case "ok":
      return ["bad", `${subject} went through after all. Approving does it again.`, details];
    default: {
      const was = earlier.in_background ? "pending" : "in doubt";
      return ["wary", `${subject} was ${was}, and has since ended: ${earlier.status}.`, details];
    }
  }
}

export function isEdited(call, ending) {
  return ending.type === "tool.called" && exactJson(ending.arguments) !== exactJson(call.arguments);
}

/** How a wait ended, and who ended it. `ending` is a `tool.called` or a `tool.finished`. */
export function fate(call, ending) {
  const by = ending.decided_by ? ` by ${spelled(ending.decided_by)}` : "";
  if (ending.type === "tool.called") {
    if (!isEdited(call, ending)) return `This call was approved${by}.`;
    const ran = exactJson(ending.arguments);
    return `This call was approved${by}, as ${ran}. The model's own arguments, above, did not run.`;
  }
  if (ending.status === "rejected") return `This call was rejected${by}.`;
  // A request to cancel the call has a `decision_id` too.
  const wasApproved = ending.status === "cancelled" ? by : ending.decision_id;
  if (wasApproved) return `This call was approved${by}, but it did not run.`;
  return NEVER_RAN[ending.status] ?? "This call did not run.";
}

/** The arguments of the `badge` of a call, after one of its events. */
export function statusOf({ type, status, executor }) {
  if (WAITS[type]) return ["waiting", WAITS[type]];
  return executor ? ["running", `sent to ${executor}`] : [status ?? "running"];
}

/** What a `hook.delayed` says. */
export function waitOf({ hook, holds }) {
  return `the ${holds} waits for the hook ${hook}`;
}

/** Whether a call waits for this delayed hook, and no longer for whoever has answered it. */
export function holdsAnswer({ holds }) {
  return holds === "result" || holds === "deferral";
}

/** What a tool says while it has no result. A move to the background has a note for the model. */
export function noteOf({ type, note }) {
  return type !== "tool.backgrounded" && note && h("pre", note);
}

/** The text of a `tool.finished` or a `tool.late_result`. */
export function resultOf({ type, content, truncated, original_bytes, decided_by }) {
  const late = decided_by ? `Settled by ${spelled(decided_by)}: ` : "Late result: ";
  const prefix = type === "tool.late_result" ? late : "";
  const cut = truncated && h("p.muted", `Cut off. It had ${count(original_bytes)} bytes.`);
  return [h("pre", prefix + content), cut];
}
