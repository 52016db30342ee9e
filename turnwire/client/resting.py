"""Lets a backend with nothing open stop fetching what the client's other backends wait for.

A reader that rests fetches nothing. Before a watched request is sent, it moves to where its topic
ends by then. So it misses nothing that follows the request, and hands over nothing from before.
That costs the request a round trip, which a backend that has its client to itself never pays.
"""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import AsyncExitStack

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, KafkaTimeoutError

from turnwire.client.sessions import Opening
from turnwire.runtime import kafka
from turnwire.runtime.settings import KafkaSettings

log = logging.getLogger(__name__)

REST_AFTER_RECORDS = 1000
"""That were read while nothing was watched."""
_RETRY_S = 0.5
_PATIENCE_S = 1
"""After that, each partition wakes by itself, so that one with no leader holds up no other."""


class Rests:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._under_way: dict[asyncio.Event, asyncio.Event] = {}
        """For each, what ends it, and what is set once its reader fetches again."""
        self._waking = asyncio.Lock()
        self._late: dict[str, list[asyncio.Lock]] = {}
        """For each partition of a topic, what is held while it wakes by itself."""
        self._tasks: set[asyncio.Task[object]] = set()
        self._stack = AsyncExitStack()
        self._opening = Opening(self._open)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._opening.cancel()
        await self._stack.aclose()

    async def take(self, reader: kafka.Reader) -> None:
        """Return once the reader has been woken."""
        alarm, is_awake, partitions = asyncio.Event(), asyncio.Event(), list(reader.ends)
        self._under_way[alarm] = is_awake
        try:
            reader.consumer.pause(*partitions)
            self._start(self._connect(partitions, alarm))
            await alarm.wait()
            await asyncio.wait_for(self._move(reader, partitions), _PATIENCE_S)
        except TimeoutError:
            self._late.setdefault(partitions[0].topic, [asyncio.Lock() for _ in partitions])
            for partition in partitions:
                self._start(self._move_alone(reader, partition))
        finally:
            self._under_way.pop(alarm).set()

    async def wake(self, conversation_id: str) -> None:
        """Callers return in the order that they came, which is that of their requests."""
        async with self._waking:
            under_way = dict(self._under_way)
            for alarm in under_way:
                alarm.set()
            for is_awake in under_way.values():
                await is_awake.wait()
        if late := self._late.get(self._settings.names.events(self._settings.client)):
            async with late[kafka.partition_of(conversation_id, len(late))]:
                pass

    def _start(self, job: Coroutine[None, None, object]) -> None:
        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(self._tasks.discard)

    async def _connect(self, partitions: list[TopicPartition], alarm: asyncio.Event) -> None:
        """So that waking is quick. Where that is refused, the rest ends at once."""
        if not await self._ends(partitions):
            alarm.set()

    async def _move(self, reader: kafka.Reader, partitions: list[TopicPartition]) -> None:
        for partition, end in (await self._ends(partitions)).items():
            reader.consumer.seek(partition, end)
        reader.consumer.resume(*partitions)

    async def _move_alone(self, reader: kafka.Reader, partition: TopicPartition) -> None:
        async with self._late[partition.topic][partition.partition]:
            await self._move(reader, [partition])

    async def _open(self) -> None:
        """On a reader's own connections, a question could wait behind its last long poll."""
        consumer = kafka.started(kafka.consumer(self._settings))
        self._consumer = await self._stack.enter_async_context(consumer)

    async def _ends(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        """Nothing if Kafka refuses. The reader then goes on where it was, and reports the cause."""
        while True:
            try:
                await self._opening.wait()
                return dict(await self._consumer.end_offsets(partitions))
            except (KafkaError, OSError) as error:  # Such as a certificate's file that is gone.
                log.warning("Cannot read a topic's offsets: %s", error)
                if not (getattr(error, "retriable", False) or isinstance(error, KafkaTimeoutError)):
                    return {}
            await asyncio.sleep(_RETRY_S)
