"""`turnwire approve`"""

import asyncio
import getpass
import sys
from typing import Annotated

from cyclopts import Parameter

from turnwire import Client
from turnwire.errors import SetupError, TurnError
from turnwire.settings import KafkaSettings
from turnwire_ops.access import DEFAULT_ACCESS, Access
from turnwire_ops.talk import decisions
from turnwire_ops.talk.view import describe, signature
from turnwire_ops.terminal import err, line, out
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import (
    ApprovalRequested,
    ToolCalled,
    ToolFinished,
)
from turnwire_schemas.requests import Approval

CONFIRM_TIMEOUT_S = 30


def approve(
    call_id: str | None = None,
    /,
    *,
    only_list: Annotated[bool, Parameter(name="--list")] = False,
    reject: bool = False,
    reason: str | None = None,
    arguments: str | None = None,
    by: str | None = None,
    client: str | None = None,
    access: Access = DEFAULT_ACCESS,
) -> None:
    """Decide on the calls that wait for a person. The exit code is 1 if a decision did not apply.

    Args:
        call_id: Approve this call. Without it, you are asked about each one.
        only_list: Only list them.
        reject: Reject the call instead.
        reason: Why it is rejected. The model reads this.
        arguments: A JSON object to run the call with, in place of the model's arguments.
        by: Who decided. By default, your login name.
        client: The client whose calls to decide on.
    """
    if (reject or arguments) and (only_list or not call_id):
        raise SetupError("--reject and --arguments need a call's id, and no --list.")
    if (reason and not reject) or (arguments and reject):
        raise SetupError("--reason goes with --reject, and --arguments without it.")
    by = by or getpass.getuser()
    decision: JsonObject = {
        "decision": "reject" if reject else "approve",
        "reason": reason,
        "by": by,
    }
    if arguments is not None:
        decision["arguments"] = decisions.json_object(arguments, what="--arguments")
    settings = access.client(client)
    if only_list:
        asyncio.run(_list(settings))
        return
    work = _decide_one(settings, call_id, decision) if call_id else _ask_about_each(settings, by)
    sys.exit(0 if asyncio.run(work) else 1)


async def _waiting_calls(client: Client) -> dict[str, ApprovalRequested]:
    waiting = {}
    async for event in client.events(from_start=True, follow=False):
        if isinstance(event, ApprovalRequested):
            waiting[event.call_id] = event
        elif isinstance(event, ToolCalled | ToolFinished):
            waiting.pop(event.call_id, None)
    return waiting


async def _list(settings: KafkaSettings) -> None:
    async with Client(settings) as client:
        for call in (await _waiting_calls(client)).values():
            out.print(line(_summary(call)))


async def _decide_one(settings: KafkaSettings, call_id: str, decision: JsonObject) -> bool:
    async with Client(settings) as client:
        if (call := (await _waiting_calls(client)).get(call_id)) is None:
            raise SetupError(f"No call {call_id!r} is waiting. See `turnwire approve --list`.")
        approval = Approval(conversation_id=call.conversation_id, call_id=call_id, **decision)
        return await _submit(client, approval)


async def _ask_about_each(settings: KafkaSettings, by: str) -> bool:
    async with Client(settings) as client:
        if not (waiting := await _waiting_calls(client)):
            err.print("No call is waiting.")
        applied = True
        for call in waiting.values():
            err.print(line(_summary(call), "yellow"))
            if approval := await decisions.ask(call, by=by):
                applied &= await _submit(client, approval)
        return applied


async def _submit(client: Client, approval: Approval) -> bool:
    try:
        outcome = await asyncio.wait_for(client.submit(approval), CONFIRM_TIMEOUT_S)
    except TimeoutError:
        err.print("No generator has answered. The decision applies once one runs.")
        return False
    except TurnError as refusal:
        err.print(line(f"  ! {refusal}", "red"))
        return False
    out.print(describe(outcome))
    return isinstance(outcome, ToolCalled) or approval.decision == "reject"


def _summary(call: ApprovalRequested) -> str:
    until = f"until {call.expires_at:%Y-%m-%d %H:%M %Z}"
    return f"{call.call_id}  {call.conversation_id}  {until}  {signature(call)}"
