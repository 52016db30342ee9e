"""Records that have been fetched, and wait for their topic's turn to be absorbed."""

from collections import deque

from aiokafka import TopicPartition

from turnwire.runtime.kafka import KafkaRecord

_RECORD_BYTES = 500
"""What a record takes in memory, beside its value."""


class Backlog:
    """One topic's. Its partitions take turns, and each keeps its order."""

    def __init__(self) -> None:
        self.bytes = 0
        self._partitions: dict[int, deque[KafkaRecord]] = {}

    def __bool__(self) -> bool:
        return bool(self._partitions)

    def has(self, source: TopicPartition) -> bool:
        return source.partition in self._partitions

    def add(self, source: TopicPartition, records: list[KafkaRecord]) -> None:
        self._partitions.setdefault(source.partition, deque()).extend(records)
        self.bytes += sum(map(_size, records))

    def take(self) -> KafkaRecord:
        number = next(iter(self._partitions))
        records = self._partitions.pop(number)
        record = records.popleft()
        if records:
            self._partitions[number] = records
        self.bytes -= _size(record)
        return record


def _size(record: KafkaRecord) -> int:
    return _RECORD_BYTES + len(record.value or b"")
