"""`turnwire chat`"""

import asyncio
import getpass
import sys
import uuid
from contextlib import aclosing, suppress

from turnwire import Client
from turnwire.errors import TurnError
from turnwire.settings import KafkaSettings
from turnwire_ops.access import DEFAULT_ACCESS, Access
from turnwire_ops.talk import decisions
from turnwire_ops.talk.keyboard import read_line
from turnwire_ops.talk.view import TurnView
from turnwire_ops.terminal import err, line
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import (
    ApprovalRequested,
    TurnCompleted,
)
from turnwire_schemas.requests import Cancel

CANCEL_TIMEOUT_S = 2


def chat(
    message: str | None = None,
    /,
    *,
    agent: str | None = None,
    conversation: str | None = None,
    context: str | None = None,
    client: str | None = None,
    access: Access = DEFAULT_ACCESS,
) -> None:
    """Talk to an agent. The exit code is 1 if a turn got no reply.

    Args:
        message: Ask this and exit. Without it, each line of standard input is a message.
        agent: By default, the client's first.
        conversation: The id of a conversation to carry on. By default, a new one.
        context: A JSON object for `pin` and `FromContext`.
        client: The client to be.
    """
    fields: JsonObject = {"agent": agent}
    if context is not None:
        fields["context"] = decisions.json_object(context, what="--context")
    conversation_id = conversation or f"chat-{uuid.uuid4().hex[:12]}"
    answered = asyncio.run(_talk(access.client(client), conversation_id, message, fields))
    sys.exit(0 if answered else 1)


async def _talk(
    settings: KafkaSettings, conversation_id: str, message: str | None, fields: JsonObject
) -> bool:
    async with Client(settings) as client:
        if message is not None:
            return await _turn(client, conversation_id, message, fields)
        if sys.stdin.isatty():
            err.print(line(f"Conversation {conversation_id}. Ctrl-D leaves.", "dim"))
        answered = True
        while (message := await read_line("> ")) is not None:
            if message:
                answered &= await _turn(client, conversation_id, message, fields)
        return answered


async def _turn(client: Client, conversation_id: str, message: str, fields: JsonObject) -> bool:
    view, request_id, answered = TurnView(), uuid.uuid4().hex, False
    turn = client.stream(message, conversation_id=conversation_id, request_id=request_id, **fields)
    try:
        async with aclosing(turn):
            async for event in turn:
                view.show(event)
                answered = isinstance(event, TurnCompleted)
                if isinstance(event, ApprovalRequested):
                    await _decide(client, event)
    except TurnError as error:
        err.print(line(f"  ! {error}", "red"))
    except asyncio.CancelledError:
        cancel = Cancel(conversation_id=conversation_id, request_id=request_id)
        with suppress(TimeoutError):
            await asyncio.wait_for(client.send(cancel), CANCEL_TIMEOUT_S)
        raise
    return answered


async def _decide(client: Client, call: ApprovalRequested) -> None:
    while approval := await decisions.ask(call, by=getpass.getuser()):
        try:
            await client.submit(approval)
            return
        except TurnError as refusal:
            err.print(line(f"  ! {refusal}", "red"))
            # After a refused edit the call still waits. Otherwise it was decided elsewhere.
            if approval.arguments is None:
                return
    err.print(line(f"  Waiting for `turnwire approve {call.call_id}`.", "dim"))
