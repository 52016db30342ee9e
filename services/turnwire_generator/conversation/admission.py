"""What becomes of a call that the model has just made: it is refused, or gets its first wait."""

from typing import assert_never

from turnwire_generator.conversation import approvals, calls, handoffs, hooks, offering, subagents
from turnwire_generator.conversation.screening import OfTask, Text
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.conversation.waits import (
    ForClient,
    ForHooks,
    ForSubAgent,
    OpenCall,
    Unchecked,
)
from turnwire_generator.prompt import ToolCall
from turnwire_generator.values import replace
from turnwire_schemas.events import ToolRequested
from turnwire_schemas.limits import MAX_OPEN_CALLS


def open_all(t: Transition, made: tuple[ToolCall, ...]) -> tuple[OpenCall, ...]:
    """Keep a place for each result, so that they stand in the order of their calls."""
    opened = tuple([OpenCall(c.id, c.name, c.arguments, t.reserve(), Unchecked()) for c in made])
    t.turn = replace(t.turn, waiting_for="calls", calls=opened)
    return opened


def check(t: Transition, call: OpenCall) -> tuple[OpenCall, str | None]:
    """The call as everything but the history sees it from now on, and why it must not run."""
    if _is_search(t, call):
        return call, None
    arguments, problem = t.toolset.read(call.tool, call.arguments, t.context)
    return call if arguments is call.arguments else replace(call, arguments=arguments), problem


def _is_search(t: Transition, call: OpenCall) -> bool:
    return call.tool == offering.SEARCH.name and offering.can_search(t)


def admit(t: Transition, call: OpenCall, problem: str | None) -> None:
    """Takes what `check` gave."""
    if _is_search(t, call):
        found = offering.search(t, " ".join(map(str, call.arguments.values())))
        calls.finish(t, call, "ok", found)
    elif problem := problem or _crowding(t):
        calls.finish(t, call, "invalid", problem)
    else:
        _begin(t, call)


def _crowding(t: Transition) -> str | None:
    every = t.conversation.calls(in_background=False) if t.conversation.threads else ()
    if sum(type(call.wait) is not Unchecked for call in every) < MAX_OPEN_CALLS:
        return None
    return f"{MAX_OPEN_CALLS} calls are open in this turn, the most. This one did not run."


def _begin(t: Transition, call: OpenCall) -> None:
    tool = t.toolset.tools[call.tool]
    match tool.kind:
        case "executor":
            if not approvals.ask_if_needed(t, call, tool):
                calls.dispatch(t, call, tool)
        case "client":
            _ask_client(t, call)
        case "delegate":
            ticket, task = t.turn.ticket, Text("message", call.arguments["task"])
            if hooks.screen(
                t, OfTask(call.id), [task], hooks.on_messages(t, [call.tool]), ticket, t.context
            ):
                calls.set_wait(t, call, ForHooks())
            else:
                delegate(t, call)
        case "handoff":
            calls.finish(t, call, *handoffs.hand_over(t, call.tool))
        case _:
            assert_never(tool.kind)


def delegate(t: Transition, call: OpenCall) -> None:
    # Its task is stored in the sub-agent's history, and need not be again at each input.
    calls.set_wait(t, replace(call, arguments={}), ForSubAgent())
    calls.announce(t, call, executor="")
    subagents.begin(t, call)


def _ask_client(t: Transition, call: OpenCall) -> None:
    expires_at = t.now + t.agent.client_timeout_s
    calls.set_wait(t, call, ForClient(t.now, expires_at))
    t.turn = replace(t.turn, has_called_client=t.turn.must_call)
    requested = ToolRequested(
        **t.step_stamp(t.turn.ticket),
        call_id=call.id,
        tool=call.tool,
        arguments=call.arguments,
        expires_at=calls.shown_expiry(t, expires_at),
    )
    t.publish(requested, t.turn.ticket)
