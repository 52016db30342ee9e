"""Reads some of the input topics, for every partition that is being served."""

import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition

from turnwire import kafka
from turnwire.settings import KafkaSettings
from turnwire_generator.partition.pace import Pace
from turnwire_generator.partition.partition import Partition

_AT_ONCE = 16
"""Records absorbed between two rounds of the event loop, of which a commit takes a few dozen."""


class Pump:
    """Requests and results each have one, so that a burst of requests holds up no open turn."""

    def __init__(
        self,
        settings: KafkaSettings,
        topics: list[str],
        serving: dict[int, Partition],
        pace: Pace,
    ) -> None:
        # Nothing more is fetched until a fetch is used up, so a large one makes other clients wait.
        self.consumer: AIOKafkaConsumer = kafka.consumer(
            settings, fetch_max_wait_ms=250, max_partition_fetch_bytes=256 * 1024
        )
        self._topics = topics
        self._serving = serving
        self._pace = pace

    def reassign(self) -> None:
        """`assign` forgets every position, so all are set again before anything can be fetched."""
        positions = {
            TopicPartition(topic, number): partition.journal.offsets.get(topic, 0)
            for number, partition in self._serving.items()
            for topic in self._topics
        }
        self.consumer.assign(list(positions))
        for source, offset in positions.items():
            self.consumer.seek(source, offset)

    async def run(self) -> None:
        while True:
            try:
                batches = await self.consumer.getmany(timeout_ms=60_000, max_records=_AT_ONCE)
            except UnicodeDecodeError:
                for partition in list(self._serving.values()):
                    await partition.pass_undecodable(self._topics)
                self.reassign()
                continue
            for (topic, number), records in batches.items():
                self._serving[number].absorb(topic, records)
            await asyncio.sleep(0)  # With a backlog, `getmany` never yields.
            while self._pace.is_backed_up:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
