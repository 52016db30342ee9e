"""Builds batches of records, and mends two ways in which aiokafka mishandles them.

- It sends a batch for every partition in one request, however large that gets. A cluster that
  limits requests as it limits records, as Event Hubs does, drops that connection every time.
- It cannot read a batch past a header name that is not UTF-8, though a broker stores one.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any, Self

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.producer.message_accumulator import BatchBuilder, MessageAccumulator
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords, _MemoryRecordsPy

from turnwire_schemas.limits import MAX_BATCH_BYTES

Target = tuple[str, int]
"""A topic and one of its partitions."""
Content = tuple[bytes | None, bytes | None, list[tuple[str, bytes]]]
"""A record's key, value and headers."""

_drain_unbounded = MessageAccumulator.drain_by_nodes


def in_batches(
    records: Iterable[Content], new_batch: Callable[[], BatchBuilder]
) -> Iterator[BatchBuilder]:
    batch = new_batch()
    for key, value, headers in records:
        while batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
            yield batch
            batch = new_batch()
    yield batch


def bound_requests(producer: AIOKafkaProducer) -> None:
    producer._message_accumulator.__class__ = _BoundedAccumulator


def mend_process() -> None:
    """Cover every client, FastStream's too. Only a service may do this to its process."""
    MessageAccumulator.drain_by_nodes = _BoundedAccumulator.drain_by_nodes
    fetcher.MemoryRecords, fetcher.PartitionRecords = _Fetched, _PartitionRecords


class _BoundedAccumulator(MessageAccumulator):  # type: ignore[misc]
    def drain_by_nodes(
        self, ignore_nodes: Set[int], muted_partitions: Set[TopicPartition] = frozenset()
    ) -> Any:
        """Under a small record limit, which is two batches, a request is no larger than that."""
        if self._batch_size < MAX_BATCH_BYTES:
            taken, later = Counter[int](), set()
            for partition, batches in self._batches.items():
                if partition not in muted_partitions:
                    node = self._cluster.leader_for_partition(partition)
                    size = batches[0]._builder.size()
                    if taken[node] and taken[node] + size > 2 * self._batch_size:
                        later.add(partition)
                    else:
                        taken[node] += size
            muted_partitions = muted_partitions | later
        return _drain_unbounded(self, ignore_nodes, muted_partitions)


class _Fetched:
    """The compiled reader, and its bytes in case they must be read again."""

    def __init__(self, data: bytes) -> None:
        self.data, reader = data, MemoryRecords(data)
        self.has_next, self.next_batch = reader.has_next, reader.next_batch
        self.size_in_bytes = reader.size_in_bytes


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self) -> Iterator[Any]:
        aborted = list(self._aborted_transactions)
        try:
            yield from super()._unpack_records()
        except UnicodeDecodeError:
            unread = self.next_fetch_offset
            self._records: Any = _LenientRecords(self._records.data)
            self._aborted_transactions: list[Any] = aborted
            self._aborted_producers.clear()
            yield from (each for each in super()._unpack_records() if each.offset >= unread)


class _LenientRecords(_MemoryRecordsPy):  # type: ignore[misc]
    def next_batch(self) -> Any:
        data, batch = self._next_slice, super().next_batch()
        return _LenientBatch(data) if data[self.MAGIC_OFFSET] >= 2 else batch


class _LenientBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    def __iter__(self) -> Self:
        self._maybe_uncompress()
        self._buffer: bytearray = _LenientBytes(self._buffer)
        return self


class _LenientBytes(bytearray):
    """A header's name is the only slice that the reader decodes."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _LenientBytes(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
