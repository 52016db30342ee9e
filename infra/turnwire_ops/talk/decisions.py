"""Asks a person to approve, edit or reject a call, and tells them what came of it.

A question is never withdrawn or replaced while it shows, so an answer that is under way cannot
land on another call. What happened meanwhile is said once the answer is in.
"""

import asyncio
import sys
from contextlib import suppress
from typing import cast

from turnwire import Approval, NoAnswerError, SetupError, ToolCalled, ToolFinished, TurnError
from turnwire.client import new_id
from turnwire.client.connection import Connection
from turnwire_ops.talk.calls import Calls, PendingApproval
from turnwire_ops.talk.keyboard import discard_typing, read_line
from turnwire_ops.talk.wording import all_of, asker, fate
from turnwire_ops.terminal import err, line
from turnwire_schemas.base import JsonObject
from turnwire_schemas.limits import json_problem
from turnwire_schemas.strict_json import read_object

_UNCONFIRMED_S = 3
_EXPLANATION_S = 10


def show(calls: Calls, call: PendingApproval) -> str | None:
    """Print all that the tool will get, and return the warning that was printed with it."""
    err.print(line(f"  ? {asker(call.request)}{all_of(call.request)} needs approval", "yellow"))
    if warning := calls.warning(call.request):
        err.print(line(f"  ! {warning}", "bold red"))
    return warning


async def ask(calls: Calls, call: PendingApproval, *, by: str) -> Approval | None:
    """Return the decision, or None if the person makes none.

    Piped lines answer the questions in order, so there a question is neither left out nor added.
    """
    is_a_person = sys.stdin.isatty()
    while True:
        warning = show(calls, call)
        if is_a_person and call.ending:
            err.print(line(f"  {fate(call.request, call.ending)}"))
            return None
        if await discard_typing():
            err.print(line("  What was typed before this question is ignored.", "dim"))
        if (decision := await _read_until_understood()) is None:
            return None
        is_news = not call.ending and calls.warning(call.request) != warning
        if not (is_a_person and is_news and decision["decision"] == "approve"):
            return Approval(
                conversation_id=call.request.conversation_id,
                call_id=call.request.call_id,
                by=by,
                **decision,
            )
        err.print(line("  Nothing was sent, because there is news of an earlier call:", "yellow"))


async def submit(
    client: Connection, calls: Calls, call: PendingApproval, approval: Approval
) -> bool:
    """Send a decision and return whether it applied. If it did not, say what happened instead."""
    decision_id, problem = new_id(), None
    if not call.ending:
        try:
            await _send(client, call, approval.model_copy(update={"request_id": decision_id}))
        except TurnError as refusal:
            problem = refusal
            with suppress(TimeoutError):
                async with asyncio.timeout(_EXPLANATION_S):
                    await calls.until(lambda: call.explains(decision_id))
    ending = call.ending
    is_as_asked = not isinstance(ending, ToolFinished) or ending.status == "rejected"
    if ending and ending.decision_id == decision_id and is_as_asked:
        return True
    if isinstance(problem, NoAnswerError) and not ending:
        truth = "may or may not have arrived. A call takes only one, so you can send it again."
    else:
        truth = f"did not apply. {fate(call.request, ending) if ending else problem}"
    err.print(line(f"  ! Your decision {truth}", "red"))
    return False


async def _send(client: Connection, call: PendingApproval, approval: Approval) -> None:
    note = line("  The decision is not confirmed yet. Is a generator running?", "yellow")
    reminder = asyncio.get_running_loop().call_later(_UNCONFIRMED_S, err.print, note)
    try:
        call.ending = cast(ToolCalled | ToolFinished, await client.submit(approval))
    finally:
        reminder.cancel()


def json_object(text: str, *, what: str) -> JsonObject:
    try:
        value = read_object(text)
    except ValueError as error:
        raise SetupError(f"{what} must be a JSON object, but {error}.") from None
    if problem := json_problem(value):
        raise SetupError(f"{what} cannot be sent: {problem}.")
    return value


async def _read_until_understood() -> JsonObject | None:
    while True:
        try:
            return await _read_decision()
        except SetupError as mistake:
            # Piped lines that were meant as messages must not be tried as answers.
            if not sys.stdin.isatty():
                raise
            err.print(line(str(mistake), "yellow"))


async def _read_decision() -> JsonObject | None:
    answer = await read_line("[a]pprove, [e]dit, [r]eject or [s]kip? ")
    match "skip" if answer is None else answer.lower():
        case "a" | "approve" | "y" | "yes":
            return {"decision": "approve"}
        case "e" | "edit":
            arguments = json_object(await read_line("Arguments: ") or "", what="The arguments")
            return {"decision": "approve", "arguments": arguments}
        case "r" | "reject" | "n" | "no":
            return {"decision": "reject", "reason": await read_line("Reason: ") or None}
        case "s" | "skip":
            return None
    raise SetupError("The call still waits. Answer approve, edit, reject or skip.")
