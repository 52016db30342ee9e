"""A backend's rest, where Kafka cannot say where a topic ends."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaTimeoutError

from tests.rig.services import until
from turnwire.client import resting
from turnwire.runtime.kafka import partition_of
from turnwire.runtime.settings import KafkaSettings

SETTINGS = KafkaSettings.of({"TURNWIRE_KAFKA_BOOTSTRAP": "127.0.0.1:1"})
EVENTS, TOKENS = SETTINGS.names.events("default"), SETTINGS.names.tokens("default")


class Reader:
    def __init__(self, topic):
        self.ends = {TopicPartition(topic, number): 0 for number in range(2)}
        self.consumer, self.paused, self.moved = self, set(), {}
        self.seek = self.moved.__setitem__

    def pause(self, *partitions):
        self.paused.update(partitions)

    def resume(self, *partitions):
        self.paused.difference_update(partitions)


@pytest.fixture
async def rests(monkeypatch):
    monkeypatch.setattr(resting, "_PATIENCE_S", 0.01)
    monkeypatch.setattr(resting, "_RETRY_S", 0.01)

    async def end_offsets(partitions):
        if error := next((made.errors[each] for each in partitions if each in made.errors), None):
            raise error
        return dict.fromkeys(partitions, 7)

    async def connect(self):
        self._consumer = SimpleNamespace(end_offsets=end_offsets)

    monkeypatch.setattr(resting.Rests, "_open", connect)
    made = resting.Rests(SETTINGS)
    made.errors = {}
    yield made
    await made.close()


async def test_a_partition_with_no_leader_holds_up_only_its_own_conversations(rests):
    well, ill = (next(n for n in "abcdefgh" if partition_of(n, 2) == p) for p in range(2))
    down = TopicPartition(EVENTS, 1)
    rests.errors = dict.fromkeys([down, TopicPartition(TOKENS, 0)], KafkaTimeoutError())
    events = Reader(EVENTS)
    taken = asyncio.gather(rests.take(events), rests.take(Reader(TOKENS)))
    await until(lambda: events.paused)
    waking = asyncio.create_task(rests.wake(ill))
    await rests.wake(well)
    await taken
    assert (events.paused, waking.done()) == ({down}, False)
    del rests.errors[down]
    await waking
    assert (events.paused, events.moved) == (set(), dict.fromkeys(events.ends, 7))


async def test_a_reader_that_cannot_connect_again_does_not_rest(rests):
    events = Reader(EVENTS)
    rests.errors = dict.fromkeys(events.ends, FileNotFoundError("ca.pem"))
    await rests.take(events)
    assert (events.paused, events.moved) == (set(), {})
