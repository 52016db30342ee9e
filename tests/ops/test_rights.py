"""Every principal tries everything on the real broker. Exactly the documented table succeeds."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product
from typing import Any

import pytest
from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from tests.ops.commands import new_config
from tests.rig.provisioning import provision
from turnwire_ops.local.kafka import LocalKafka
from turnwire_ops.provisioning.admin import Admin
from turnwire_ops.provisioning.credentials import Credentials, Variables

pytestmark = pytest.mark.kafka

# One name starts with the other, to catch a right that is granted by prefix.
CLIENTS = ["web", "web-beta"]
EXECUTORS = ["library", "library-admin"]
CONFIG = new_config(clients=dict.fromkeys(CLIENTS), executors=dict.fromkeys(EXECUTORS))


def table() -> Iterator[tuple[str, str, set[str]]]:
    """Topic, writer and readers: written out again, so as not to test the code against itself."""
    for name in CLIENTS:
        yield f"requests.{name}", f"client.{name}", {"generator"}
        yield f"events.{name}", "generator", {f"client.{name}"}
        yield f"tokens.{name}", "generator", {f"client.{name}"}
        yield f"answers.{name}", "generator", {f"client.{name}"}
    for name in EXECUTORS:
        executor = f"executor.{name}"
        yield f"calls.{name}", "generator", {executor}
        yield f"results.{name}", executor, {"generator", executor}
        yield f"catalog.{name}", executor, {"generator", executor}
        yield f"claims.{name}", executor, {executor}
    yield "state", "generator", {"generator"}
    yield "forwarded", "generator", {"generator"}
    yield "dead-letters", "generator", {"admin"}


TABLE = [(f"{CONFIG.namespace}.{topic}", writer, readers) for topic, writer, readers in table()]
TOPICS = [topic for topic, _, _ in TABLE]


@pytest.fixture(scope="module")
def credentials(kafka: LocalKafka) -> Credentials:
    return provision(CONFIG, kafka.superuser)


def login(variables: Variables, **options: Any) -> dict[str, Any]:
    return {
        "bootstrap.servers": variables["TURNWIRE_KAFKA_BOOTSTRAP"],
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.username": variables["TURNWIRE_KAFKA_USERNAME"],
        "sasl.password": variables["TURNWIRE_KAFKA_PASSWORD"],
        "log_level": 0,
        **{name.replace("_", "."): value for name, value in options.items()},
    }


def writable(variables: Variables) -> set[str]:
    producer, errors = Producer(login(variables)), {}

    def note(error: KafkaError | None, message: Message) -> None:
        errors[message.topic()] = error

    for topic in TOPICS:
        try:
            producer.produce(topic, b"{}", b"key", partition=0, on_delivery=note)
        except KafkaException as refusal:
            errors[topic] = refusal.args[0]
    assert producer.flush(30) == 0
    assert {e.code() for e in errors.values() if e} <= {KafkaError.TOPIC_AUTHORIZATION_FAILED}
    return {topic for topic in TOPICS if errors[topic] is None}


def readable(variables: Variables, group: str) -> set[str]:
    """A fetch ends in a record, in the end of the partition, or in a refusal."""
    options = login(variables, group_id=group, enable_partition_eof=True, fetch_wait_max_ms=10)
    verdicts: dict[str | None, bool] = {}
    with closing(Consumer(options)) as consumer:
        for topic in TOPICS:
            if error := consumer.list_topics(topic, timeout=30).topics[topic].error:
                assert error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
                verdicts[topic] = False
        consumer.assign([TopicPartition(t, 0, 0) for t in TOPICS if t not in verdicts])
        while len(verdicts) < len(TOPICS):
            message = consumer.poll(30)
            assert message is not None
            code = error.code() if (error := message.error()) else KafkaError._PARTITION_EOF
            assert code in (KafkaError._PARTITION_EOF, KafkaError.TOPIC_AUTHORIZATION_FAILED)
            verdicts[message.topic()] = code == KafkaError._PARTITION_EOF
    return {topic for topic in TOPICS if verdicts[topic]}


def test_the_table_names_every_topic(kafka: LocalKafka, credentials: Credentials) -> None:
    assert set(Admin(kafka.superuser).describe(CONFIG.namespace).topics) == set(TOPICS)


@pytest.mark.parametrize("principal", CONFIG.principals)
def test_a_principal_writes_exactly_its_topics(credentials: Credentials, principal: str) -> None:
    expected = {topic for topic, writer, _ in TABLE if writer == principal}
    assert writable(credentials[principal]) == expected


@pytest.mark.parametrize("principal", CONFIG.principals)
def test_a_principal_reads_exactly_its_topics(credentials: Credentials, principal: str) -> None:
    expected = {topic for topic, _, readers in TABLE if principal in readers}
    assert readable(credentials[principal], f"{CONFIG.names.prefix(principal)}test") == expected


def may_transact(variables: Variables, name: str) -> bool:
    try:
        Producer(login(variables, transactional_id=name)).init_transactions(30)
    except KafkaException as refusal:
        assert refusal.args[0].code() == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
        return False
    return True


def may_use_group(variables: Variables, name: str) -> bool:
    client = AdminClient(login(variables))
    try:
        client.describe_consumer_groups([name])[name].result()
    except KafkaException as refusal:
        assert refusal.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED
        return False
    return True


@pytest.mark.parametrize("may_use", [may_transact, may_use_group])
def test_a_principal_has_only_its_own_groups_and_transactional_ids(
    credentials: Credentials, may_use: Callable[[Variables, str], bool]
) -> None:
    pairs = list(product(CONFIG.principals, repeat=2))
    with ThreadPoolExecutor(len(pairs)) as threads:
        attempts = {
            (user, owner): threads.submit(
                may_use, credentials[user], f"{CONFIG.names.prefix(owner)}test"
            )
            for user, owner in pairs
        }
    allowed = {pair for pair, attempt in attempts.items() if attempt.result()}
    assert allowed == {(principal, principal) for principal in CONFIG.principals}
