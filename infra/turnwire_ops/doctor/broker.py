"""Checks that a principal can log in, has exactly its rights, and finds its topics in order."""

from collections.abc import Iterator

from turnwire.errors import SetupError
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.doctor.verdict import Verdict, some
from turnwire_ops.provisioning import layout
from turnwire_ops.provisioning.admin import Admin
from turnwire_ops.provisioning.plan import WITHOUT_ACLS, partitions_problem
from turnwire_schemas.config import Config
from turnwire_schemas.names import GENERATOR

_PROVISION = "Run `turnwire provision`."
# Other rights imply these, and they give no access to records.
_HARMLESS = {"DESCRIBE", "DESCRIBE_CONFIGS"}


class Login:
    """What the broker shows one user of a namespace.

    Raises:
        SetupError: The user cannot log in.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.admin = Admin(settings)
        self.partitions = {
            name: len(topic.partitions)
            for name, topic in self.admin.metadata().topics.items()
            if name.startswith(f"{settings.namespace}.")
        }
        self.acls = {
            (operation, topic)
            for topic, operations in self.admin.own_operations(self.partitions).items()
            for operation in operations
        }

    def principal(self, config: Config) -> str:
        """By its user name or, as certificates and tokens have none here, by its rights."""
        for principal in config.principals:
            if config.user(principal) == self.settings.kafka_username:
                return principal
        return min(config.principals, key=lambda p: len(_expected(config, p) ^ self.acls))


def check_alone(login: Login) -> Verdict:
    """With no configuration to compare with, list the rights."""
    if held := _in_words({acl for acl in login.acls if acl[0] not in _HARMLESS}):
        return Verdict("ok", "rights", held)
    problem = f"None in the namespace {login.settings.namespace!r}. Check TURNWIRE_NAMESPACE."
    return Verdict("failed", "rights", f"{problem} {_PROVISION}")


def check_acls(login: Login, config: Config, principal: str) -> Iterator[Verdict]:
    subject, expected = f"rights of {principal}", _expected(config, principal)
    missing = expected - login.acls
    surplus = {acl for acl in login.acls - expected if acl[0] not in _HARMLESS}
    advice = _PROVISION if config.kafka.manage_acls else "Its rights are kept outside Turnwire."
    if missing:
        detail = f"It cannot {_in_words(missing)}: the topic or the right is missing."
        yield Verdict("failed", subject, f"{detail} {advice}")
    if surplus and not config.kafka.manage_acls:
        detail = f"kafka.manage_acls is false, and it can also {_in_words(surplus)}."
        yield Verdict("skipped", subject, f"{detail} {WITHOUT_ACLS}")
    elif surplus:
        yield Verdict("failed", subject, f"It should not {_in_words(surplus)}. {_PROVISION}")
    if not missing and not surplus:
        yield Verdict("ok", subject, "exactly those of the configuration")


def check_topics(logins: dict[str, Login], config: Config) -> Iterator[Verdict]:
    counts = {name: n for login in logins.values() for name, n in login.partitions.items()}
    problems = [
        partitions_problem(topic, counts[topic.name])
        for topic in layout.topics(config)
        if counts.get(topic.name, topic.partitions) != topic.partitions
    ]
    if (generator := logins.get(GENERATOR)) and (state := config.names.state) in counts:
        try:
            settings = generator.admin.topic_settings([state])[state]
        except SetupError as error:
            problems.append(f"{error} {_PROVISION}")
        else:
            takes = int(settings.get("max.message.bytes") or config.kafka.max_record_bytes)
            if takes < config.kafka.max_record_bytes:
                problems.append(f"{state} takes {takes} bytes. Set kafka.max_record_bytes to that.")
            if (policy := settings["cleanup.policy"]) != "compact":
                problems.append(f"{state} has cleanup.policy={policy}, not compact. {_PROVISION}")
    for principal, login in logins.items():
        limit, wanted = login.settings.limits.record, config.kafka.max_record_bytes
        if limit != wanted and principal != GENERATOR:
            problems.append(
                f"TURNWIRE_KAFKA_MAX_RECORD_BYTES of {principal} is {limit}, "
                f"but kafka.max_record_bytes is {wanted}. {_PROVISION}"
            )
    yield from (Verdict("failed", "topics", problem) for problem in problems)
    if counts and not problems:
        yield Verdict("ok", "topics", f"{len(counts)} have the right number of partitions")


def _expected(config: Config, principal: str) -> set[tuple[str, str]]:
    acls = layout.acls_of(config, principal)
    return {(acl.operation, acl.name) for acl in acls if acl.resource == "TOPIC"}


def _in_words(acls: set[tuple[str, str]]) -> str:
    words = [f"{operation.lower().replace('_', ' ')} {topic}" for operation, topic in acls]
    return some(sorted(words))
