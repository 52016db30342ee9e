"""The topics that the generator reads, and the checks that it would lose nothing on its topics."""

from typing import NamedTuple

import structlog
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from turnwire.errors import SetupError
from turnwire.runtime.kafka import Cluster
from turnwire_schemas.config import DAY_S, Config
from turnwire_schemas.limits import MIN_RECORD_BYTES

log = structlog.get_logger()


class StateTopic(NamedTuple):
    tombstone_retention_s: float
    max_record_bytes: int
    """That of the configuration, unless the topic takes less."""


def request_topics(config: Config) -> list[str]:
    return [config.names.forwarded, *map(config.names.requests, config.clients)]


def result_topics(config: Config) -> list[str]:
    return [*map(config.names.results, config.executors)]


def input_topics(config: Config) -> list[str]:
    return [*request_topics(config), *result_topics(config)]


async def check_partition_counts(cluster: Cluster, config: Config) -> None:
    names = config.names
    outputs = [*map(names.events, config.clients), *map(names.tokens, config.clients)]
    expected = dict.fromkeys([names.state, *input_topics(config), *outputs], config.partitions)
    expected |= {names.calls(name): config.call_partitions(name) for name in config.executors}
    counts = await cluster.partition_counts([*expected, names.dead_letters])
    for topic, count in expected.items():
        if counts[topic] != count:
            raise SetupError(
                f"{topic} has {counts[topic]} partitions, but the configuration says {count}. "
                "The count decides where each conversation lives. For another, move them to a new "
                "namespace with `turnwire export` and `turnwire import`."
            )


async def check_state(cluster: Cluster, config: Config) -> StateTopic:
    topic, limit = config.names.state, config.kafka.max_record_bytes
    resource = ConfigResource(ConfigResourceType.TOPIC, topic)
    (response,) = await cluster.ask(cluster.admin.describe_configs, [resource])
    error_code, _, _, _, entries = response.resources[0]
    if error_code:
        raise SetupError(
            f"The generator needs DescribeConfigs on {topic}, to check that it is compacted. "
            "Run `turnwire provision`."
        )
    settings = {entry[0]: entry[1] for entry in entries}
    if (policy := settings["cleanup.policy"]) != "compact":
        raise SetupError(
            f"{topic} has cleanup.policy={policy}, so Kafka would delete conversations as they "
            "age. Set it to `compact` alone."
        )
    # A managed cluster may not show the settings that it keeps to itself.
    if (takes := int(settings.get("max.message.bytes") or limit)) < limit:
        log.warning("Set kafka.max_record_bytes to what the topics take", topic=topic, takes=takes)
        limit = max(takes, MIN_RECORD_BYTES)
    return StateTopic(int(settings.get("delete.retention.ms") or DAY_S * 1000) / 1000, limit)
