"""Calls that crash their executor, and results that their topic refuses."""

import asyncio
import os
import signal
import time
from contextlib import contextmanager

import pytest

from tests.chaos.relay import Api, Relay
from tests.rig.script import plan
from tests.rig.services import until
from tests.system.test_recovery import set_topic
from tests.system.turns import of_type, run, statuses
from turnwire.runtime.kafka import MEMBERSHIP
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka


@pytest.mark.parametrize(("how", "replicas"), [("segfault", 2), ("leak", 1)])
async def test_a_call_crashes_its_executor_three_times_and_others_run(make_rig, how, replicas):
    rig = make_rig()
    executors = [rig.executor(number) for number in range(replicas)]
    for service in (rig.generator(), *executors):
        await service.ready()
    crashes, charges = [], []

    def supervise():
        for executor in executors:
            if not executor.is_running:
                crashes.append(time.monotonic())
                assert len(crashes) <= 3
                executor.start()
        if crashes and len(charges) < 5 * (time.monotonic() - crashes[0]):
            charges.append(start(call("charge", label="x", seconds=0.5)))
        return culprit.done()

    def start(made):
        return asyncio.ensure_future(run(client, plan(made)))

    async with rig.client() as client:
        await asyncio.gather(*(start(call("charge", label="warm")) for _ in range(20)))
        reads = [start(call("echo", seconds=1)) for _ in range(100)]
        culprit = start(call("parse", how=how))
        reads += [start(call("echo", seconds=1)) for _ in range(100)]
        await until(supervise, timeout_s=150)
        others = await asyncio.gather(*reads, *charges)
    [finished] = of_type(culprit.result(), "tool.finished")
    assert (finished.status, "crashed its executor" in finished.content) == ("error", True)
    assert rig.effects().count(how) == len(crashes)
    assert {status for events in others for status in statuses(events)} == {"ok"}


@contextmanager
def frozen(executor, _relay):
    """It goes on reading before it learns that it was replaced."""
    os.kill(executor.pid, signal.SIGSTOP)
    yield
    os.kill(executor.pid, signal.SIGCONT)


def slow_to_rejoin(_executor, relay):
    """It gets its partition back before it reads on."""
    return relay.holding(lambda request: request.api == Api.JoinGroup)


@pytest.mark.parametrize("absent", [frozen, slow_to_rejoin])
async def test_a_replica_that_returns_after_its_replacement_adds_no_crash(make_rig, absent):
    rig = make_rig(partitions=1)

    def supervise():
        for executor in (first, replacement):
            if not executor.is_running:
                executor.start()
        return culprit.done()

    async with Relay(rig.broker.superuser.kafka_bootstrap) as relay, rig.client() as client:
        first = rig.executor(0, TURNWIRE_KAFKA_BOOTSTRAP=relay.bootstrap)
        for service in (rig.generator(), first):
            await service.ready()
        assert statuses(await run(client, plan(call("echo")))) == ["ok"]
        with absent(first, relay):
            replacement = rig.executor(1)
            await replacement.ready()
            await until(lambda: '"partitions": [0]' in replacement.log.read_text())
            assert statuses(await run(client, plan(call("echo")))) == ["ok"]
            culprit = asyncio.ensure_future(run(client, plan(call("parse", how="segfault"))))
            await until(lambda: not replacement.is_running)
        await until(lambda: not first.is_running)
        await until(supervise, timeout_s=150)
    assert statuses(culprit.result()) == ["error"]
    assert rig.effects().count("segfault") == 3


async def test_a_read_only_call_needs_no_claim_after_an_idle_spell(make_rig):
    rig = make_rig(partitions=1)
    await rig.start()
    async with rig.client() as client:
        await asyncio.sleep(MEMBERSHIP["session_timeout_ms"] / 1000 + 1)
        assert statuses(await run(client, plan(call("echo")))) == ["ok"]
    assert await rig.records(rig.names.claims("kit")) == []


async def test_a_result_that_its_topic_refuses_is_cut_and_the_others_arrive_whole(make_rig):
    rig = make_rig(partitions=1)
    set_topic(rig, rig.names.results("kit"), "max.message.bytes", "20000")
    await rig.start()
    calls = [call("echo", text="x", times=times) for times in [100_000, *[3000] * 12]]
    async with rig.client() as client:
        finished = of_type(await run(client, plan(calls)), "tool.finished")
        assert statuses(await run(client, plan(call("charge", label="x")))) == ["ok"]
    assert [each.original_bytes for each in finished if each.truncated] == [100_000]
    assert [each.status for each in finished] == ["ok"] * 13
