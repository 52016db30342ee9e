"""`turnwire chat`"""

import asyncio
import sys

from turnwire import KafkaSettings
from turnwire.client import new_id
from turnwire.client.connection import Connection
from turnwire.client.feed import ITEM_TYPES, Feed
from turnwire_ops.access import DEFAULT_ACCESS, AccessOptions
from turnwire_ops.talk import decisions
from turnwire_ops.talk.chat import TerminalChat
from turnwire_ops.talk.history import history
from turnwire_ops.talk.inbox import ChatInbox
from turnwire_ops.terminal import err, line
from turnwire_schemas.base import JsonObject


def chat(
    message: str | None = None,
    /,
    *,
    agent: str | None = None,
    conversation: str | None = None,
    context: str | None = None,
    client: str | None = None,
    access: AccessOptions = DEFAULT_ACCESS,
) -> None:
    """Talk to an agent. The exit code is 1 if a turn got no reply.

    Replies go to standard output, and calls and questions to standard error. For a call that needs
    approval it reads `approve`, `edit`, `reject` or `skip`. Ctrl-C cancels the turn, and Ctrl-D
    leaves. Only at a terminal does it wait for background calls.

    Args:
        message: Ask this and exit. Without it, each line of standard input is a message.
        agent: Who answers until a handoff. By default, the one who has the conversation.
        conversation: The id of a conversation to carry on. By default, a new one.
        context: A JSON object for `pin` and `FromContext`.
        client: The client to be.
    """
    fields: JsonObject = {
        "agent": agent,
        "conversation_id": conversation or f"chat-{new_id()[:12]}",
    }
    if context is not None:
        fields["context"] = decisions.json_object(context, what="--context")
    answered = asyncio.run(_talk(access.client(client), message, fields, is_new=not conversation))
    sys.exit(0 if answered else 1)


async def _talk(
    settings: KafkaSettings, message: str | None, fields: JsonObject, *, is_new: bool
) -> bool:
    conversation_id, inbox = fields["conversation_id"], ChatInbox()
    is_a_person = message is None and sys.stdin.isatty()
    async with Connection(settings, Feed()) as connection:
        await connection.follow_tokens()
        with connection.feed.watch(conversation_id, ITEM_TYPES) as watch:
            if is_a_person and not is_new:  # It may have calls to approve.
                async for event, _ in history(settings, conversation_id):
                    inbox.recall(event)
            if is_a_person:
                err.print(line(f"Conversation {conversation_id}. Ctrl-D leaves.", "dim"))
            filling = asyncio.create_task(inbox.fill(watch))
            talk = TerminalChat(connection, inbox, fields, shows_all=is_a_person)
            try:
                return await (talk.converse() if message is None else talk.ask(message))
            finally:
                filling.cancel()
                talk.leave()
