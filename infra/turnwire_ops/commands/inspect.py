"""`turnwire inspect`"""

import asyncio
import sys
from datetime import UTC, datetime

from turnwire.errors import SetupError
from turnwire_ops.access import DEFAULT_ACCESS, AccessOptions
from turnwire_ops.talk.overview import read_overview
from turnwire_ops.talk.prompts import print_prompts
from turnwire_ops.terminal import err, line, out


def inspect(
    conversation_id: str,
    /,
    *,
    prompt: bool = False,
    turn: str | None = None,
    json: bool = False,
    client: str | None = None,
    access: AccessOptions = DEFAULT_ACCESS,
) -> None:
    """Say what a conversation is waiting for, and give its latest turn's trace id.

    The exit code is 1 if there is no such conversation.

    Args:
        conversation_id: The conversation.
        prompt: Print what the model was sent at each step of the latest turn.
        turn: With `--prompt`, another turn: its request id, or its place from 1.
        json: With `--prompt`, print each step as one line of JSON.
        client: The client that it belongs to.
    """
    if not prompt and (turn or json):
        raise SetupError("--turn and --json go with --prompt.")
    settings = access.client(client)
    if prompt:
        sys.exit(asyncio.run(print_prompts(settings, conversation_id, turn, as_json=json)))
    overview = asyncio.run(read_overview(settings, conversation_id))
    if overview is None:
        problem = f"The client {settings.client!r} has no event or history of {conversation_id!r}."
        err.print(line(f"{problem} If a request was sent, no generator has taken it yet."))
        sys.exit(1)
    for name, value in [("conversation", conversation_id), *overview.facts(datetime.now(UTC))]:
        out.print(line(f"{name:<14}{value}"))
