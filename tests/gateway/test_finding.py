"""A conversation is looked for in the index, and then in the generator's store."""

from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from turnwire_gateway.api import access


@pytest.mark.parametrize(("by_then", "found"), [("indexed", "indexed"), (None, "stored")])
async def test_one_that_begins_between_the_two_is_found_with_its_events(
    monkeypatch, by_then, found
):
    monkeypatch.setattr(access.stored, "conversation", AsyncMock(return_value="stored"))
    index = AsyncMock(**{"database.run.side_effect": [None, by_then]})
    caller = SimpleNamespace(gateway=SimpleNamespace(index=index), client="web")
    caller._indexed = lambda name: access.Access._indexed(caller, name)
    assert await access.Access.find(caller, "c") == found
