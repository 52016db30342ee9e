"""An executor's promises, through crashes, pauses, rebalances and a network that delays."""

import asyncio
import os
import time
from functools import wraps
from random import Random

import pytest
from aiokafka.structs import OffsetAndMetadata
from structlog.testing import capture_logs

from tests.simulation.executors import CALLS, CLAIMS, PARTITIONS, World
from tests.simulation.loop import simulate

SEEDS = int(os.environ.get("SEEDS", 1))
"""Multiplies the number of runs."""


def simulated(test):
    @wraps(test)
    def run(**parameters):
        with capture_logs():
            simulate(test(**parameters))

    return run


def assert_nothing_lies(world):
    for call_id, (call, _) in world.calls.items():
        runs, results = world.runs[call_id], [result for _, result in world.results[call_id]]
        assert len(runs) <= 1 or call.effect != "side_effect", call
        for result in results:
            denies_effect = result.status not in ("ok", "outcome_unknown")
            assert not (runs and denies_effect and call.effect != "read_only"), (call, result)
            assert not (runs and "did not run" in result.content), (call, result)
            assert runs or result.status != "ok", (call, result)


def blamed(world):
    return {each for each in world.calls if "crashed its executor" in world.result(each).content}


async def load(world, seconds, names=("look", "search", "put", "charge"), per_s=8):
    for _ in range(seconds * per_s):
        world.call(world.random.choice(names), seconds=world.random.uniform(0, 1))
        await asyncio.sleep(1 / per_s)


@pytest.mark.parametrize("seed", range(20 * SEEDS))
@simulated
async def test_no_side_effect_runs_twice_and_every_call_gets_a_true_result(seed):
    random = Random(seed)
    async with World(random, replicas=3, trouble=random.choice([0.01, 0.05, 0.2])) as world:
        for _ in range(80):
            process, roll = random.choice(world.processes), random.random()
            if roll < 0.05:
                process.kill()
            elif roll < 0.15:
                process.pause(random.choice([0.5, 4, 9]))
            elif roll < 0.35:
                world.owners[random.randrange(PARTITIONS)] = process.number
            elif roll < 0.4 and world.calls:
                world.withdraw(random.choice(list(world.calls)[-3:]))
            else:
                world.call(
                    random.choice(["look", "put", "put", "charge", "charge"]),
                    seconds=random.choice([0, 0.1, 2, 6]),
                    then=random.choice(["return", "return", "raise", "refuse", "refuse again"]),
                    timeout_s=random.choice([1, 5, 300]),
                )
            await asyncio.sleep(random.choice([0, 0.002, 0.1, 1]))
        await world.settle()
        await asyncio.sleep(30)
    assert_nothing_lies(world)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("lives_s", [0, 4])
@pytest.mark.parametrize(("name", "replicas"), [("look", 1), ("search", 2), ("put", 2)])
@simulated
async def test_a_call_crashes_its_executor_three_times_at_most(name, lives_s, replicas, seed):
    async with World(Random(seed), replicas=replicas, fails_over=True) as world:
        loading = asyncio.create_task(load(world, 25))
        await asyncio.sleep(2)
        burst = [world.call("look", seconds=1) for _ in range(100)]
        world.call("look", seconds=40)
        culprit = world.call(name, seconds=lives_s, then="crash")
        burst += [world.call("search", seconds=1) for _ in range(100)]
        await loading
        await world.settle()
    assert_nothing_lies(world)
    assert (len(world.crashes[culprit]), blamed(world)) == (3, {culprit})
    assert world.result(culprit).status == ("outcome_unknown" if name == "put" else "error")
    for call_id in world.calls.keys() - {culprit}:
        if world.result(call_id).status != "ok":
            assert world.calls[call_id][0].effect == "side_effect"
            assert world.sent_at[call_id] <= world.crashes[culprit][0]


@simulated
async def test_a_call_with_side_effects_crashes_its_executor_once():
    async with World(Random(0)) as world:
        await asyncio.sleep(1)
        others = [world.call("look", seconds=1) for _ in range(20)]
        culprit = world.call("charge", then="crash")
        await world.settle()
    result = world.result(culprit)
    assert (len(world.crashes[culprit]), result.status) == (1, "outcome_unknown")
    assert "crashed" in result.content
    assert {world.result(each).status for each in others} == {"ok"}


