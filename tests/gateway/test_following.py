"""Tokens are sent at once, and so can pass before the start of their turn is committed."""

from contextlib import aclosing, nullcontext
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from turnwire_gateway.clients import Backlog
from turnwire_gateway.following import follow
from turnwire_schemas.events import Token, TurnStarted

TURN = {"conversation_id": "c", "request_id": "r"}


@pytest.mark.parametrize(("started_in_s", "reads"), [(-1, 1), (60, 0)])
async def test_text_is_read_back_only_if_its_turn_began_before_the_reader_came(started_in_s, reads):
    at = datetime.now(UTC) + timedelta(seconds=started_in_s)
    texts = ["We open", " at", " ten."]
    tokens = [Token(**TURN, step=1, attempt="a", index=n, text=t) for n, t in enumerate(texts)]
    backlog, earlier = Backlog(), AsyncMock(**{"read.return_value": tokens[:1]})
    started = TurnStarted(**TURN, time=at, received_at=at, seq=1, agent="teller", content="When?")
    for item in [started, *tokens[reads:], EOFError()]:
        backlog.put_nowait(item)
    client = SimpleNamespace(
        settings=SimpleNamespace(client="web"),
        backlog=lambda *_, **__: nullcontext(backlog),
        earlier_tokens=earlier,
    )
    empty_index, sent = AsyncMock(**{"database.run.return_value": None}), b""
    with pytest.raises(EOFError):
        async with aclosing(follow(client, empty_index, "c", after=0, tokens=True)) as frames:
            async for each in frames:
                sent += each
    assert [sent.count(token.encode()) for token in tokens] == [1, 1, 1]
    assert earlier.read.await_count == reads
