"""Finds out which topic settings a cluster refuses, and what to write in `turnwire.yaml` instead.

A cluster words its refusal as it likes, and names one setting at most. So the settings are put to
it one at a time, in requests that only validate.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial

import yaml

from turnwire.errors import SetupError
from turnwire_ops.provisioning.admin import Admin
from turnwire_ops.provisioning.plan import Plan
from turnwire_schemas.config import DAY_S, KafkaConfig
from turnwire_schemas.limits import MIN_RECORD_BYTES
from turnwire_schemas.topic_settings import setting_problem

Settings = Mapping[str, str]
Ask = Callable[[Settings], str | None]
"""Why the cluster would refuse one topic these settings, if it would."""

_LIKELY_TAKEN = {
    "max.message.bytes": [MIN_RECORD_BYTES],
    "retention.ms": [3600 * 1000, DAY_S * 1000, 7 * DAY_S * 1000],
}
"""For the settings that have keys of their own: where to start looking for the cluster's bound."""


def check(admin: Admin, plan: Plan, config: KafkaConfig) -> None:
    """Raise a `SetupError` if the cluster would refuse any of the plan's topics or settings."""
    advice = _Advice(config)
    refused = admin.refused_topics(plan.new_topics, plan.replication)
    for topic in plan.new_topics:
        if topic.name in refused:
            ask = partial(admin.refusal_to_create, topic, plan.replication)
            advice.consider(topic.name, topic.settings(plan.replication), ask)
    for name, settings in plan.new_settings.items():
        advice.consider(name, settings, partial(admin.refusal_to_change, name))
    if advice.causes:
        raise SetupError(str(advice))


class _Advice:
    def __init__(self, config: KafkaConfig) -> None:
        self.causes: dict[str, str] = {}
        self._config = config
        self._keys: dict[str, int] = {}
        self._left_to_cluster: set[str] = set()
        self._seen: set[tuple[str, str]] = set()

    def consider(self, topic: str, settings: Settings, ask: Ask) -> None:
        if not (refusal := ask(settings)):
            return
        if not (culprits := _culprits(settings, ask)):
            raise SetupError(
                f"Kafka refuses {topic}, and no one setting is the cause: {refusal.rstrip('.')}. "
                "See `namespace`, `partitions`, kafka.replication_factor and kafka.topic_settings."
            )
        rest = {name: value for name, value in settings.items() if name not in culprits}
        for name, cause in culprits.items():
            if (name, value := settings[name]) not in self._seen:
                self._seen.add((name, value))
                self.causes.setdefault(name, f"{name}={value} on {topic}: {cause}")
                if problem := setting_problem(name, None):
                    raise SetupError(f"Kafka refuses {self.causes[name]}\nBut {problem}.")
                self._advise(name, value, _bound(name, value, rest, ask))

    def _advise(self, name: str, value: str, bound: int | None) -> None:
        config, keys = self._config, self._keys
        if bound is None:
            self._left_to_cluster.add(name)
        elif name == "max.message.bytes":
            keys["max_record_bytes"] = bound
        elif bound < int(value):
            keys["retention_s"] = min(config.retention_s, bound // 2000)  # Claims need twice that.
            if config.tokens_retention_s * 1000 > bound:
                keys["tokens_retention_s"] = bound // 1000
        else:
            for key in ("retention_s", "tokens_retention_s"):
                if getattr(config, key) * 1000 < bound:
                    keys[key] = math.ceil(bound / 1000)

    def __str__(self) -> str:
        section: dict[str, object] = dict(self._keys)
        if self._left_to_cluster:
            section["topic_settings"] = dict.fromkeys(sorted(self._left_to_cluster))
        lines = [
            "Kafka refuses these topic settings, so nothing was changed:",
            *(f"  {cause}" for cause in self.causes.values()),
            "Add this to turnwire.yaml. Null leaves a setting to the cluster.",
            yaml.safe_dump({"kafka": section}),
        ]
        return "\n".join(lines).rstrip()


def _culprits(settings: Settings, ask: Ask) -> dict[str, str]:
    """The settings that are refused, and why. A policy may also insist on some of the others."""
    bare: list[Settings] = [{}, *({name: value} for name, value in settings.items())]
    less = [{k: v for k, v in settings.items() if k != name} for name in settings]
    taken = next((each for each in [*bare, *less] if not ask(each)), None)
    if taken is None:
        return {}
    others = [(name, value) for name, value in settings.items() if name not in taken]
    return {name: cause for name, value in others if (cause := ask({**taken, name: value}))}


def _bound(name: str, refused: str, rest: Settings, ask: Ask) -> int | None:
    """The value nearest to the refused one that the cluster takes."""

    def takes(value: int) -> bool:
        return not ask({**rest, name: str(value)})

    if (good := next(filter(takes, _LIKELY_TAKEN.get(name, ())), None)) is None:
        return None
    bad = int(refused)
    while abs(good - bad) > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if takes(middle) else (good, middle)
    return good
