"""Asks a person to approve, edit or reject a call."""

import sys

from turnwire.errors import SetupError
from turnwire_ops.talk.keyboard import read_line
from turnwire_ops.terminal import err, line
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import ApprovalRequested
from turnwire_schemas.limits import json_problem
from turnwire_schemas.requests import Approval
from turnwire_schemas.strict_json import read_object


async def ask(call: ApprovalRequested, *, by: str) -> Approval | None:
    """Return the decision, or None if the person leaves the call waiting."""
    while True:
        try:
            if (decision := await _read_decision()) is None:
                return None
            return Approval(
                conversation_id=call.conversation_id, call_id=call.call_id, by=by, **decision
            )
        except SetupError as mistake:
            # Piped lines that were meant as messages must not be tried as answers.
            if not sys.stdin.isatty():
                raise
            err.print(line(str(mistake), "yellow"))


def json_object(text: str, *, what: str) -> JsonObject:
    try:
        value = read_object(text)
    except ValueError as error:
        raise SetupError(f"{what} must be a JSON object, but {error}.") from None
    if problem := json_problem(value):
        raise SetupError(f"{what} cannot be sent: {problem}.")
    return value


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
