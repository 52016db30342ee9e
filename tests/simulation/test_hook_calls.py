"""A hook's call is served like a read-only one, and only a whole verdict is `ok`."""

import asyncio
from random import Random

import pytest

from tests.simulation.executors import CLAIMS, PARTITIONS, World
from tests.simulation.test_claims import simulated


async def outcome(world, name, text, *, is_hook=True):
    texts = [{"text": text, "source": "message"}]
    call_id = world.call(name, is_hook=is_hook, timeout_s=30, texts=texts)
    await world.settle()
    return world.result(call_id).status, world.result(call_id).content


@simulated
async def test_a_hook_needs_no_claim():
    async with World(Random(0)) as world:
        await asyncio.sleep(10)  # What a replica finds as it starts may have crashed another.
        assert await outcome(world, "pad", "2") == ("ok", '{"texts":["xx"],"refusal":null}')
    assert not any(world.logs[CLAIMS, number].records for number in range(PARTITIONS))


@pytest.mark.parametrize(
    ("name", "is_hook", "said"),
    [("pad", False, "Unknown tool 'pad'"), ("look", True, "Unknown hook 'look'")],
)
@simulated
async def test_a_hook_is_no_tool_and_a_tool_no_hook(name, is_hook, said):
    async with World(Random(0)) as world:
        status, content = await outcome(world, name, "2", is_hook=is_hook)
    assert (status, content.partition(".")[0]) == ("invalid", said)


@simulated
async def test_a_hook_that_is_too_slow_gives_no_verdict():
    async with World(Random(0)) as world:
        assert (await outcome(world, "pad", "slow"))[0] == "timeout"


@simulated
async def test_a_verdict_that_the_broker_refuses_is_an_error_and_is_not_cut():
    async with World(Random(0)) as world:
        world.max_batch_bytes = 5000
        status, content = await outcome(world, "pad", "9000")
    assert (status, "refuses" in content) == ("error", True)
