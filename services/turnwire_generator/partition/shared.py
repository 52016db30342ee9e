"""What all the partitions of one generator have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from turnwire.settings import KafkaSettings
from turnwire_generator.conversation import Catalogs
from turnwire_generator.observer import Observer
from turnwire_generator.partition.intake import Intake
from turnwire_generator.partition.model_calls import ModelLine
from turnwire_generator.partition.offsets import LogOffsets
from turnwire_generator.partition.outbox import RecordLimit
from turnwire_generator.partition.tokens import TokenPublisher
from turnwire_schemas.config import Config


@dataclass(frozen=True, slots=True)
class Shared:
    config: Config
    kafka: KafkaSettings
    cache_dir: Path | None
    tombstone_retention_s: float
    catalogs: Catalogs
    intake: Intake
    lines: dict[str, ModelLine]
    tokens: TokenPublisher
    observer: Observer
    record_limit: RecordLimit
    offsets: LogOffsets
    is_rolling_out: Callable[[], bool]