@pytest.mark.parametrize("seed", range(2 * SEEDS))
@simulated
async def test_each_of_several_culprits_is_found_and_no_other_call(seed):
    async with World(Random(seed)) as world:
        await asyncio.sleep(1)
        world.call("search", seconds=60)
        loading = asyncio.create_task(load(world, 20, per_s=4))
        culprits = set()
        for _ in range(4):
            culprits.add(world.call("look", then="crash"))
            await asyncio.sleep(world.random.choice([0, 3, 7]))
        await loading
        await world.settle()
    assert blamed(world) == culprits
    assert max(map(len, world.crashes.values())) <= 3


@pytest.mark.parametrize("seed", range(SEEDS))
@simulated
async def test_a_culprit_that_nothing_tells_from_a_crowd_is_found_all_the_same(seed):
    async with World(Random(seed)) as world:
        await asyncio.sleep(1)
        others = [world.call("look", seconds=2) for _ in range(50)]
        culprit = world.call("look", seconds=0.8, then="crash")
        others += [world.call("look", seconds=2) for _ in range(50)]
        await world.settle()
    assert (blamed(world), len(world.crashes[culprit]) <= 4) == ({culprit}, True)
    assert {world.result(each).status for each in others} == {"ok"}


@simulated
async def test_a_leak_too_slow_to_try_alone_is_given_up_and_holds_up_no_reads():
    async with World(Random(0)) as world:
        await asyncio.sleep(1)
        culprit = world.call("look", seconds=30, then="crash")
        await load(world, 200, ["search"], per_s=1)
        await world.settle()
    assert (len(world.crashes[culprit]), world.result(culprit).status) == (3, "error")
    assert max(map(world.took_s, world.calls.keys() - {culprit})) < 5


@pytest.mark.parametrize("kills", [1, 2])
@simulated
async def test_200_open_calls_recover_from_a_kill_within_seconds(kills):
    async with World(Random(0)) as world:
        await asyncio.sleep(1)
        calls = [world.call("look", seconds=1) for _ in range(200)]
        for number in range(1, kills + 1):
            await world.until(lambda n=number: all(len(world.runs[each]) >= n for each in calls))
            await asyncio.sleep(0.3)
            world.processes[0].kill()
        killed_at = time.monotonic()
        await world.settle()
        assert time.monotonic() - killed_at < (3 if kills == 1 else 15)
    assert {world.result(each).status for each in calls} == {"ok"}


@pytest.mark.parametrize("seed", range(SEEDS))
@simulated
async def test_fifty_kills_from_outside_blame_no_call(seed):
    async with World(Random(seed), replicas=2) as world:
        loading = asyncio.create_task(load(world, 300, per_s=1))
        for _ in range(50):
            await asyncio.sleep(world.random.uniform(4, 8))
            world.random.choice(world.processes).kill()
        await loading
        await world.settle()
    repeatable = [each for each, (call, _) in world.calls.items() if call.effect != "side_effect"]
    assert {world.result(each).status for each in repeatable} == {"ok"}


@pytest.mark.parametrize(("fault", "longest_s"), [("kill", 12), ("rebalance", 2)])
@simulated
async def test_a_slow_call_holds_up_side_effects_briefly_and_only_after_a_crash(fault, longest_s):
    async with World(Random(0), replicas=2) as world:
        await asyncio.sleep(1)
        slow = [world.call("look", seconds=100) for _ in range(6)]
        await asyncio.sleep(1)
        if fault == "kill":
            world.processes[0].kill()
        else:
            world.owners = [None] * PARTITIONS
            await asyncio.sleep(1)
            world.owners = [1, 0, 1]
        await load(world, 15, per_s=4)
        await world.settle()
    for call_id in world.calls.keys() - set(slow):
        has_effects = world.calls[call_id][0].effect == "side_effect"
        assert world.took_s(call_id) < (longest_s if has_effects else 3)
    assert {world.result(each).status for each in world.calls} == {"ok"}


