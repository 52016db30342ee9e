"""Reads of what is stored, through a real broker."""

import pytest

from turnwire import TurnError
from turnwire_schemas.queries import HistoryQuery


async def test_a_history_is_read_in_pieces_when_it_is_large(client):
    messages = [{"role": "user", "content": "é" * 900_000}, {"role": "assistant", "content": "Hi"}]
    await client.append("large", messages)
    page = await client._connection.query(HistoryQuery(conversation_id="large"))
    assert ([e.content for e in page.entries], page.next) == ([messages[0]["content"]], 1)
    with pytest.raises(TurnError, match="not_found"):
        await client._connection.query(HistoryQuery(conversation_id="nothing"))
