"""Reads back what was written of a reply before its reader came. Only such a reader pays."""

import asyncio
import logging
from datetime import datetime, timedelta

from aiokafka.errors import KafkaError

from turnwire.client.feed import read_token
from turnwire.errors import SetupError
from turnwire.runtime import kafka
from turnwire_schemas.events import Token

log = logging.getLogger(__name__)

_MAX_RECORDS = 200_000
"""Of all the conversations on the partition."""
_MAX_READS_AT_ONCE = 4
"""Each takes a connection, and every reader comes back at once after a restart."""
_PATIENCE_S = 5
_CLOCK_SKEW = timedelta(seconds=5)


class EarlierTokens:
    def __init__(self, cluster: kafka.Cluster) -> None:
        self._cluster = cluster
        self._slots = asyncio.Semaphore(_MAX_READS_AT_ONCE)

    async def read(self, conversation_id: str, request_id: str, since: datetime) -> list[Token]:
        """A turn's tokens, oldest first. If that fails, the step's end makes up for them."""
        try:
            async with asyncio.timeout(_PATIENCE_S), self._slots:
                records = await self._records(conversation_id, since - _CLOCK_SKEW)
        except (KafkaError, SetupError, TimeoutError) as error:
            log.warning("Cannot read the text so far of %s: %r", request_id, error)
            return []
        return [each for each in map(read_token, records) if each and each.request_id == request_id]

    async def _records(self, conversation_id: str, since: datetime) -> list[kafka.KafkaRecord]:
        settings, key = self._cluster.settings, conversation_id.encode()
        partitions = await self._cluster.partitions(settings.names.tokens(settings.client))
        home = partitions[kafka.partition_of(conversation_id, len(partitions))]
        async with kafka.started(kafka.consumer(settings)) as consumer:
            # Once it is assigned, these questions would wait behind a long poll.
            times = {home: int(since.timestamp() * 1000)}
            if not (first := (await consumer.offsets_for_times(times))[home]):
                return []
            ends = await consumer.end_offsets([home])
            consumer.assign([home])
            consumer.seek(home, max(first.offset, ends[home] - _MAX_RECORDS))
            batches = kafka.Reader(consumer, ends).catch_up()
            return [record async for batch in batches for record in batch if record.key == key]
