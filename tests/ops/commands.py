"""Runs the `turnwire` command as a user does, with none of the test run's own settings."""

import subprocess
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from turnwire.settings import KafkaSettings
from turnwire_ops.local.environment import basics
from turnwire_schemas.config import Config

TURNWIRE = [sys.executable, "-m", "turnwire_ops"]


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    return basics("HF_", "XDG_", "UV_", "PIP_") | dict(extra or {})


def turnwire(
    *arguments: object, cwd: Path, env: Mapping[str, str] | None = None, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    command = [*TURNWIRE, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=environment(env), input=stdin, capture_output=True, text=True
    )


def variables_of(settings: KafkaSettings) -> dict[str, str]:
    assert settings.kafka_username and settings.kafka_password
    return {
        "TURNWIRE_KAFKA_BOOTSTRAP": settings.kafka_bootstrap,
        "TURNWIRE_KAFKA_USERNAME": settings.kafka_username,
        "TURNWIRE_KAFKA_PASSWORD": settings.kafka_password.get_secret_value(),
    }


def new_config(**sections: Any) -> Config:
    """A small configuration in a namespace of its own."""
    defaults = {
        "namespace": f"t{uuid.uuid4().hex[:8]}",
        "partitions": 2,
        "models": {"main": {"local": "smollm2"}},
        "agents": {"librarian": {"model": "main", "tools": ["library.*"]}},
        "executors": {"library": {"module": "turnwire_tools.library"}},
    }
    return Config.model_validate(defaults | sections)


def changed(config: Config, **sections: Any) -> Config:
    return Config.model_validate(config.model_dump() | sections)


def write_config(folder: Path, config: Config) -> Path:
    path = folder / "turnwire.yaml"
    path.write_text(yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))
    return path
