"""A replay as a test's assertion."""

from pathlib import Path

from turnwire_ops.replay import wording
from turnwire_ops.replay.export import replay_export
from turnwire_ops.replay.report import TurnReport

_SHOWN_TURNS = 20


def failure_of(file: Path, config: Path, *, agent: str | None, same_replies: bool) -> str | None:
    """Replay an export. Return what a person needs to read if it did not go as recorded."""
    faulty: list[TurnReport] = []
    skipped: list[TurnReport] = []

    def keep(turn: TurnReport) -> None:
        is_faulty = turn.verdict in ("different", "error") or (same_replies and turn.reply_changed)
        kept = faulty if is_faulty else skipped
        if (is_faulty or turn.verdict == "skipped") and len(kept) < _SHOWN_TURNS:
            kept.append(turn)

    totals = replay_export(file, config, keep, agent=agent)
    if not (faulty or totals.exit_code):
        return None
    details = [text for turn in faulty or skipped for text in wording.of_turn(turn)]
    return "\n".join([f"{file} does not replay as recorded.", *details, *wording.of_totals(totals)])
