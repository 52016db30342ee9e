"""Who may call the gateway, and the Kafka credentials of the clients that it serves."""

import hashlib
import hmac
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import SecretStr

from turnwire.errors import SetupError
from turnwire.runtime.settings import Environment, KafkaSettings
from turnwire_schemas.config import Config
from turnwire_schemas.names import client_principal

_MIN_TOKEN_CHARS = 16

Role = Literal["client", "view", "approve"]


@dataclass(frozen=True, slots=True)
class Caller:
    """A client, or an operator with one of the other roles."""

    name: str
    role: Role


class Credentials:
    """Those of the configured clients and operators. One that has no file is not served.

    Raises:
        SetupError: A file is wrong, or there is none for any client.
    """

    def __init__(self, folder: Path, config: Config) -> None:
        self.clients: dict[str, KafkaSettings] = {}
        self._callers: dict[bytes, Caller] = {}
        for name in config.clients:
            if (file := folder / f"{client_principal(name)}.env").exists():
                self.clients[name] = _kafka_settings(file, name, config)
                self._admit(file, Caller(name, "client"))
        for name, operator in config.gateway.operators.items():
            if (file := folder / f"operator.{name}.env").exists():
                self._admit(file, Caller(name, operator.role))
        if not self.clients:
            raise SetupError(
                f"{folder} has no client.<name>.env for a configured client. "
                "Give --credentials, or run `turnwire provision`."
            )

    def caller(self, token: str) -> Caller | None:
        """Whose token it is. The time that this takes says nothing about any of them."""
        offered = _digest(token)
        matches = [who for key, who in self._callers.items() if hmac.compare_digest(key, offered)]
        return matches[0] if matches else None

    def _admit(self, file: Path, caller: Caller) -> None:
        token = _Token.read(file).api_key.get_secret_value()
        if len(token) < _MIN_TOKEN_CHARS:
            raise SetupError(f"{file}: TURNWIRE_API_KEY needs {_MIN_TOKEN_CHARS} characters.")
        if other := self.caller(token):
            raise SetupError(f"{file}: TURNWIRE_API_KEY is also the token of {other.name!r}.")
        self._callers[_digest(token)] = caller


class _Token(Environment):
    api_key: SecretStr = SecretStr("")


def _kafka_settings(file: Path, client: str, config: Config) -> KafkaSettings:
    known = {"client": client, "namespace": config.namespace}
    if bootstrap := os.environ.get("TURNWIRE_KAFKA_BOOTSTRAP"):
        known["kafka_bootstrap"] = bootstrap
    settings = KafkaSettings.read(file).model_copy(update=known)
    return settings.with_record_limit(config.kafka.max_record_bytes)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
