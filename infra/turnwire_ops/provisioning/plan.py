"""The difference between a cluster and a configuration. No plan deletes a topic or a record."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from turnwire.errors import SetupError
from turnwire_ops.provisioning import inherited, layout
from turnwire_ops.provisioning.layout import DEFAULT_REPLICATION, Acl, Topic
from turnwire_schemas.config import Config

WITHOUT_ACLS = (
    "Unless the cluster enforces the same rights some other way, nothing keeps principals apart: "
    "any client or executor can read every conversation, and forge requests, approvals, calls "
    "and results."
)
NO_ACLS = (
    f"No ACLs are made. {WITHOUT_ACLS} "
    "`turnwire provision --export --format json` lists the rights that each needs."
)
NO_USERS = (
    "No users are made. Principals that share a login share its rights, so each of them can read "
    "and forge the others' records."
)


@dataclass(frozen=True, slots=True)
class FoundTopic:
    partitions: int
    replication: int
    settings: dict[str, str]


@dataclass(frozen=True, slots=True)
class Found:
    """What a cluster holds of one namespace."""

    brokers: list[str]
    topics: dict[str, FoundTopic]
    acls: set[Acl]


@dataclass(slots=True)
class Plan:
    replication: int
    new_topics: list[Topic] = field(default_factory=list)
    new_settings: dict[str, dict[str, str]] = field(default_factory=dict)
    new_passwords: list[str] = field(default_factory=list)
    """The principals whose password will be set."""
    new_api_keys: list[str] = field(default_factory=list)
    grants: list[Acl] = field(default_factory=list)
    revocations: list[Acl] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What differs from the configuration, and is left as it is."""
    warnings: list[str] = field(default_factory=list)
    """The guarantees that this cluster, or this way of provisioning it, weakens."""

    def changes(self) -> Iterator[str]:
        for topic in self.new_topics:
            size = f"partitions {topic.partitions}, replication {self.replication}"
            yield f"+ topic {topic.name} ({size})"
        for name, settings in self.new_settings.items():
            yield f"~ topic {name}: {', '.join(map('='.join, settings.items()))}"
        yield from (f"+ password for {principal}" for principal in self.new_passwords)
        yield from (f"+ API key for {holder}" for holder in self.new_api_keys)
        yield from (f"+ {acl}" for acl in self.grants)
        yield from (f"- {acl}" for acl in self.revocations)


def compare(config: Config, found: Found) -> Plan:
    """Plan the topics and ACLs.

    Raises:
        SetupError: The configuration asks for something that cannot be done safely.
    """
    brokers = len(found.brokers)
    plan = Plan(config.kafka.replication_factor or min(DEFAULT_REPLICATION, brokers))
    check_copies(config, plan.replication)
    _compare_topics(config, found, plan)
    if config.kafka.manage_acls:
        _compare_acls(config, found.acls, plan)
    else:
        plan.warnings.append(NO_ACLS)
    if plan.new_topics and plan.replication > brokers:
        raise SetupError(
            f"kafka.replication_factor is {plan.replication}, "
            f"but the number of brokers that are up is {brokers}."
        )
    return plan


def check_copies(config: Config, replication: int) -> None:
    least = min(2, replication - 1)
    in_sync = config.kafka.overrides.get("min.insync.replicas")
    if in_sync and not least <= int(in_sync) <= replication:
        raise SetupError(
            f"kafka.topic_settings: min.insync.replicas is {in_sync}, with {replication} copies. "
            f"Write {max(least, 1)}: more than there are copies stops all writing, and with fewer "
            "the loss of one broker loses acknowledged records."
        )


def partitions_problem(topic: Topic, partitions: int) -> str:
    return (
        f"{topic.name} has {partitions} partitions, but the configuration asks for "
        f"{topic.partitions}. A conversation's state and a call's claim are found by partition "
        "number. Restore `partitions`, or move to a new `namespace` with `turnwire export` and "
        "`turnwire import`."
    )


def _compare_topics(config: Config, found: Found, plan: Plan) -> None:
    wanted = {topic.name: topic for topic in layout.topics(config)}
    for name, topic in wanted.items():
        if (existing := found.topics.get(name)) is None:
            plan.new_topics.append(topic)
            continue
        if existing.partitions != topic.partitions:
            raise SetupError(partitions_problem(topic, existing.partitions))
        settings = topic.settings(existing.replication)
        if changed := {k: v for k, v in settings.items() if _differ(existing.settings.get(k), v)}:
            plan.new_settings[name] = changed
        for warning in inherited.check(topic, existing.replication, existing.settings):
            if warning not in plan.warnings:
                plan.warnings.append(warning)
        if config.kafka.replication_factor not in (None, existing.replication):
            plan.notes.append(
                f"{name} keeps replication {existing.replication}: "
                "change it with kafka-reassign-partitions."
            )
    for name in sorted(found.topics.keys() - wanted.keys()):
        plan.notes.append(f"{name} is no longer in the configuration. Its data is kept.")


def _differ(found: str | None, wanted: str) -> bool:
    """Kafka writes a value in its own way: 1 as 1.0, and False as false."""
    try:
        return float(found or "") != float(wanted)
    except ValueError:
        return (found or "").lower() != wanted.lower()


def _compare_acls(config: Config, found: set[Acl], plan: Plan) -> None:
    wanted = layout.acls(config)
    principals = _users_of_principals(config, found | wanted)
    plan.grants = sorted(wanted - found)
    for acl in sorted(found - wanted):
        if acl.user in principals:
            plan.revocations.append(acl)
        else:
            plan.notes.append(f"{acl}. That user is not a principal, so the right is kept.")


def _users_of_principals(config: Config, acls: Collection[Acl]) -> set[str]:
    """Past and present ones. Whatever its name, such a user holds a principal's group prefix."""
    return {
        acl.user
        for acl in acls
        if acl.user.startswith(f"{config.namespace}.")
        or (acl.resource == "GROUP" and acl.name.endswith(".") and acl.name.count(".") > 1)
    }
