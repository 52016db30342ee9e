"""`turnwire replay`"""

import sys
import traceback
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from turnwire.errors import SetupError
from turnwire.runtime.logs import configure_logs
from turnwire_ops.local.signals import interrupt_on_signals
from turnwire_ops.replay import wording
from turnwire_ops.replay.export import replay_export
from turnwire_ops.replay.report import NOT_REPLAYED, Totals, TurnReport
from turnwire_ops.state_folder import DEFAULT_CONFIG
from turnwire_ops.terminal import out

_STYLES = {"same": "green", "different": "bold red", "skipped": "yellow", "error": "bold red"}


def replay(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    config: Path = DEFAULT_CONFIG,
    agent: str | None = None,
    json: bool = False,
) -> None:
    """Run an export's turns against a configuration's agents and models. No tool runs.

    The exit code is 0 if the calls are the same, whatever the replies. It is 1 if a call differs or
    a turn that had replied now fails, 2 if a turn could not be replayed or none was compared, and
    78 if a file cannot be used.

    Args:
        file: What `turnwire export` wrote. `-` is the standard input.
        config: The configuration file.
        agent: Takes the turns whose own agent is not on record, or not in the configuration.
        json: Print one JSON object, with `turns` and `totals`.
    """
    interrupt_on_signals()
    configure_logs("warning")  # To the standard error, and so out of the report.
    printer = _Json() if json else _Text()
    try:
        totals = replay_export(file, config, printer.turn, agent=agent)
    except (SetupError, ImportError):
        raise
    except Exception:  # Python's own exit code would say that the calls differ.
        traceback.print_exc()
        sys.exit(NOT_REPLAYED)
    printer.totals(totals)
    sys.exit(totals.exit_code)


class _Text:
    def turn(self, turn: TurnReport) -> None:
        heading, *details = wording.of_turn(turn)
        out.print(heading, style=_STYLES[turn.verdict])
        if details:
            out.print("\n".join(details))

    def totals(self, totals: Totals) -> None:
        out.print("\n".join(["", *wording.of_totals(totals)]))


class _Json:
    """One document, written as the turns come."""

    _START = '{"turns": ['

    def __init__(self) -> None:
        self._has_begun = False

    def turn(self, turn: TurnReport) -> None:
        before, self._has_begun = "," if self._has_begun else self._START, True
        print(before, turn.model_dump_json(ensure_ascii=True), sep="\n", end="", flush=True)

    def totals(self, totals: Totals) -> None:
        before = "" if self._has_begun else self._START
        print(f'{before}\n], "totals": {totals.model_dump_json(ensure_ascii=True)}}}')
