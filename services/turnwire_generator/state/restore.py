"""Brings a partition's cache up to the end of the state topic."""

import os
import time

import msgspec
import structlog
from aiokafka import TopicPartition

from turnwire.errors import SetupError
from turnwire.runtime.kafka import Reader
from turnwire.runtime.settings import KafkaSettings
from turnwire_generator.state import formats, migrations
from turnwire_generator.state.cache import Cache, Row
from turnwire_generator.state.formats import Checkpoint

log = structlog.get_logger()


async def restore(
    kafka: KafkaSettings,
    state: TopicPartition,
    cache: Cache,
    *,
    partitions: int,
    tombstone_retention_s: float,
) -> Checkpoint:
    """Return the last checkpoint. While a writer holds the partition, more can follow it."""
    position, found = cache.position(), None
    # An older cache may have missed tombstones that are now gone.
    if position and time.time() - position.saved_at < tombstone_retention_s / 2:
        # Reading starts at the cache's own checkpoint, so the right topic yields at least one.
        found = await _replay(kafka, state, cache, position.offset)
    if not (position and found and found[0].lineage == position.lineage):
        log.info("Building the cache from the state topic", partition=state.partition)
        cache.clear()
        found = await _replay(kafka, state, cache, 0)
    checkpoint, offset = found or (Checkpoint(os.urandom(8).hex(), partitions, {}), 0)
    if checkpoint.partitions != partitions:
        raise SetupError(
            f"{state.topic} was written with {checkpoint.partitions} partitions and now has "
            f"{partitions}, so conversations would lose their history. A new count needs a new "
            "namespace: move them there with `turnwire export` and `turnwire import`."
        )
    cache.save(checkpoint.lineage, offset, scrub=True)
    return checkpoint


async def _replay(
    kafka: KafkaSettings, state: TopicPartition, cache: Cache, start: int
) -> tuple[Checkpoint, int] | None:
    last = None
    async with Reader.open(kafka, [state], start={state: start}) as reader:
        if start >= reader.ends[state]:
            return None
        async for records in reader.catch_up():
            rows: dict[bytes, Row] = {}
            for record in records:
                migrations.check_version(record)
                if record.key == formats.CHECKPOINT_KEY:
                    last = record
                    continue
                slot, _, conversation = record.key.partition(b"/")
                at = record.timestamp / 1000
                rows[record.key] = formats.row(conversation, slot.decode(), record.value, at)
            cache.write(rows.values())
    return (msgspec.json.decode(last.value, type=Checkpoint), last.offset) if last else None
