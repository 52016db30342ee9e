"""What all the partitions of one generator have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from turnwire.runtime.settings import KafkaSettings
from turnwire_generator.commit.outbox import RecordLimit
from turnwire_generator.conversation import Catalogs
from turnwire_generator.inference.fallback import ServedModel
from turnwire_generator.inference.quotas import Quotas
from turnwire_generator.inference.tokens import TokenPublisher
from turnwire_generator.partitions.intake import Intake
from turnwire_generator.partitions.offsets import LogOffsets
from turnwire_generator.reads.answers import AnswerPublisher
from turnwire_generator.reads.queue import ReadQueue
from turnwire_generator.telemetry.observer import Observer
from turnwire_schemas.config import Config


@dataclass(frozen=True)
class Shared:
    config: Config
    kafka: KafkaSettings
    cache_dir: Path | None
    tombstone_retention_s: float
    catalogs: Catalogs
    intake: Intake
    queues: dict[str, ServedModel]
    quotas: Quotas
    tokens: TokenPublisher
    observer: Observer
    record_limit: RecordLimit
    offsets: LogOffsets
    is_rolling_out: Callable[[], bool]

    @cached_property
    def reads(self) -> ReadQueue:
        return ReadQueue()

    @cached_property
    def answers(self) -> AnswerPublisher:
        """They share the producer of tokens, which waits for no acknowledgement."""
        return AnswerPublisher(self.tokens.producer, self.config.names, self.record_limit)
