"""Reads the topics through another Kafka client than the product's."""

import json
import math
import time
from collections import defaultdict
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition


class Record(NamedTuple):
    value: dict
    seen_at: float = math.inf
    """A time by which it could be read."""


class Witness:
    """Follows topics during a run, and notes when it saw each record.

    A record's timestamp does not say when it came: it is set before the network or the replicas
    have had their part.
    """

    def __init__(self, settings, topics):
        self._settings = settings
        self._seen_at = {}
        batched = {"fetch.min.bytes": 1_000_000, "fetch.wait.max.ms": 100}
        self._consumer = _consumer(settings | batched, topics)

    def close(self):
        self._consumer.close()

    def news(self):
        """The topic and the value of each record since the last call."""
        messages = [each for each in self._consumer.consume(10_000, timeout=0) if not each.error()]
        self._seen_at |= dict.fromkeys(map(_position, messages), time.time())
        return [(message.topic(), message.value()) for message in messages]

    def read(self, topics):
        """Every committed record, read afresh, by topic and in the order of each partition."""
        consumer = _consumer(self._settings | {"enable.partition.eof": True}, topics)
        unread = {(each.topic, each.partition) for each in consumer.assignment()}
        records = defaultdict(list)
        while unread:
            for message in consumer.consume(1000, timeout=0.2):
                if not message.error():
                    seen_at = self._seen_at.get(_position(message), math.inf)
                    records[message.topic()].append(Record(json.loads(message.value()), seen_at))
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard((message.topic(), message.partition()))
        consumer.close()
        return records


def _consumer(settings, topics):
    options = {"isolation.level": "read_committed", "enable.auto.commit": False}
    consumer = Consumer(settings | options | {"group.id": "checker", "fetch.queue.backoff.ms": 10})
    known = consumer.list_topics(timeout=60).topics
    consumer.assign(
        [
            TopicPartition(name, n, OFFSET_BEGINNING)
            for name in topics
            for n in known[name].partitions
        ]
    )
    return consumer


def _position(message):
    return message.topic(), message.partition(), message.offset()
