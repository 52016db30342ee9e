"""Which of the parent's variables a child process is given."""

import os
from collections.abc import Iterable

from turnwire.errors import SetupError

_BASICS = {
    *("PATH", "HOME", "TMPDIR", "TZ", "LANG", "LANGUAGE", "PYTHONPATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    "NODE_EXTRA_CA_CERTS",
}


def basics(*prefixes: str) -> dict[str, str]:
    """What any program needs, and the variables that start with one of `prefixes`."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name in _BASICS or name.startswith(("LC_", *prefixes))
    }
    if paths := env.get("PYTHONPATH"):
        # The child may run in another folder.
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    return env


def declared(names: Iterable[str], *, key: str) -> dict[str, str]:
    """The variables that the configuration names at `key`. Each must be set."""
    values = {name: os.environ.get(name, "") for name in names}
    if missing := [name for name, value in values.items() if not value]:
        raise SetupError(f"{key}: set {' and '.join(missing)} in the environment.")
    return values
