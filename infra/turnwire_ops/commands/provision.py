"""`turnwire provision`"""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from turnwire.errors import SetupError
from turnwire.runtime.config import load_config
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.provisioning.credentials import Passwords, holders, kind_of_password
from turnwire_ops.provisioning.export import as_json, as_script
from turnwire_ops.provisioning.plan import NO_ACLS, NO_USERS
from turnwire_ops.state_folder import DEFAULT_CONFIG
from turnwire_ops.terminal import line, out

_STYLES = {"+": "green", "~": "yellow", "-": "red"}


def provision(
    *,
    config: Path = DEFAULT_CONFIG,
    plan: bool = False,
    export: bool = False,
    format: Literal["sh", "json"] = "sh",
    credentials: Path = Path("credentials"),
    rotate: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    passwords: Passwords = "auto",
) -> None:
    """Create or reconcile topics, users and rights. It never deletes data.

    It connects as a Kafka admin, with the TURNWIRE_KAFKA_* variables, and is safe to repeat. It
    removes the rights that a present or former principal should not have. Other users' rights, deny
    rules, rules on wider patterns and a different replication are kept.

    Args:
        config: The configuration file.
        plan: Show what would change, and change nothing.
        export: Print everything for another cluster's admin, without connecting.
        format: Of the export: a script that calls Kafka's own tools, or data.
        credentials: The folder that holds each principal's variables.
        rotate: A principal or `operator.NAME` to give new secrets, or `all`. It can be repeated.
        passwords: The kind that principals get. `auto` is the admin's own if that is SCRAM,
            and otherwise `none`.
    """
    wanted = load_config(config)
    if export:
        if plan or rotate:
            raise SetupError("--export does not connect, so it cannot --plan or --rotate.")
        scram = kind_of_password(wanted, passwords, auto="SCRAM-SHA-256")
        write = as_script if format == "sh" else as_json
        print(write(wanted, scram))
        for is_made, warning in ((scram, NO_USERS), (wanted.kafka.manage_acls, NO_ACLS)):
            if not is_made:
                print(f"Warning: {warning}", file=sys.stderr)
        return

    # An export works without the `admin` extra.
    from turnwire_ops.provisioning.reconcile import Reconciliation

    reconciliation = Reconciliation(
        wanted,
        KafkaSettings.read(),
        folder=credentials,
        rotate=holders(wanted) if "all" in rotate else rotate,
        passwords=passwords,
    )
    changes = list(reconciliation.plan.changes())
    for change in changes:
        out.print(line(change, _STYLES[change[0]]))
    for note in reconciliation.plan.notes:
        out.print(line(f"Note: {note}", "dim"))
    if not plan:
        reconciliation.apply()
    for warning in reconciliation.plan.warnings:
        out.print(line(f"Warning: {warning}", "yellow"))
    if plan:
        out.print(f"Changes to make: {len(changes)}.")
    else:
        out.print(f"Changes made: {len(changes)}. The credentials are in {credentials}.")
