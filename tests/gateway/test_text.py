"""Text that was streamed cannot be taken back."""

import asyncio
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnwire import TokensDiscarded
from turnwire_gateway import sse
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.fronts.text import SentText
from turnwire_schemas.events import StepFinished, Token, Usage
from turnwire_schemas.limits import MIB

IDS = {"conversation_id": "c", "request_id": "r", "step": 1}
DISCARD = TokensDiscarded(**IDS)


def step(problem=None):
    now = datetime.now(UTC)
    return StepFinished(
        **IDS, seq=1, time=now, started_at=now, usage=Usage(), content="", problem=problem
    )


def sent(*items):
    text = SentText()
    tokens = [Token(**IDS, attempt="a", index=0, text=i) if type(i) is str else i for i in items]
    return "".join(map(text.more, tokens))


def test_text_beside_calls_is_a_paragraph_of_its_own():
    assert sent("I will look.", step(), step(), "At ten.", step()) == "I will look.\n\nAt ten."


def test_a_new_attempt_that_stops_short_of_the_sent_text_is_an_error():
    with pytest.raises(RefusalError):
        sent("No problem", DISCARD, "No", step())


@given(
    st.lists(st.lists(st.text("ab", min_size=1, max_size=3), max_size=3), min_size=1, max_size=4),
    st.sampled_from([DISCARD, step("The call was cut off.")]),
)
def test_a_stream_is_the_last_attempts_text_or_an_error(attempts, restart):
    texts = ["".join(attempt) for attempt in attempts]
    items = [item for attempt in attempts for item in (restart, *attempt)]
    if all(texts[-1].startswith(text) for text in texts):
        assert sent(*items, step()) == texts[-1]
    else:
        with pytest.raises(RefusalError):
            sent(*items, step())


async def test_a_turn_whose_reader_stalls_is_let_go_rather_than_buffered():
    closed = asyncio.Event()

    async def without_end():
        try:
            while True:
                yield b"x" * MIB
                await asyncio.sleep(0)
        finally:
            closed.set()

    frames = sse.relay(without_end())
    await anext(frames)
    await closed.wait()
    assert len(await anext(frames)) <= 5 * MIB
    with pytest.raises(RefusalError, match="not read fast enough"):
        await anext(frames)
