"""What an executor writes. Repeats are harmless, so each send is tried until it works.

The producer is not idempotent, so it has no sequence for a refused record to break.
"""

import asyncio
import os
from collections import defaultdict
from functools import partial
from typing import Literal

import structlog
from aiokafka.errors import KafkaError
from faststream.kafka import KafkaBroker

from turnwire.client.sender import TOO_LARGE
from turnwire.errors import SetupError
from turnwire_executor.deferrals import cut_default
from turnwire_schemas.base import Record
from turnwire_schemas.calls import Call, Catalog, Claim, Deferral, Progress, Result
from turnwire_schemas.limits import MAX_RECORD_BYTES, Limits
from turnwire_schemas.names import Names

log = structlog.get_logger()

_SMALL_BYTES = 1024
"""A result is cut no further than this."""


class Publisher:
    def __init__(
        self,
        broker: KafkaBroker,
        names: Names,
        executor: str,
        claim_partitions: int,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        self.process = os.urandom(8).hex()
        """Names this process in its claims."""
        self._broker = broker
        self._names = names
        self._executor = executor
        self._claim_partitions = claim_partitions
        self._max_record_bytes = max_record_bytes
        self._retrying: dict[tuple[str, int], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def catalog(self, catalog: Catalog, *, must_be_whole: bool = True) -> None:
        """Unless it must be whole, a catalog that is too large goes without its largest tools."""
        topic = self._names.catalog(self._executor)
        while not await self._fits(topic, 0, catalog.snapshot, catalog):
            problem = (
                f"The list of tools takes {len(catalog.encode())} bytes, which {topic} refuses. "
                f"The limit is kafka.max_record_bytes ({self._max_record_bytes}), or the topic's "
                "max.message.bytes if lower. Raise it, or split the tools among executors."
            )
            if must_be_whole or not catalog.tools:
                raise SetupError(problem)
            largest = _largest_tools(catalog)
            log.error("Leaving out the largest tools", tools=largest, cause=problem)
            catalog = Catalog(tools=[each for each in catalog.tools if each.name not in largest])

    async def claim(self, claim: Claim, partition: int) -> None:
        topic = self._names.claims(self._executor)
        while not await self._fits(topic, partition, claim.call_id, claim):  # noqa: ASYNC110
            await asyncio.sleep(0.5)

    async def clear(self, process: str, why: Literal["cleared", "stopping"]) -> None:
        """Tell every partition that the attempts of a process are not to blame for its end."""
        claim = Claim(call_id="", call_offset=-1, nonce="", kind=why, process=process)
        await asyncio.gather(*(self.claim(claim, n) for n in range(self._claim_partitions)))

    async def result(self, result: Result, traceparent: str, *, may_cut: bool = True) -> None:
        topic, partition = self._names.results(self._executor), result.reply_to.partition
        if result.images:
            result = result.with_images_within(Limits(self._max_record_bytes).request)
        while not await self._fits(topic, partition, result.call_id, result, traceparent):
            if result.images:
                result = result.with_images_within(0)
            elif (size := len(result.content.encode())) <= _SMALL_BYTES:
                await asyncio.sleep(0.5)
            elif may_cut:
                result = result.cut_to(size // 2)
            else:
                cause = f"The answer takes {size} bytes, which {topic} refuses."
                result = result.model_copy(update={"status": "error", "content": cause})

    async def deferral(self, deferral: Deferral, traceparent: str) -> None:
        topic, partition = self._names.results(self._executor), deferral.partition
        while not await self._fits(topic, partition, deferral.call_id, deferral, traceparent):
            if (size := len((deferral.default or "").encode())) > _SMALL_BYTES:
                deferral = cut_default(deferral, size // 2)
            else:
                await asyncio.sleep(0.5)

    async def progress(self, call: Call, note: str, traceparent: str) -> None:
        topic, record = self._names.results(self._executor), Progress(handle=call.handle, note=note)
        await self._fits(topic, record.partition, call.call_id, record, traceparent)

    async def _fits(
        self, topic: str, partition: int, key: str, record: Record, traceparent: str = ""
    ) -> bool:
        """Send a record. A broker refuses a whole batch, so its records are tried again singly."""
        send = partial(self._send, topic, partition, key, record, traceparent)
        retrying = self._retrying[topic, partition]
        if retrying.locked():
            async with retrying:
                pass  # Stay out of the batch of one that is being tried again.
        if await send():
            return True
        async with retrying:
            if await send() or await send():  # The first may join what was already queued.
                return True
        log.error("Raise the topic's max.message.bytes", topic=topic)
        return False

    async def _send(
        self, topic: str, partition: int, key: str, record: Record, traceparent: str
    ) -> bool:
        headers = {"content-type": "application/json"}
        headers |= {"traceparent": traceparent} if traceparent else {}
        while True:
            try:
                await self._broker.publish(
                    record.encode(),
                    topic,
                    key=key.encode(),
                    partition=partition,
                    headers=headers,
                    correlation_id=key,
                )
            except TOO_LARGE:
                return False
            except KafkaError as error:
                log.warning("Cannot publish yet", topic=topic, cause=str(error))
                await asyncio.sleep(0.5)
            else:
                return True


def _largest_tools(catalog: Catalog) -> list[str]:
    """The fewest that make up a tenth of it."""
    sizes = {each.name: len(each.encode()) for each in catalog.tools}
    names, left = [], sum(sizes.values()) / 10
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if left > 0:
            names.append(name)
            left -= sizes[name]
    return names
