import asyncio
import time
from unittest.mock import patch

import pytest

from tests.simulation.generator import simulated
from turnwire_generator.inference.throttle import Throttle


async def handle(throttle, count, cpu_s, *, slowed=1, active=("other", "costly")):
    """Return how many inputs were handled before their client had to rest."""
    for number in range(count):
        for client in active:
            throttle.note_active(client)
        if throttle.rest_s("costly"):
            return number
        started_at = time.monotonic()
        await asyncio.sleep(slowed * cpu_s)
        throttle.charge("costly", started_at, cpu_s)
    return count


@simulated
async def test_ordinary_inputs_never_rest_however_many():
    assert await handle(Throttle(), 1000, 0.001) == 1000


@pytest.mark.parametrize("slowed", [1, 8])
@simulated
async def test_a_client_rests_about_as_long_as_its_costly_inputs_took(slowed):
    throttle = Throttle()
    assert await handle(throttle, 100, 0.025, slowed=slowed) == 5
    assert throttle.rest_s("other") == 0
    started_at = time.monotonic()
    await throttle.rested("costly")
    assert time.monotonic() - started_at == pytest.approx(0.115)


@simulated
async def test_a_client_that_is_alone_never_rests_and_runs_up_no_debt():
    throttle = Throttle()
    assert await handle(throttle, 100, 0.3, active=["costly"]) == 100
    throttle.note_active("other")
    assert 0 < throttle.rest_s("costly") <= 0.3


@simulated
async def test_what_a_result_costs_its_conversation_is_charged_to_the_client_not_the_executor():
    throttle = Throttle()
    throttle.note_active("other")
    spent_s, start = [], time.monotonic()
    with (
        patch.object(time, "thread_time", lambda: sum(spent_s)),
        patch.object(time, "monotonic", lambda: start + sum(spent_s)),
    ):
        throttle.meter("results", throttle.meter, "costly", spent_s.append, 0.5)
    assert throttle.rest_s("results") == 0 < throttle.rest_s("costly")
