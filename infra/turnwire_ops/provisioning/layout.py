"""The topics and ACLs that a configuration calls for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from turnwire_schemas.config import DAY_S, Config, KafkaConfig
from turnwire_schemas.names import (
    ADMIN,
    GENERATOR,
    client_principal,
    executor_principal,
    results_principal,
)

DEFAULT_REPLICATION = 3

# Compaction skips the newest segment, and by default may wait for ever. These settings bound
# how long an erased conversation stays on disk.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": str(3600 * 1000),
    "max.compaction.lag.ms": str(DAY_S * 1000),
    "delete.retention.ms": str(DAY_S * 1000),
}


@dataclass(frozen=True, slots=True)
class Topic:
    config: KafkaConfig
    name: str
    partitions: int
    policy: dict[str, str]
    writer: str
    readers: tuple[str, ...]

    def settings(self, replication: int) -> dict[str, str]:
        """Those to set: Turnwire's own, as `kafka.topic_settings` changes them."""
        own = self.own_settings(replication)
        return {
            name: value
            for name, value in {**own, **self.config.overrides}.items()
            if value is not None and (name in own or name not in _COMPACTED)
        }

    def own_settings(self, replication: int) -> dict[str, str]:
        return self.policy | {
            "max.message.bytes": str(self.config.max_record_bytes),
            "min.insync.replicas": "2" if replication >= 3 else "1",
        }


class Acl(NamedTuple):
    """An ACL that allows something, in the words of Kafka's protocol."""

    user: str
    operation: str
    resource: str
    name: str
    pattern: str = "LITERAL"
    host: str = "*"

    def __str__(self) -> str:
        action = f"{self.operation} {self.resource}".lower().replace("_", " ")
        return f"{self.user} may {action} {self.name}{'*' if self.pattern == 'PREFIXED' else ''}"


def topics(config: Config) -> Iterator[Topic]:
    names, count = config.names, config.partitions
    topic = partial(Topic, config.kafka)
    kept = _deleted_after(config.kafka.retention_s)
    # Deadlines run from the broker's clock, which a client cannot set.
    stamped = kept | {"message.timestamp.type": "LogAppendTime"}
    fleeting = _deleted_after(config.kafka.tokens_retention_s)
    kept_longer = _deleted_after(2 * config.kafka.retention_s)

    for name in config.clients:
        client = client_principal(name)
        yield topic(names.requests(name), count, stamped, client, (GENERATOR,))
        yield topic(names.events(name), count, kept, GENERATOR, (client,))
        yield topic(names.tokens(name), count, fleeting, GENERATOR, (client,))
        yield topic(names.answers(name), 1, fleeting, GENERATOR, (client,))
    for name in config.executors:
        executor, call_count = executor_principal(name), config.call_partitions(name)
        yield topic(names.calls(name), call_count, kept, GENERATOR, (executor,))
        yield topic(names.results(name), count, kept, executor, (GENERATOR, executor))
        yield topic(names.catalog(name), 1, _COMPACTED, executor, (GENERATOR, executor))
        yield topic(names.claims(name), call_count, kept_longer, executor, (executor,))
    yield topic(names.state, count, _COMPACTED, GENERATOR, (GENERATOR,))
    yield topic(names.forwarded, count, kept, GENERATOR, (GENERATOR,))
    yield topic(names.dead_letters, 1, kept, GENERATOR, (ADMIN,))


def acls_of(config: Config, principal: str) -> Iterator[Acl]:
    user, prefix = config.user(principal), config.names.prefix(principal)
    if executor := next((e for e in config.executors if principal == results_principal(e)), None):
        yield Acl(user, "WRITE", "TOPIC", config.names.results(executor))
        return
    for topic in topics(config):
        if principal in topic.readers:
            yield Acl(user, "READ", "TOPIC", topic.name)
        if principal == topic.writer:
            yield Acl(user, "WRITE", "TOPIC", topic.name)
    if principal == GENERATOR:
        # It refuses to start on a state topic that is not compacted.
        yield Acl(user, "DESCRIBE_CONFIGS", "TOPIC", config.names.state)
    yield Acl(user, "READ", "GROUP", prefix, "PREFIXED")
    yield Acl(user, "WRITE", "TRANSACTIONAL_ID", prefix, "PREFIXED")


def acls(config: Config) -> set[Acl]:
    return {acl for principal in config.principals for acl in acls_of(config, principal)}


def _deleted_after(retention_s: int) -> dict[str, str]:
    # Only closed segments are deleted, so a record can outlive its retention by `segment.ms`.
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(retention_s * 1000),
        "segment.ms": str(min(retention_s, DAY_S) * 1000),
    }
