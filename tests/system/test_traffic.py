"""The requests that Turnwire spares the broker, as a relay sees them, and that nothing is lost."""

import asyncio
import json

import pytest
from aiokafka import TopicPartition

from tests.chaos.relay import Api, Relay
from tests.rig.script import plan
from tests.rig.services import until
from turnwire.client import feed
from turnwire.client.connection import Connection
from turnwire.runtime import kafka
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.testing import call
from turnwire_schemas.requests import Cancel, Message

pytestmark = pytest.mark.kafka


class WatchingRelay(Relay):
    def __init__(self, bootstrap):
        super().__init__(bootstrap)
        self.requests = []

    def inspect(self, request):
        self.requests.append(request)
        super().inspect(request)

    def seen(self, *apis):
        return [request for request in self.requests if request.api in apis]


def in_an_unknown_session(fetch):
    """The session's id comes after the client's id, and 17 bytes of limits."""
    at = 14 + int.from_bytes(fetch[12:14]) + 17
    return fetch[:at] + (1).to_bytes(4) + fetch[at + 4 :]


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture
async def relay(rig):
    async with WatchingRelay(rig.broker.superuser.kafka_bootstrap) as relay:
        yield relay


@pytest.fixture
def relayed(rig, relay):
    variables = {"TURNWIRE_KAFKA_BOOTSTRAP": relay.bootstrap}
    return KafkaSettings.of(rig.credentials["client.default"] | variables)


async def test_a_fetch_names_only_what_has_changed_and_misses_nothing(rig, relay, relayed):
    topic = rig.names.events("default")
    partitions = [TopicPartition(topic, number) for number in range(4)]
    async with (
        rig.producer("generator") as producer,
        kafka.started(kafka.consumer(relayed, fetch_max_wait_ms=20)) as consumer,
        asyncio.timeout(30),
    ):

        async def exchange(*numbers, expected=None):
            for number in numbers:
                await producer.send_and_wait(topic, b"", partition=number)
            records = [await consumer.getone() for _ in range(expected or len(numbers))]
            await until(lambda: topic.encode() not in relay.seen(Api.Fetch)[-1].frame)
            return sorted((record.partition, record.offset) for record in records)

        consumer.assign(partitions)
        assert await exchange(0, 1) == [(0, 0), (1, 0)]
        consumer.pause(partitions[1])
        assert await exchange(1, 2, expected=1) == [(2, 0)]
        consumer.resume(partitions[1])
        consumer.seek(partitions[0], 0)
        assert await exchange(expected=2) == [(0, 0), (1, 1)]

        lost = await relay.hold(lambda request: request.api == Api.Fetch)
        lost.on_answer = lost.connection.cut
        await producer.send_and_wait(topic, b"", partition=3)
        lost.release()
        assert await exchange(3, expected=2) == [(3, 0), (3, 1)]

        forgotten = await relay.hold(lambda request: request.api == Api.Fetch)
        forgotten.frame = in_an_unknown_session(forgotten.frame)
        forgotten.release()
        assert await exchange(2) == [(2, 1)]

        consumer.assign(partitions[:3])
        assert await exchange(3, expected=5) == [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1)]


@pytest.fixture
async def cancelled(rig):
    """Publishes the ends of turns, as a generator would."""
    async with rig.producer("generator") as producer:

        async def publish(request_id):
            fields = {"conversation_id": "c", "request_id": request_id, "reason": "cancel"}
            value = json.dumps(fields | {"seq": 1, "time": "2030-01-01T00:00:00Z"}).encode()
            topic, headers = rig.names.events("default"), [("ce_type", b"turn.cancelled")]
            await producer.send_and_wait(topic, value, b"c", headers=headers)

        yield publish


@pytest.fixture
async def resting(relayed, relay, cancelled, monkeypatch):
    monkeypatch.setattr(feed, "REST_AFTER_RECORDS", 1)
    async with Connection(relayed, feed.Feed(), may_rest=True) as connection:
        asked = len(relay.seen(Api.ListOffsets))
        await cancelled("of another backend")
        await until(lambda: relay.seen(Api.ListOffsets)[asked:])
        await relay.seen(Api.ListOffsets)[-1].ended.wait()
        yield connection


async def test_a_resting_backend_fetches_nothing_and_then_gets_just_what_follows_its_request(
    rig, relay, resting, cancelled
):
    fetched = len(relay.seen(Api.Fetch))
    for _ in range(20):
        await cancelled("of another backend")
    assert len(relay.seen(Api.Fetch)) == fetched
    cancelling = asyncio.create_task(resting.submit(Cancel(conversation_id="c")))
    await until(lambda: rig.records(rig.names.requests("default")))
    await cancelled("its own")
    assert (await cancelling).request_id == "its own"


async def test_requests_wait_in_their_order_until_a_resting_backend_is_awake(rig, relay, resting):
    def send(number):
        return asyncio.create_task(resting.send(Message(conversation_id="c", content=str(number))))

    with resting.feed.watch("c", ()):
        sending = [send(0)]
        question = await relay.hold(lambda request: request.api == Api.ListOffsets)
        await resting.send(Message(conversation_id="unwatched", content="first"))
        assert len(relay.seen(Api.Produce)) == 1
        question.release()
        while not sending[0].done():
            sending.append(send(len(sending)))
            await asyncio.sleep(0)
        await asyncio.gather(*sending)
    records = await rig.records(rig.names.requests("default"))
    contents = [json.loads(record.value)["content"] for record in records if record.key == b"c"]
    assert contents == [*map(str, range(len(sending)))]


async def test_a_transaction_that_is_joined_ahead_ends_though_its_turn_waits(rig, relay):
    events = rig.names.events("default").encode()

    def since_the_last_event():
        last = [each for each in relay.seen(Api.Produce) if events in each.frame][-1]
        return relay.requests[relay.requests.index(last) + 1 :]

    def has_saved():
        apis = [each.api for each in since_the_last_event()]
        return Api.TxnOffsetCommit in apis and Api.EndTxn in apis[apis.index(Api.TxnOffsetCommit) :]

    generator = rig.generator(TURNWIRE_KAFKA_BOOTSTRAP=relay.bootstrap)
    await asyncio.gather(generator.ready(), rig.executor().ready())
    async with rig.client() as client:

        async def joins_ahead_of_a_long_wait():
            await client.ask(plan(call("echo", text="hello")))
            turn = client.stream(plan(call("refund", label="a")), tokens=False)
            while (asked := await anext(turn)).type != "approval.requested":
                pass
            await until(has_saved)
            joins = [each for each in since_the_last_event() if each.api == Api.AddPartitionsToTxn]
            await client.approve(asked.conversation_id, asked.call_id)
            assert [each.type async for each in turn][-1] == "turn.completed"
            return any(events in each.frame for each in joins)

        await until(joins_ahead_of_a_long_wait)
    assert await generator.metric("turnwire_partition_restarts_total") == 0
