"""Forks between real partitions, with inputs in any order and owners that crash."""

import json

import pytest

from tests.simulation.generator import PARTITIONS, Simulation, simulated
from turnwire.runtime.kafka import partition_of
from turnwire_generator.commit.outbox import RecordLimit
from turnwire_schemas.limits import MIN_RECORD_BYTES

SOURCE = "c"
BESIDE, ACROSS = (
    next(n for n in "defghijk" if (partition_of(n, PARTITIONS) == partition_of(SOURCE, 2)) == same)
    for same in (True, False)
)


def small_records(seed):
    sim = Simulation(seed, kafka={"max_record_bytes": MIN_RECORD_BYTES})
    sim.limit = RecordLimit(MIN_RECORD_BYTES)
    return sim


async def talk(sim, *texts):
    for number, text in enumerate(texts):
        sim.send(SOURCE, content=text, request_id=f"r{number}")
    await sim.wait(2 + len(texts))


def said(sim):
    """The user's messages in the latest prompt."""
    return [each.content[:10] for each in sim.model.prompts[-1].messages[::2]]


def stored(sim, name):
    return {
        key.partition("/")[0]: value
        for key, value in sim.state().items()
        if key.endswith(f"/{name}") and key.startswith("message.")
    }


@pytest.mark.parametrize("name", [BESIDE, ACROSS])
@simulated
async def test_a_message_sent_after_a_fork_waits_for_the_copy(name):
    sim = Simulation()
    await talk(sim, "one", "two", "three")
    sim.held.add(sim.names.forwarded)
    sim.send(name, type="fork", source=SOURCE, through="r1")
    sim.send(name, content="four")
    await sim.wait(5)
    assert len(sim.endings()) == 3
    sim.held.clear()
    await sim.wait(2)
    assert said(sim) == ["one", "two", "four"]


@pytest.mark.parametrize("seed", range(4))
@simulated
async def test_a_fork_in_several_parts_outlasts_crashes_of_both_owners(seed):
    sim = small_records(seed)
    await talk(sim, *[f"{n}".ljust(20_000) for n in range(12)])
    sim.send(ACROSS, type="fork", source=SOURCE, request_id="f")
    for _ in range(6):
        await sim.wait(sim.random.uniform(0.05, 0.3))
        number = sim.random.randrange(PARTITIONS)
        sim.crash(number)
        sim.start(number)
    await sim.wait(5)
    parts = [r for r in sim.records(sim.names.forwarded) if b'"fork.part"' in r.value]
    assert len(parts) > 10
    assert len(sim.events("conversation.forked")) == 1
    assert stored(sim, ACROSS) == stored(sim, SOURCE)


@simulated
async def test_a_fork_leaves_out_the_open_turn_and_runs_none_of_its_calls():
    sim = Simulation()
    await talk(sim, "one", "notify")
    sim.send(ACROSS, type="fork", source=SOURCE)
    sim.send(ACROSS, content="two")
    await sim.wait(2)
    assert said(sim) == ["one", "two"]
    assert len(sim.calls()) == 1


@simulated
async def test_a_message_that_waited_for_a_fork_of_nothing_fails():
    sim = Simulation()
    sim.send(ACROSS, type="fork", source=SOURCE)
    sim.send(ACROSS, content="two")
    await sim.wait(2)
    assert "holds nothing" in sim.events("request.rejected")[0]["error"]["message"]
    assert sim.endings() == ["not_applicable"]


@simulated
async def test_a_fork_carries_more_tools_and_unknown_outcomes_than_a_record_holds():
    sim = small_records(0)
    tools = [{"name": f"t{n}", "description": "x" * 9000, "parameters": {}} for n in range(20)]
    setup = {"agent": "a", "agent_version": "", "instructions": "", "model": "m", "settings": {}}
    setups = [setup | {"id": f"s{n}", "tools": [tool]} for n, tool in enumerate(tools)]
    setups.append(setup | {"id": "s", "tools": [], "tools_in": [each["id"] for each in setups]})
    calls = [{"id": f"c{n}", "tool": "t" * 60, "fingerprint": "f" * 16} for n in range(1500)]
    parts = [{"setups": [each]} for each in setups]
    parts += [{"unknown_outcomes": calls[n : n + 100]} for n in range(0, len(calls), 100)]
    entry = {"index": 0, "role": "assistant", "content": "hi", "step": {"setup": "s"}}
    for number, part in enumerate([*parts, {"entries": [entry], "head": {"length": 1}}]):
        sim.send(SOURCE, type="import", digest="d", part=number, **part)
    await sim.wait(5)
    sim.send(ACROSS, type="fork", source=SOURCE)
    await sim.wait(5)
    store = sim.partitions[partition_of(ACROSS, PARTITIONS)].pending.store
    assert json.loads(store.setup("default", "s").encode())["tools"] == tools
    assert sum(key.startswith("doubt.") and key[-1] == ACROSS for key in sim.state()) == len(calls)
