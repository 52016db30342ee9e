"""The commands that run one service as this process. Each imports only its own service."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from pydantic import ValidationError

from turnwire.errors import SetupError
from turnwire.runtime.config import load_config
from turnwire.runtime.masking import Mask, names_in
from turnwire.runtime.process import serve
from turnwire_ops.rules_check import check_rules
from turnwire_ops.state_folder import DEFAULT_CONFIG
from turnwire_schemas.base import explain, unknown
from turnwire_schemas.config import McpConfig


def generator(*, config: Path = DEFAULT_CONFIG) -> None:
    """Run one generator, with the `generator` principal's credentials in the environment.

    Args:
        config: The configuration file.
    """
    from turnwire_generator.service import wire

    settings = load_config(config)
    check_rules(settings)
    serve("turnwire-generator", partial(wire, settings, config))


def executor(
    name: str,
    *,
    module: Annotated[list[str] | None, Parameter(negative=())] = None,
    mcp: str | None = None,
    config: Path = DEFAULT_CONFIG,
) -> None:
    """Run one executor, with its principal's credentials and its secrets in the environment.

    The variables that `TURNWIRE_SECRETS` names, separated by commas, are masked in all it writes.

    Args:
        name: The executor's name.
        module: The tools' module, by name or as the path of a `.py` file. `module:name` takes one
            function, list or object from it. Repeat it for several.
        mcp: An MCP server to serve instead, as the JSON of the configuration's `mcp` section.
        config: Where to look the executor up. It is read only if neither of those is given.
    """
    from turnwire_executor.served import Source, serve_modules
    from turnwire_executor.service import wire

    secrets = names_in(os.environ.get("TURNWIRE_SECRETS", ""))
    try:
        server = McpConfig.model_validate_json(mcp) if mcp else None
    except ValidationError as error:
        raise SetupError(f"--mcp: {explain(error)}") from None
    if not (module or server):
        executors = load_config(config).executors
        if name not in executors:
            raise SetupError(f"{config}: {unknown('executor', name, executors)}")
        entry = executors[name]
        module, server, secrets = entry.module, entry.mcp, [*secrets, *entry.secrets]
        os.chdir(config.parent)
        for variable, value in entry.env.items():
            os.environ.setdefault(variable, value)
    if server:
        from turnwire_executor.mcp_server import open_server

        source: Source = partial(open_server, server)
        secrets += server.secrets.values()
    elif module:
        source = partial(serve_modules, module)
    else:
        raise SetupError(f"{config}: executors.{name} has no `module`. Pass --module.")
    if missing := [secret for secret in secrets if secret not in os.environ]:
        raise SetupError(f"The secret {missing[0]} is declared, but not set.")
    mask = Mask(os.environ.get(secret, "") for secret in (*secrets, "TURNWIRE_KAFKA_PASSWORD"))
    serve(f"turnwire-executor-{name}", partial(wire, name, source, mask), mask=mask)
