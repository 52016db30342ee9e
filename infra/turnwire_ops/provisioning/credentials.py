"""Each principal's variables, and the folder of `<principal>.env` files that holds them."""

import re
import secrets
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from turnwire.errors import SetupError
from turnwire.runtime.settings import KafkaSettings, read_env_file
from turnwire_ops.files import write_private
from turnwire_schemas.config import Config
from turnwire_schemas.limits import MAX_RECORD_BYTES

Variables = dict[str, str]
Credentials = dict[str, Variables]
"""By principal, and by `operator.<name>` for the people who use the console."""
Scram = Literal["SCRAM-SHA-256", "SCRAM-SHA-512"]
Passwords = Literal["auto", "SCRAM-SHA-256", "SCRAM-SHA-512", "none"]
"""The kind of password that principals get. `auto` is the admin's own kind, if that is SCRAM."""

PASSWORD = "TURNWIRE_KAFKA_PASSWORD"
API_KEY = "TURNWIRE_API_KEY"
_RECORD_LIMIT = "TURNWIRE_KAFKA_MAX_RECORD_BYTES"
_MASKED = "TURNWIRE_MASKED"
_MECHANISM = "TURNWIRE_KAFKA_MECHANISM"
_REGION = "TURNWIRE_KAFKA_AWS_REGION"
_LOGINS = ("aws_region", "token_file", "username", "cert_file")
"""Each way to log in, by the variable that chooses it. The first that is set counts."""


def holders(config: Config) -> list[str]:
    return [*config.principals, *(f"operator.{name}" for name in config.gateway.operators)]


def identity(config: Config, holder: str) -> Variables:
    """The variables that follow from the configuration alone."""
    kind, _, name = holder.partition(".")
    variables = {"TURNWIRE_NAMESPACE": config.namespace}
    if kind == "client":
        variables["TURNWIRE_CLIENT"] = name
    if kind != "operator" and config.kafka.max_record_bytes != MAX_RECORD_BYTES:
        variables[_RECORD_LIMIT] = str(config.kafka.max_record_bytes)
    if kind in ("executor", "results"):
        # What `Results` needs: whose calls it finishes, and the names of the secrets to mask.
        variables["TURNWIRE_EXECUTOR"] = name
        if secret_names := config.executors[name].secrets:
            variables[_MASKED] = ",".join(secret_names)
    return variables


def login_of(variables: Variables) -> str | None:
    return next((way for way in _LOGINS if f"TURNWIRE_KAFKA_{way.upper()}" in variables), None)


def admins_login(admin: KafkaSettings) -> str | None:
    return next((way for way in _LOGINS if getattr(admin, f"kafka_{way}")), None)


def kind_of_password(config: Config, chosen: Passwords, *, auto: Scram | None) -> Scram | None:
    if chosen == "auto":
        return auto if config.kafka.manage_users else None
    if chosen != "none" and not config.kafka.manage_users:
        raise SetupError(f"--passwords {chosen} makes users, but kafka.manage_users is false.")
    return None if chosen == "none" else chosen


def has_api_key(holder: str) -> bool:
    return holder.startswith(("client.", "operator."))


def holds_password(config: Config, principal: str, known: Credentials) -> bool:
    held = known.get(principal, {})
    return PASSWORD in held and held.get("TURNWIRE_KAFKA_USERNAME") == config.user(principal)


def issue(
    config: Config,
    holder: str,
    *,
    admin: KafkaSettings,
    scram: Scram | None,
    known: Variables,
    rotate: bool,
) -> Variables:
    """Bring one holder's variables up to date. Its secrets stay unless `rotate` is set."""
    variables = {k: v for k, v in known.items() if not (rotate and k in (PASSWORD, API_KEY))}
    variables.pop(_RECORD_LIMIT, None)
    variables.pop(_MASKED, None)
    variables |= identity(config, holder)
    if holder in config.principals and scram:
        variables.pop(_REGION, None)
        variables |= _address(admin)
        variables |= {_MECHANISM: scram, "TURNWIRE_KAFKA_USERNAME": config.user(holder)}
        variables.setdefault(PASSWORD, secrets.token_hex(24))
    elif holder in config.principals:
        variables = _with_login_from_elsewhere(variables, admin)
        if PASSWORD in known:
            variables[PASSWORD] = known[PASSWORD]
    if has_api_key(holder):
        variables.setdefault(API_KEY, secrets.token_hex(24))
    return variables


def _address(admin: KafkaSettings) -> Variables:
    variables = {"TURNWIRE_KAFKA_BOOTSTRAP": admin.kafka_bootstrap}
    if admin.uses_tls:
        variables["TURNWIRE_KAFKA_TLS"] = "true"
    if admin.kafka_ca_file:
        variables["TURNWIRE_KAFKA_CA_FILE"] = str(admin.kafka_ca_file.absolute())
    return variables


def _with_login_from_elsewhere(variables: Variables, admin: KafkaSettings) -> Variables:
    """A principal is taken to log in the admin's way, until its file says otherwise."""
    if login_of(variables) not in (None, admins_login(admin)):
        return _address(admin) | variables  # Another way to log in has another listener.
    if admin.kafka_aws_region:
        variables = variables | {_REGION: admin.kafka_aws_region}
    elif admins_login(admin) == "username" and not login_of(variables):
        variables = {_MECHANISM: admin.kafka_mechanism} | variables
    return variables | _address(admin)


def read_folder(folder: Path) -> Credentials:
    return {file.stem: read_env_file(file) for file in sorted(folder.glob("*.env"))}


def write_folder(folder: Path, credentials: Credentials) -> None:
    for holder, variables in credentials.items():
        lines = [f"{name}={_quoted(value)}\n" for name, value in variables.items()]
        write_private(folder / f"{holder}.env", "".join(lines))


def _quoted(value: str) -> str:
    """Only where it would be misread, because Docker and kubectl keep the quotes."""
    if not re.search(r"""^[\s'"]|\s$|\s#|[\r\n]""", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def remove_others(folder: Path, namespace: str, current: Collection[str]) -> None:
    """Remove the files of the namespace's former clients, executors and operators."""
    for holder, variables in read_folder(folder).items():
        is_ours = variables.get("TURNWIRE_NAMESPACE") == namespace
        is_issued = holder.startswith(("client.", "executor.", "results.", "operator."))
        if is_ours and is_issued and holder not in current:
            (folder / f"{holder}.env").unlink()
