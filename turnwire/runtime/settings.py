"""The environment variables that connect a process to Kafka."""

import os
import re
import ssl
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from dotenv.parser import parse_stream
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from turnwire.errors import SetupError
from turnwire.runtime import oauth
from turnwire_schemas.limits import MAX_RECORD_BYTES, MIN_RECORD_BYTES, Limits
from turnwire_schemas.names import DEFAULT_NAMESPACE, Name, Names

IDLE_MS = 180_000
"""A connection is closed after this long unused. Azure drops one after 240 s, without a word."""


def read_env_file(path: Path) -> dict[str, str]:
    """The variables that a file of `NAME=value` lines gives a value."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            entries = list(parse_stream(file))
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path}: it is not UTF-8.") from None
    for entry in entries:
        text, line = entry.original
        if entry.error or "\0" in text or "=" in (entry.key or ""):
            line += text.count("\n", 0, len(text) - len(text.lstrip()))
            raise SetupError(f"{path}: line {line} is not NAME=value.")
    variables = {entry.key: entry.value for entry in entries}
    return {name: value for name, value in variables.items() if name and value}


class Environment(BaseModel):
    """Settings that come from variables named `TURNWIRE_<FIELD>`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def read(cls, env_file: Path | str | None = None) -> Self:
        """Read the process's variables or, if a file of `NAME=value` lines is given, only that."""
        return cls.of(os.environ if env_file is None else read_env_file(Path(env_file)))

    @classmethod
    def of(cls, variables: Mapping[str, str]) -> Self:
        """Take these variables and no others. An empty one counts as unset."""
        given = {name: variables.get(f"TURNWIRE_{name.upper()}") for name in cls.model_fields}
        try:
            return cls.model_validate({name: value for name, value in given.items() if value})
        except ValidationError as error:
            problems = [
                "".join(f"TURNWIRE_{name}: ".upper() for name in item["loc"][:1]) + item["msg"]
                for item in error.errors()
            ]
            raise SetupError("; ".join(problems).replace("Value error, ", "")) from None


class KafkaSettings(Environment):
    """One principal's way into Kafka."""

    namespace: Name = DEFAULT_NAMESPACE
    client: Name = "default"
    """The client that these credentials belong to, if they are a client's."""
    kafka_bootstrap: str
    """`host:port`, or several separated by commas."""
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_mechanism: Literal["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"] = "SCRAM-SHA-256"
    kafka_token_file: FilePath | None = None
    """An OAUTHBEARER token, read anew for each connection, in place of a password."""
    kafka_oauth_extensions: dict[str, str] = {}
    """Sent with the token: `name=value`, or several separated by commas."""
    kafka_aws_region: str | None = Field(default=None, pattern=r"^[a-z]+(-[a-z]+)+-\d+$")
    """Log in to Amazon MSK in this region with IAM, in place of a password."""
    kafka_tls: bool = False
    """Use TLS. A CA file, a certificate or IAM implies it."""
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    """The client certificate for mutual TLS."""
    kafka_key_file: FilePath | None = None
    kafka_max_record_bytes: int = Field(default=MAX_RECORD_BYTES, ge=MIN_RECORD_BYTES)
    """`kafka.max_record_bytes`, for a process that has no `turnwire.yaml`."""

    @field_validator("kafka_oauth_extensions", mode="before")
    @classmethod
    def _split_extensions(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        pairs = [re.fullmatch(r"\s*([A-Za-z]+)\s*=\s*([!-~]+)\s*", p) for p in value.split(",")]
        if not all(pairs):
            raise ValueError("write `name=value,name=value`, with only letters in a name")
        return {pair[1]: pair[2] for pair in pairs if pair}

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if (self.kafka_username is None) != (self.kafka_password is None):
            raise ValueError("set both TURNWIRE_KAFKA_USERNAME and TURNWIRE_KAFKA_PASSWORD")
        if self.kafka_oauth_extensions and not self.kafka_token_file:
            raise ValueError("TURNWIRE_KAFKA_OAUTH_EXTENSIONS needs TURNWIRE_KAFKA_TOKEN_FILE")
        if self.kafka_aws_region and (self.kafka_username or self.kafka_token_file):
            raise ValueError(
                "TURNWIRE_KAFKA_AWS_REGION logs in with IAM: set no user name or token file with it"
            )
        if self.kafka_aws_region and not oauth.can_sign_for_msk():
            raise ValueError(
                "TURNWIRE_KAFKA_AWS_REGION needs an extra. "
                "In Turnwire's folder: pip install '.[msk]'"
            )
        return self

    def with_record_limit(self, max_record_bytes: int) -> Self:
        return self.model_copy(update={"kafka_max_record_bytes": max_record_bytes})

    @property
    def limits(self) -> Limits:
        return Limits(self.kafka_max_record_bytes)

    @property
    def tokens(self) -> oauth.TokenProvider | None:
        """None unless the login is OAUTHBEARER."""
        if self.kafka_aws_region:
            return oauth.TokenProvider(partial(oauth.msk_token, self.kafka_aws_region), {})
        if self.kafka_token_file:
            read = partial(oauth.token_in, self.kafka_token_file)
            return oauth.TokenProvider(read, self.kafka_oauth_extensions)
        return None

    @property
    def who(self) -> str:
        """The user, as far as it is known here."""
        if self.kafka_aws_region:
            return "this process's IAM identity"
        if file := self.kafka_token_file or (not self.kafka_username and self.kafka_cert_file):
            return f"the user of {file}"
        return self.kafka_username or "an anonymous user"

    @property
    def names(self) -> Names:
        return Names(self.namespace)

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.kafka_bootstrap.split(",")]

    @property
    def uses_tls(self) -> bool:
        implied = self.kafka_ca_file or self.kafka_cert_file or self.kafka_aws_region
        return bool(self.kafka_tls or implied)

    @property
    def security_protocol(self) -> str:
        transport = "SSL" if self.uses_tls else "PLAINTEXT"
        return f"SASL_{transport}" if self.kafka_username or self.tokens else transport

    def connection(self) -> dict[str, Any]:
        """The arguments that connect any aiokafka producer, consumer or admin client."""
        tokens, password = self.tokens, self.kafka_password
        return {
            "bootstrap_servers": self.servers,
            "security_protocol": self.security_protocol,
            "ssl_context": self._ssl_context() if self.uses_tls else None,
            "sasl_mechanism": "OAUTHBEARER" if tokens else self.kafka_mechanism,
            "sasl_plain_username": self.kafka_username,
            "sasl_plain_password": password.get_secret_value() if password else None,
            "sasl_oauth_token_provider": tokens,
            "connections_max_idle_ms": IDLE_MS,
            "metadata_max_age_ms": IDLE_MS,
        }

    def _ssl_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.kafka_ca_file)
        if self.kafka_cert_file:
            context.load_cert_chain(self.kafka_cert_file, self.kafka_key_file)
        return context


class ServiceSettings(Environment):
    """What tells one replica of a service from another."""

    instance: str | None = None
    """A name that is unique and survives restarts. It lets a replica resume with no rebalance."""
    http_host: str = "127.0.0.1"
    http_port: int = 0
    """For `/healthz`, `/readyz` and `/metrics`, and the gateway's API. 0 picks a free port."""
    cache_dir: Path | None = None
    """This replica's own folder for its SQLite cache. Without one, each start rebuilds it."""
    drain_s: float = Field(default=20, ge=0, allow_inf_nan=False)
    """How long a stopping executor waits for its calls, once it has handed its partitions over."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
