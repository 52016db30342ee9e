from unittest.mock import patch

from tests.simulation.generator import Simulation, after, simulated
from turnwire.runtime.kafka import partition_of
from turnwire_generator.partitions.timers import Timers
from turnwire_generator.telemetry import metrics

ON_FIRST = [name for name in map(str, range(1000)) if partition_of(name, 2) == 0]
"""Each partition of a simulation has quotas of its own."""


def limited(**limits):
    return Simulation(clients={"default": limits, "other": None})


async def open_turns(sim, *names, **options):
    for name in names:
        sim.send(name, content="renew", request_id="r", **options)
    await sim.wait(3)


@simulated
async def test_a_message_past_max_open_turns_fails_with_the_limits_name_until_a_turn_ends():
    sim = limited(max_open_turns=2)
    await open_turns(sim, *ON_FIRST[:3])
    await open_turns(sim, *ON_FIRST[:3], client="other")
    (failed,) = sim.events("turn.failed")
    assert failed["error"] == {
        "code": "overloaded",
        "message": "The client has reached its limit: `clients.default.max_open_turns` is 2.",
        "retryable": True,
        "retry_after_s": 1,
    }
    assert len(sim.events("approval.requested", client="other")) == 3
    sim.send(ON_FIRST[0], type="cancel")
    await open_turns(sim, ON_FIRST[3])
    assert len(sim.events("approval.requested")) == 3


@simulated
async def test_queued_messages_count_and_still_do_after_a_restart():
    sim = limited(max_open_turns=2)
    await open_turns(sim, ON_FIRST[0])
    sim.send(ON_FIRST[0], content="queued")
    await sim.wait(2)
    sim.crash()
    sim.start()
    await open_turns(sim, ON_FIRST[1])
    assert sim.endings() == ["overloaded"]


@simulated
async def test_at_the_limit_a_retry_is_answered_as_a_repeat_and_is_not_counted_as_refused():
    sim, (ended, busy) = limited(max_open_turns=1), ON_FIRST[:2]
    sim.send(ended, content="hello", request_id="r")
    await sim.wait(3)
    await open_turns(sim, busy)
    refused = metrics.LIMITED.labels("default", "max_open_turns")._value.get
    before = refused()
    await open_turns(sim, ended, busy)
    assert [event["ended"] for event in sim.events("request.repeated")] == [True, False]
    assert (sim.endings(), refused()) == (["turn.completed"], before)
    await open_turns(sim, ON_FIRST[2])
    assert refused() == before + 1


@simulated
async def test_at_the_limit_a_message_may_still_interrupt_or_be_scheduled():
    sim = limited(max_open_turns=1)
    await open_turns(sim, ON_FIRST[0])
    sim.send(ON_FIRST[1], content="later", not_before=after(100))
    sim.send(ON_FIRST[0], content="instead", when_busy="interrupt")
    await sim.wait(3)
    assert sim.endings() == ["turn.cancelled", "turn.completed"]
    assert sim.events("message.scheduled")


@simulated
async def test_timers_that_wait_for_an_unowned_partition_are_left_alone_and_hold_up_no_other():
    sim, looked_at, look_at = Simulation(), [], Timers._look_at
    await open_turns(sim, *ON_FIRST[:30])
    sim.crash(1)
    await sim.wait(25)

    def noting(timers, address, tracked):
        looked_at.append(address.client)
        look_at(timers, address, tracked)

    with patch.object(Timers, "_look_at", noting):
        sim.send(ON_FIRST[0], client="other", content="hours", deadline_s=2)
        await sim.wait(5)
    assert set(looked_at) == {"other"}
    assert sim.events("turn.failed", client="other")
    assert sim.statuses() == []
    sim.start(1)
    await sim.wait(10)
    assert len(sim.statuses()) == 30
