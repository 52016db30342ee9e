"""Builds a generator and runs it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import structlog
from prometheus_client import REGISTRY
from pydantic import ValidationError

from turnwire.errors import SetupError
from turnwire.runtime import kafka
from turnwire.runtime.kafka import Cluster, KafkaRecord, Reader
from turnwire.runtime.settings import ServiceSettings
from turnwire.runtime.tracing import Tracing
from turnwire_generator import topics
from turnwire_generator.commit.outbox import RecordLimit
from turnwire_generator.conversation import Catalogs
from turnwire_generator.inference.fallback import ServedModel
from turnwire_generator.inference.quotas import Quotas
from turnwire_generator.inference.tokens import TokenPublisher
from turnwire_generator.models import Model
from turnwire_generator.partitions.gauges import Gauges
from turnwire_generator.partitions.intake import Intake
from turnwire_generator.partitions.offsets import LogOffsets
from turnwire_generator.partitions.ownership import Ownership
from turnwire_generator.partitions.rollout import Rollout
from turnwire_generator.partitions.shared import Shared
from turnwire_generator.telemetry import metrics
from turnwire_generator.telemetry.observer import Observer
from turnwire_schemas.base import explain
from turnwire_schemas.calls import Catalog
from turnwire_schemas.config import Config

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Generator:
    shared: Shared
    ownership: Ownership
    catalog_reader: Reader
    rollout: Rollout

    @property
    def is_ready(self) -> bool:
        return self.ownership.is_ready

    async def run(self, stopping: asyncio.Event) -> None:
        async for records in self.catalog_reader.catch_up():
            self._read_catalogs(records)
        async with asyncio.TaskGroup() as tasks:
            loops = [
                tasks.create_task(self._follow()),
                tasks.create_task(self.shared.tokens.run()),
                tasks.create_task(self.rollout.run()),
            ]
            await self.ownership.run(stopping)
            for loop in loops:
                loop.cancel()

    async def _follow(self) -> None:
        async for records in self.catalog_reader.follow():
            awaited = self.shared.catalogs.has_silent
            self._read_catalogs(records)
            for partition in self.ownership.serving.values() if awaited else ():
                partition.conversations.resume_all()

    def _read_catalogs(self, records: list[KafkaRecord]) -> None:
        for record in records:
            executor = record.topic.rpartition(".")[2]
            try:
                self.shared.catalogs.add(executor, Catalog.decode(record.value))
            except ValidationError as error:
                log.error("Ignoring a catalog", executor=executor, cause=explain(error))


@asynccontextmanager
async def wire(
    config: Config, file: Path, cluster: Cluster, settings: ServiceSettings, tracing: Tracing
) -> AsyncIterator[Generator]:
    names = config.names
    await topics.check_partition_counts(cluster, config)
    tombstone_retention_s, max_record_bytes = await topics.check_state(cluster, config)
    connection = cluster.settings.with_record_limit(max_record_bytes)
    async with AsyncExitStack() as stack:
        models = {}
        for name in {name for agent in config.agents.values() for name in agent.all_models}:
            try:
                models[name] = Model(config.models[name])
            except SetupError as error:
                raise SetupError(f"models.{name}: {error}") from None
            stack.push_async_callback(models[name].close)
        token_producer = kafka.producer(connection, acks=0)
        await stack.enter_async_context(kafka.started(token_producer))
        announcements = await cluster.partitions(*map(names.catalog, config.executors))
        reader = await stack.enter_async_context(Reader.open(cluster.settings, announcements))
        catalogs, rollout = Catalogs(config), Rollout(config, file, cluster)
        offsets, quotas = LogOffsets(cluster.settings), Quotas(config)
        await stack.enter_async_context(kafka.started(offsets.consumer))
        shared = Shared(
            config=config,
            kafka=connection,
            cache_dir=settings.cache_dir,
            tombstone_retention_s=tombstone_retention_s,
            catalogs=catalogs,
            intake=Intake(config, tracing.provider.sampler),
            queues=_serve(models, config, quotas, stack),
            quotas=quotas,
            tokens=TokenPublisher(token_producer, names),
            observer=Observer(config, catalogs, models, tracing),
            record_limit=RecordLimit(max_record_bytes),
            offsets=offsets,
            is_rolling_out=rollout.is_under_way,
        )
        ownership = Ownership(shared, settings.instance)
        REGISTRY.register(shared.observer.attempts.model_metrics)
        REGISTRY.register(Gauges(shared, ownership.serving))
        yield Generator(shared, ownership, reader, rollout)


def _serve(
    models: dict[str, Model], config: Config, quotas: Quotas, stack: AsyncExitStack
) -> dict[str, ServedModel]:
    served = {n: ServedModel(n, m, config.models[n].concurrency, quotas) for n, m in models.items()}
    for name in {n for agent in config.agents.values() if agent.model[1:] for n in agent.model}:
        health = served[name].health
        metrics.MODEL_UP.labels(name).set_function(health.is_up)
        stack.callback(health.close)
    return served
