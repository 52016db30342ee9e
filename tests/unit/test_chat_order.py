"""What `chat` prints when a reply's tokens overtake the events that led to it."""

import asyncio
import io
from datetime import UTC, datetime

import pytest
from rich.console import Console

from tests.unit.test_token_order import IDS, finished, tokens
from turnwire_ops.talk import view
from turnwire_ops.talk.inbox import ChatInbox
from turnwire_schemas import events as e

STAMP = IDS | {"time": datetime.now(UTC), "seq": 1}
CALL = STAMP | {"call_id": "a", "tool": "hours"}
STARTED = [e.TurnStarted.model_construct(**STAMP)]
CALLED = [finished(1, ""), e.ToolCalled(**CALL, arguments={}, executor="library")]
RESULT = [e.ToolFinished(**CALL, status="ok", content="9", original_bytes=1)]
REPLY = tokens(2, "b", "At ", "nine.")
ENDED = [finished(2, "At nine."), e.TurnCompleted(**STAMP, content="At nine.", usage=e.Usage())]


@pytest.fixture
def screen_after(monkeypatch):
    screen = Console(file=io.StringIO(), force_terminal=True, color_system=None)
    monkeypatch.setattr(view, "out", screen)
    inbox, shown = ChatInbox(), view.TurnView(notes=screen)

    async def after(*batches):
        watch = asyncio.Queue()
        filling = asyncio.create_task(inbox.fill(watch))
        for batch in batches:
            for item in batch:
                watch.put_nowait(item)
            await asyncio.sleep(0)  # The inbox takes the whole batch in one turn of the loop.
        filling.cancel()
        while inbox.has_items.is_set():
            shown.show(await inbox.next())
        return screen.file.getvalue()

    return after


@pytest.mark.parametrize("place", range(4))
async def test_a_reply_is_shown_live_and_once_after_the_calls_that_led_to_it(screen_after, place):
    batches = [STARTED, CALLED, RESULT]
    batches.insert(place, REPLY)
    live = await screen_after(*batches)
    assert live == "  → hours({})\n  ← hours ok: 9\nAt nine."
    assert await screen_after(ENDED) == f"{live}\n"


async def test_a_background_call_of_the_same_turn_does_not_cut_into_its_reply(screen_after):
    left = [e.ToolBackgrounded.model_construct(**CALL)]
    live = await screen_after(STARTED, CALLED, left, REPLY[:1], RESULT, REPLY[1:])
    assert live.endswith("background\nAt nine.")
    assert await screen_after(ENDED) == f"{live}\n  ← hours ok: 9\n"
