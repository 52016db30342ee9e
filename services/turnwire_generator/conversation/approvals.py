"""A call's wait for a person."""

from contextlib import suppress
from itertools import takewhile

from turnwire_generator.conversation import approval_rules, calls, unknown_outcomes
from turnwire_generator.conversation.approval_rules import Demand, MadeCall
from turnwire_generator.conversation.equality import same
from turnwire_generator.conversation.rollout import ROLLOUT_S
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.toolset import GrantedTool, UnusableToolsError
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.conversation.waits import Approved, ForAgent, ForApproval, OpenCall
from turnwire_generator.values import replace
from turnwire_schemas.events import ApprovalRequested, Error, ErrorCode
from turnwire_schemas.requests import Approval

_TOOL_CHANGED = "The tool changed while the call waited, so it did not run."


def ask_if_needed(t: Transition, call: OpenCall, tool: GrantedTool) -> bool:
    """Return whether the call now waits for a person."""
    made = t.made_calls
    demand = (
        approval_rules.demand(tool.rules, call.arguments, t.context, made) if tool.rules else None
    )
    if t.world.catalogs.rules_see_calls:
        t.made_calls = (*made, MadeCall(id=call.id, tool=call.tool, args=call.arguments))
    repeat = unknown_outcomes.repeated_by(t, call, tool)
    if not (repeat or demand or tool.spec.needs_approval):
        return False
    wait = ForApproval(
        t.now,
        t.now + t.agent.approval_timeout_s,
        tuple(tool.share_of(t.context)),
        reason=repeat.reason if repeat else "declared" if tool.spec.needs_approval else "rule",
        earlier_call_id=repeat.call_id if repeat else None,
        demand=demand or Demand(),
    )
    calls.set_wait(t, call, wait)
    requested = ApprovalRequested(
        **t.step_stamp(t.turn.ticket),
        call_id=call.id,
        tool=call.tool,
        arguments=call.arguments,
        expires_at=calls.shown_expiry(t, wait.expires_at),
        reason=wait.reason,
        earlier_call_id=wait.earlier_call_id,
        context=tool.share_of(t.context),
        approvers=wait.demand.groups or None,
        editable=wait.demand.editable,
    )
    t.publish(requested, t.turn.ticket)
    return True


def on_decision(t: Transition, ticket: Ticket, approval: Approval) -> None:
    call = calls.find(t, approval.call_id)
    arguments = approval.arguments if approval.decision == "approve" else None
    approved = Approved(ticket, approval.by, arguments, tuple(approval.groups))
    if call and isinstance(call.wait, ForAgent):
        by = f" by {call.wait.approved.by}" if call.wait.approved.by else ""
        t.reject(ticket, f"It was approved{by}, and runs once a generator has its agent.", call.id)
    elif call is None or not isinstance(wait := call.wait, ForApproval):
        t.reject(ticket, "The call is not waiting for approval.", approval.call_id)
    elif calls.is_too_late(t, call, ticket.received_at):
        t.reject(ticket, "The call had expired before this decision came.", call.id)
    elif problem := wait.demand.problem(approval.groups, edits=_edits(call, approved)):
        _forbid(t, ticket, call, problem)
    elif approval.decision == "reject":
        call = replace(call, decided_by=approval.by, decision_id=ticket.request_id)
        verdict = "A person rejected this call, so it did not run."
        if approval.reason:
            calls.receive(t, call, "rejected", f"{verdict} Their reason: {approval.reason}")
        else:
            calls.finish(t, call, "rejected", verdict)
    elif t.has_agent:
        _run_approved(t, call, approved)
    else:
        expires_at = max(wait.expires_at, t.now + ROLLOUT_S)
        calls.set_wait(t, call, ForAgent(wait.since, expires_at, wait, approved))


def _edits(call: OpenCall, approved: Approved) -> bool:
    return approved.arguments is not None and not same(approved.arguments, call.arguments)


def _forbid(t: Transition, ticket: Ticket, call: OpenCall, problem: str) -> None:
    t.reject(ticket, Error.of(ErrorCode.FORBIDDEN, f"The call still waits. {problem}"), call.id)


def run_held(t: Transition) -> None:
    for call in t.turn.calls:
        if isinstance(held := call.wait, ForAgent):
            asked = replace(held.asked, expires_at=held.expires_at)
            _run_approved(t, calls.set_wait(t, call, asked), held.approved)


def _run_approved(t: Transition, call: OpenCall, approved: Approved) -> None:
    """The executor may have been upgraded during the wait, so the turn's snapshot will not do."""
    call = replace(call, decided_by=approved.by, decision_id=approved.ticket.request_id)
    if _edits(call, approved):
        call = replace(call, arguments=approved.arguments or {}, edited=True)
    try:
        tool = t.world.catalogs.newest(t.turn.ticket.agent, call.tool)
    except UnusableToolsError as unusable:
        calls.finish(t, call, "invalid", f"{_TOOL_CHANGED} {unusable}")
        return
    problem = tool.problem(call.arguments, t.context)
    if problem is None:
        _run_if_allowed(t, call, tool, approved)
    elif call.edited:
        t.reject(approved.ticket, f"The call still waits for approval. {problem}", call.id)
    else:
        _take_newest_snapshots(t)
        calls.finish(t, call, "invalid", f"{_TOOL_CHANGED} {problem}")


def _run_if_allowed(t: Transition, call: OpenCall, tool: GrantedTool, approved: Approved) -> None:
    """Today's rules judge it again. An edit answers for the calls that came after it, too."""
    sees_calls = any(rule.sees_calls for rule in tool.rules)
    if call.edited and sees_calls and t.turn.waiting_for == "background":
        _forbid(t, approved.ticket, call, "Its rules look at its turn, so it is too late to edit.")
        return
    choose = filter if call.edited else takewhile
    others = choose(lambda each: each["id"] != call.id, t.made_calls)
    demand = approval_rules.demand(tool.rules, call.arguments, t.context, others)
    if demand and (problem := demand.problem(approved.groups, edits=call.edited)):
        cause = "With the edited arguments, another rule holds. " if call.edited else ""
        _forbid(t, approved.ticket, call, cause + problem)
        return
    if t.made_calls:
        now = MadeCall(id=call.id, tool=call.tool, args=call.arguments)
        t.made_calls = tuple([now if each["id"] == call.id else each for each in t.made_calls])
    calls.dispatch(t, call, tool)


def _take_newest_snapshots(t: Transition) -> None:
    """Let the model try again with the tool as it now is, unless that would fail the turn."""
    snapshots = t.world.catalogs.latest(t.turn.ticket.agent)
    with suppress(UnusableToolsError):
        t.toolset_at(snapshots)
        t.turn = replace(t.turn, snapshots=snapshots)
