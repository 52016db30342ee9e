"""What an executor writes. Repeats are harmless, so each send is tried until it works."""

import asyncio

import structlog
from aiokafka.errors import KafkaError, MessageSizeTooLargeError
from faststream.kafka import KafkaBroker

from turnwire_schemas.base import Record
from turnwire_schemas.calls import Catalog, Claim, Result
from turnwire_schemas.names import Names

log = structlog.get_logger()


class Publisher:
    def __init__(self, broker: KafkaBroker, names: Names, executor: str) -> None:
        self._broker = broker
        self._names = names
        self._executor = executor

    async def catalog(self, catalog: Catalog) -> None:
        await self._send(self._names.catalog(self._executor), 0, catalog.snapshot, catalog)

    async def claim(self, claim: Claim, partition: int) -> int:
        return await self._send(self._names.claims(self._executor), partition, claim.call_id, claim)

    async def result(self, result: Result, traceparent: str) -> None:
        topic, partition = self._names.results(self._executor), result.reply_to.partition
        try:
            await self._send(topic, partition, result.call_id, result, traceparent)
        except MessageSizeTooLargeError:
            log.error("Raise the topic's max.message.bytes", topic=topic)
            await self.result(result.cut_to(len(result.content.encode()) // 2), traceparent)

    async def _send(
        self, topic: str, partition: int, key: str, record: Record, traceparent: str = ""
    ) -> int:
        headers = {"content-type": "application/json"}
        headers |= {"traceparent": traceparent} if traceparent else {}
        while True:
            try:
                sent = await self._broker.publish(
                    record.encode(),
                    topic,
                    key=key.encode(),
                    partition=partition,
                    headers=headers,
                    correlation_id=key,
                )
            except MessageSizeTooLargeError:
                raise
            except KafkaError as error:
                log.warning("Cannot publish yet", topic=topic, cause=str(error))
                await asyncio.sleep(0.5)
            else:
                return int(sent.offset)