@simulated
async def test_a_healthy_executor_writes_no_claim_for_a_read_only_call():
    async with World(Random(0)) as world:
        await asyncio.sleep(1)
        await load(world, 2, ["look"])
        await world.settle()
    assert not any(world.logs[CLAIMS, number].records for number in range(PARTITIONS))


@pytest.mark.parametrize(
    ("metadata", "status"), [("v1 0 0", "outcome_unknown"), ("v1 0 0 0", "error")]
)
@simulated
async def test_an_idempotent_call_is_in_doubt_after_an_owner_that_claimed_none(metadata, status):
    async with World(Random(0)) as world:
        world.commits.update(dict.fromkeys(range(PARTITIONS), OffsetAndMetadata(0, metadata)))
        call_id = world.call("put", then="refuse")
        await world.settle()
    assert world.result(call_id).status == status


@simulated
async def test_calls_and_claims_that_aged_out_hold_up_neither_new_calls_nor_the_offset():
    async with World(Random(0)) as world:
        for name in ("look", "put", "charge") * 4:
            world.call(name, seconds=100)
        await asyncio.sleep(2)
        world.processes[0].kill()
        for log in world.logs.values():
            log.start = len(log.records)
        new = [world.call("charge") for _ in range(12)]
        await asyncio.sleep(5)
    assert {world.result(each).status for each in new} == {"ok"}
    for number, commit in world.commits.items():
        assert commit.offset == len(world.logs[CALLS, number].records)


@simulated
async def test_a_result_that_its_topic_refuses_is_cut_and_those_in_its_batch_are_not():
    async with World(Random(0)) as world:
        world.max_batch_bytes = 20_000
        await asyncio.sleep(1)
        small = [world.call("look", size=2000) for _ in range(20)]
        large = world.call("look", size=100_000)
        await world.settle()
    assert world.result(large).original_bytes == 100_000
    assert {len(world.result(each).content) for each in small} == {2000}


@simulated
async def test_a_rebalance_and_one_kill_hold_up_no_side_effect_for_long():
    async with World(Random(0), replicas=2) as world:
        world.owners = [0] * PARTITIONS
        slow = [world.call("search", seconds=60) for _ in range(6)]
        for owner in (0, None, 1):
            world.owners = [owner] * PARTITIONS
            await asyncio.sleep(2)
        await asyncio.sleep(16)
        world.processes[1].kill()
        await asyncio.sleep(2)
        await load(world, 100, ["charge"], per_s=1)
        await world.settle()
    assert {world.result(call_id).status for call_id in world.calls} == {"ok"}
    assert max(map(world.took_s, world.calls.keys() - {*slow})) < 15


@simulated
async def test_no_call_is_blamed_while_a_slow_leak_runs_beside_it():
    async with World(Random(0)) as world:
        await asyncio.sleep(1)
        culprit = world.call("look", seconds=30, then="crash")
        await asyncio.sleep(25)
        for _ in range(70):
            world.call("search", seconds=26)
        await world.settle()
    assert (blamed(world), len(world.crashes[culprit])) == (set(), 3)


@simulated
async def test_an_idempotent_call_starts_again_as_soon_as_a_stopping_replica_hands_it_over():
    async with World(Random(0), replicas=2) as world:
        world.owners = [0] * PARTITIONS
        call_id, leaving = world.call("put", seconds=40, timeout_s=60), world.processes[0]
        await asyncio.sleep(5)
        await leaving.replica.publisher.clear(leaving.replica.publisher.process, "stopping")
        world.owners = [1] * PARTITIONS
        await asyncio.sleep(20)
        leaving.kill()
        await world.settle()
    assert world.result(call_id).status == "ok"


@simulated
async def test_a_long_idempotent_call_survives_two_kills():
    async with World(Random(0)) as world:
        await asyncio.sleep(1)
        call_id = world.call("put", seconds=60, timeout_s=600)
        for _ in range(2):
            await asyncio.sleep(30)
            world.processes[0].kill()
        await world.settle()
    assert world.result(call_id).status == "ok"
