"""Kafka's admin API, in the terms of `layout` and `plan`."""

# confluent_kafka.admin does not list its public names.
# mypy: disable-error-code="attr-defined, name-defined"

import logging
import secrets
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka import admin as api
from confluent_kafka.cimpl import NewTopic

from turnwire.errors import SetupError
from turnwire.runtime.settings import IDLE_MS, KafkaSettings
from turnwire_ops.provisioning.credentials import Scram
from turnwire_ops.provisioning.layout import Acl, Topic
from turnwire_ops.provisioning.plan import WITHOUT_ACLS, Found, FoundTopic

CONNECT_TIMEOUT_S = 10
SCRAM_ITERATIONS = 4096

K = TypeVar("K")

# librdkafka logs every failed attempt to connect. The last cause is raised instead.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)
_REFUSALS_OF_SETTINGS = (
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
    KafkaError.INVALID_REPLICATION_FACTOR,
)
_NO_USERS = "If users are kept elsewhere, as on Amazon MSK, set kafka.manage_users to false."
_NO_ACLS = (
    "If the cluster has no authorizer, or rights are kept elsewhere, set kafka.manage_acls to "
    f"false. {WITHOUT_ACLS}"
)


class LoginRefusedError(SetupError):
    """The broker answered, and did not accept the credentials."""


