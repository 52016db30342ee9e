"""aiokafka clients with defaults that lose nothing, and the checks that it leaves out."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeAlias, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError, KafkaError, TopicAuthorizationFailedError
from aiokafka.partitioner import murmur2

from turnwire.errors import SetupError
from turnwire.runtime.batches import bound_requests
from turnwire.runtime.connections import guard
from turnwire.runtime.fetches import use_sessions
from turnwire.runtime.settings import KafkaSettings

KafkaRecord: TypeAlias = ConsumerRecord[bytes, bytes]
KafkaClient = TypeVar("KafkaClient", AIOKafkaConsumer, AIOKafkaProducer, AIOKafkaAdminClient)

READING: dict[str, Any] = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
MEMBERSHIP: dict[str, Any] = {"session_timeout_ms": 6000, "heartbeat_interval_ms": 1000}
_RETRIES = 20


def writing(settings: KafkaSettings) -> dict[str, Any]:
    limits = settings.limits
    return {"acks": "all", "max_request_size": limits.record, "max_batch_size": limits.batch}


def consumer(settings: KafkaSettings, **options: Any) -> AIOKafkaConsumer:
    made = AIOKafkaConsumer(**settings.connection(), enable_auto_commit=False, **READING | options)
    guard(made._client)
    use_sessions(made._client)
    return made


def producer(settings: KafkaSettings, **options: Any) -> AIOKafkaProducer:
    made = AIOKafkaProducer(**settings.connection(), **writing(settings) | options)
    guard(made.client)
    bound_requests(made)
    return made


def rejoin(member: AIOKafkaConsumer) -> None:
    """Ask the group for a fresh assignment.

    Subscribing again would too, but it ends a consumer that is looking for its coordinator.
    """
    member._coordinator.request_rejoin()


@asynccontextmanager
async def started(client: KafkaClient) -> AsyncIterator[KafkaClient]:
    """Start a client, and stop it afterwards even if the broker is gone."""
    try:
        await client.start()
        yield client
    finally:
        is_admin = isinstance(client, AIOKafkaAdminClient)
        stopping = asyncio.ensure_future(client.close() if is_admin else client.stop())
        await asyncio.wait([stopping], timeout=2)
        stopping.cancel()
        if isinstance(client, AIOKafkaProducer):
            await client.client.close()


class Cluster:
    """What a principal can find out about its topics, with no admin rights."""

    def __init__(self, settings: KafkaSettings, client: AIOKafkaAdminClient) -> None:
        self.settings = settings
        self.admin = client

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, settings: KafkaSettings, *, patience_s: float = 0
    ) -> AsyncIterator["Cluster"]:
        give_up_at = time.monotonic() + patience_s
        client = AIOKafkaAdminClient(**settings.connection())
        guard(client._client)
        try:
            while True:
                with suppress(KafkaConnectionError):
                    await client.start()
                    break
                if time.monotonic() >= give_up_at:
                    if tokens := settings.tokens:
                        await asyncio.to_thread(tokens.read)  # It says why, if it has none.
                    raise SetupError(
                        f"Cannot connect to Kafka at {settings.kafka_bootstrap} as {settings.who}. "
                        "Check the address, the credentials and TLS."
                    )
                await asyncio.sleep(0.5)
            yield cls(settings, client)
        finally:
            await client.close()

    async def partition_counts(self, topics: Iterable[str]) -> dict[str, int]:
        """Also checks the topics: a consumer stays silent about one that it has no right to."""
        counts = {}
        for topic in await self.ask(self.admin.describe_topics, list(topics)):
            if topic["error_code"] and not topic["partitions"]:
                denied = topic["error_code"] == TopicAuthorizationFailedError.errno
                problem = "is not open to this user" if denied else "does not exist"
                raise SetupError(
                    f"The topic {topic['topic']} {problem}. "
                    "Check the credentials and the namespace, or run `turnwire provision`."
                )
            counts[topic["topic"]] = len(topic["partitions"])
        return counts

    async def partitions(self, *topics: str) -> list[TopicPartition]:
        counts = await self.partition_counts(topics)
        return [TopicPartition(topic, n) for topic, count in counts.items() for n in range(count)]

    async def is_reachable(self) -> bool:
        try:
            await asyncio.wait_for(self.ask(self.admin.describe_topics, []), 2)
        except (KafkaError, TimeoutError):
            return False
        return True

    async def ask(self, question: Callable[..., Awaitable[Any]], *arguments: object) -> Any:
        """Call a method of `admin`, and again if it met a dead broker or an expired session.

        Each call goes to a broker chosen at random, and a dead one stays listed for a while.
        """
        for _ in range(_RETRIES):
            try:
                return await question(*arguments)
            except KafkaError as error:
                if not error.retriable:
                    raise
            await asyncio.sleep(0.05)
        return await question(*arguments)


class Reader:
    """Reads the committed records of some partitions, with no group."""

    def __init__(self, client: AIOKafkaConsumer, ends: dict[TopicPartition, int]) -> None:
        self.consumer = client
        self.ends = ends
        """Where each partition ended when the reader was opened."""

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        settings: KafkaSettings,
        partitions: list[TopicPartition],
        *,
        start: Mapping[TopicPartition, int] | None = None,
        from_end: bool = False,
    ) -> AsyncIterator["Reader"]:
        """Read from `start`, from the end, or by default from the beginning."""
        async with started(consumer(settings)) as client:
            # Once it is assigned, the question would wait behind a long poll.
            ends = await client.end_offsets(partitions)
            client.assign(partitions)
            for partition, offset in (ends if from_end else start or {}).items():
                client.seek(partition, offset)
            yield cls(client, ends)

    async def catch_up(self) -> AsyncIterator[list[KafkaRecord]]:
        """Yield batches up to `ends` at least. Transaction markers leave gaps in the offsets."""
        for partition, end in self.ends.items():
            while end and await self.consumer.position(partition) < end:
                for records in (await self.consumer.getmany(timeout_ms=20)).values():
                    yield records

    async def next_batches(self) -> list[list[KafkaRecord]]:
        """All that has been fetched, by partition. It waits for some, but may return none."""
        return [*(await self.consumer.getmany(timeout_ms=60_000)).values()]

    async def follow(self) -> AsyncIterator[list[KafkaRecord]]:
        while True:
            for records in await self.next_batches():
                yield records

    async def refetch(self) -> None:
        """Drop what was fetched ahead, which after a refusal is one error for each partition."""
        for partition in self.ends:
            self.consumer.seek(partition, await self.consumer.position(partition))


def partition_of(conversation_id: str, partitions: int) -> int:
    """Where a conversation lives. It is where the Java client sends a record with that key."""
    return int(murmur2(conversation_id.encode()) & 0x7FFFFFFF) % partitions


def header(record: KafkaRecord, name: str) -> str:
    """The value of a header, or nothing. A header's bytes can be anything."""
    for key, value in record.headers:
        if key == name and value:
            return str(value, "ascii", "replace")
    return ""
