from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from tests.conversation.test_hooks import PAST, hooked
from turnwire import TurnError
from turnwire_gateway.fronts.run import Run
from turnwire_schemas.requests import Append


async def test_a_slow_hooks_refusal_of_the_earlier_messages_reaches_the_caller():
    team = hooked(message=["other.mask"])
    append = Append(conversation_id="c", request_id="earlier", messages=PAST)
    team.send(append), team.wait(1), team.verdict(refusal="No cards.")
    run = Run(None, patience_s=5, tokens=False)
    run.client = AsyncMock()
    run.trail = SimpleNamespace(pull=AsyncMock(side_effect=team.events))
    with pytest.raises(TurnError, match="No cards"):
        await run.prepare(append)