class Admin:
    """One user's connection. Whatever Kafka refuses becomes a `SetupError`."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._bootstrap = settings.kafka_bootstrap
        self._errors: list[KafkaError] = []
        options = _client_options(settings)
        options["error_cb"] = self._errors.append
        try:
            self._client = api.AdminClient(options, logger=_SILENT)
        except KafkaException as error:
            raise SetupError(f"Cannot connect to Kafka: {error.args[0].str()}") from None

    def metadata(self, *, timeout_s: float = CONNECT_TIMEOUT_S) -> api.ClusterMetadata:
        deadline, wait_s = time.monotonic() + timeout_s, 0.5
        while True:
            try:
                return self._client.list_topics(timeout=wait_s)
            except KafkaException as error:
                self._client.poll(0)
                causes = [e for e in self._errors if e.code() != KafkaError._ALL_BROKERS_DOWN]
                cause = causes[-1] if causes else error.args[0]
            problem = f"Cannot connect to Kafka at {self._bootstrap}: {cause.str()}"
            # librdkafka has the same code for a login that timed out or was cut off.
            if cause.code() == KafkaError._AUTHENTICATION and "Local: " not in cause.str():
                raise LoginRefusedError(problem)
            if (left_s := deadline - time.monotonic()) <= 0:
                raise SetupError(problem)
            wait_s = min(2 * wait_s, left_s + 0.1)

    def describe(self, namespace: str, *, with_acls: bool = True) -> Found:
        metadata, prefix = self.metadata(), f"{namespace}."
        topics = {
            name: topic.partitions
            for name, topic in metadata.topics.items()
            if name.startswith(prefix) and topic.partitions
        }
        settings = self.topic_settings(topics)
        acls = self._acls() if with_acls else []
        return Found(
            brokers=[f"{broker.host}:{broker.port}" for broker in metadata.brokers.values()],
            topics={
                name: FoundTopic(len(partitions), len(partitions[0].replicas), settings[name])
                for name, partitions in topics.items()
            },
            acls={acl for acl in acls if acl.name.startswith(prefix)},
        )

    def topic_settings(self, topics: Collection[str]) -> dict[str, dict[str, str]]:
        if not topics:
            return {}
        resources = [api.ConfigResource(api.ResourceType.TOPIC, name) for name in topics]
        described = _results("describe topics", self._client.describe_configs(resources))
        return {
            resource.name: {name: entry.value for name, entry in entries.items()}
            for resource, entries in described.items()
        }

    def own_operations(self, topics: Collection[str]) -> dict[str, set[str]]:
        """What this user may do to each of these topics, which it must be able to see."""
        if not topics:
            return {}
        futures = self._client.describe_topics(
            TopicCollection(list(topics)), include_authorized_operations=True
        )
        return {
            name: {operation.name for operation in topic.authorized_operations}
            for name, topic in _results("describe topics", futures).items()
        }

    def users_with_password(self, scram: Scram) -> set[str]:
        future: Any = self._client.describe_user_scram_credentials()
        return {
            user
            for user, description in _result("list users", future, _NO_USERS).items()
            for info in description.scram_credential_infos
            if info.mechanism == _mechanism(scram)
        }

    def coordinates_groups(self) -> bool:
        """A new cluster starts its group coordinator only once it is asked for it."""
        # Not `list_consumer_group_offsets`: librdkafka crashes on a coordinator that is starting.
        # And a question that it misses while it starts is not asked again until its timeout.
        asked = self._client.describe_consumer_groups(["none"], request_timeout=3)
        return asked["none"].exception() is None

    def create_topics(self, topics: Collection[Topic], replication: int) -> None:
        if topics:
            requests = [_new_topic(t, replication, t.settings(replication)) for t in topics]
            _results("create topics", self._client.create_topics(requests))

    def change_settings(self, changes: Mapping[str, Mapping[str, str]]) -> None:
        for topic, settings in changes.items():
            futures = self._client.incremental_alter_configs([_change(topic, settings)])
            _results(f"configure {topic}", futures)

    def refused_topics(self, topics: Collection[Topic], replication: int) -> set[str]:
        """The names of those that the cluster would not create as they are."""
        requests = [_new_topic(t, replication, t.settings(replication)) for t in topics]
        futures = self._client.create_topics(requests, validate_only=True) if requests else {}
        return {name for name, future in futures.items() if _refusal("create topics", future)}

    def refusal_to_create(
        self, topic: Topic, replication: int, settings: Mapping[str, str]
    ) -> str | None:
        request = _new_topic(topic, replication, settings)
        (future,) = self._client.create_topics([request], validate_only=True).values()
        return _refusal("create topics", future)

    def refusal_to_change(self, topic: str, settings: Mapping[str, str]) -> str | None:
        if not settings:
            return None
        change = _change(topic, settings)
        (future,) = self._client.incremental_alter_configs([change], validate_only=True).values()
        return _refusal(f"configure {topic}", future)

    def set_passwords(self, passwords: Mapping[str, str], scram: Scram) -> None:
        if passwords:
            info = api.ScramCredentialInfo(_mechanism(scram), SCRAM_ITERATIONS)
            changes: list[api.UserScramCredentialAlteration] = [
                api.UserScramCredentialUpsertion(
                    user, info, password.encode(), secrets.token_bytes(32)
                )
                for user, password in passwords.items()
            ]
            _results("set passwords", self._client.alter_user_scram_credentials(changes), _NO_USERS)

    def grant(self, acls: Collection[Acl]) -> None:
        if acls:
            bindings = [api.AclBinding(*_binding(acl)) for acl in acls]
            _results("grant rights", self._client.create_acls(bindings), _NO_ACLS)

    def revoke(self, acls: Collection[Acl]) -> None:
        if acls:
            filters = [api.AclBindingFilter(*_binding(acl)) for acl in acls]
            _results("revoke rights", self._client.delete_acls(filters))

    def _acls(self) -> list[Acl]:
        anything: Any = None
        allowed = api.AclBindingFilter(
            api.ResourceType.ANY,
            anything,
            api.ResourcePatternType.ANY,
            anything,
            anything,
            api.AclOperation.ANY,
            api.AclPermissionType.ALLOW,
        )
        return [
            Acl(
                acl.principal.removeprefix("User:"),
                acl.operation.name,
                acl.restype.name,
                acl.name,
                acl.resource_pattern_type.name,
                acl.host,
            )
            for acl in _result("list rights", self._client.describe_acls(allowed), _NO_ACLS)
        ]


def topics_at(settings: KafkaSettings, broker: str, timeout_s: float) -> set[str]:
    """The topics that one broker shows a user."""
    admin = Admin(settings.model_copy(update={"kafka_bootstrap": broker}))
    return set(admin.metadata(timeout_s=timeout_s).topics)


def visible_topics(settings: KafkaSettings, broker: str) -> set[str] | None:
    """The same, or None if the user cannot log in there soon."""
    try:
        return topics_at(settings, broker, timeout_s=3)
    except SetupError:
        return None


def _client_options(settings: KafkaSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap.servers": settings.kafka_bootstrap,
        "security.protocol": settings.security_protocol,
        "ssl.ca.location": settings.kafka_ca_file,
        "ssl.certificate.location": settings.kafka_cert_file,
        "ssl.key.location": settings.kafka_key_file or settings.kafka_cert_file,
    }
    options = {name: str(value) for name, value in options.items() if value}
    options |= {"connections.max.idle.ms": IDLE_MS, "socket.keepalive.enable": True}
    if tokens := settings.tokens:
        tokens.read()  # From the callback, the cause of a failure would be lost.
        options["sasl.mechanism"] = "OAUTHBEARER"
        options["oauth_cb"] = lambda _: (tokens.read(), time.time() + 300, "", tokens.extensions())
    elif settings.kafka_password:
        options["sasl.mechanism"] = settings.kafka_mechanism
        options["sasl.username"] = settings.kafka_username
        options["sasl.password"] = settings.kafka_password.get_secret_value()
    return options


def _new_topic(topic: Topic, replication: int, settings: Mapping[str, str]) -> NewTopic:
    return NewTopic(topic.name, topic.partitions, replication, config=dict(settings))


def _change(topic: str, settings: Mapping[str, str]) -> api.ConfigResource:
    entries = [
        api.ConfigEntry(name, value, incremental_operation=api.AlterConfigOpType.SET)
        for name, value in settings.items()
    ]
    return api.ConfigResource(api.ResourceType.TOPIC, topic, incremental_configs=entries)


def _mechanism(scram: Scram) -> api.ScramMechanism:
    return api.ScramMechanism[scram.replace("-", "_")]


def _binding(acl: Acl) -> tuple[Any, ...]:
    return (
        api.ResourceType[acl.resource],
        acl.name,
        api.ResourcePatternType[acl.pattern],
        f"User:{acl.user}",
        acl.host,
        api.AclOperation[acl.operation],
        api.AclPermissionType.ALLOW,
    )


def _refusal(action: str, future: Future[Any]) -> str | None:
    """What the cluster has against a topic's settings. Any other failure is raised."""
    error = future.exception()
    if isinstance(error, KafkaException) and error.args[0].code() in _REFUSALS_OF_SETTINGS:
        return str(error.args[0].str())
    _result(action, future)
    return None


def _result(action: str, future: Future[Any], advice: str = "") -> Any:
    try:
        return future.result()
    except KafkaException as error:
        cause = error.args[0]
    if cause.code() in (KafkaError._TIMED_OUT, KafkaError.REQUEST_TIMED_OUT):
        raise SetupError(f"Kafka was too slow to {action}: {cause.str()}. Try again.")
    raise SetupError(f"Kafka refused to {action}: {cause.str().rstrip('.')}. {advice}".rstrip())


def _results(action: str, futures: Mapping[K, Future[Any]], advice: str = "") -> dict[K, Any]:
    return {key: _result(action, future, advice) for key, future in futures.items()}
