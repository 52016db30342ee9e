"""Finds a topic's partitions, and reads a small topic, such as a catalog or the dead letters."""

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from turnwire.errors import SetupError
from turnwire.runtime import kafka
from turnwire.runtime.settings import KafkaSettings


async def partitions_of(settings: KafkaSettings, topic: str) -> list[TopicPartition]:
    async with kafka.Cluster.connect(settings) as cluster:
        return await cluster.partitions(topic)


async def read_topic(settings: KafkaSettings, topic: str) -> list[kafka.KafkaRecord]:
    """Every committed record up to the current end."""
    try:
        partitions = await partitions_of(settings, topic)
        async with kafka.Reader.open(settings, partitions) as reader:
            return [record async for batch in reader.catch_up() for record in batch]
    except KafkaError as error:
        raise SetupError(f"Cannot read {topic}: {error}") from None
