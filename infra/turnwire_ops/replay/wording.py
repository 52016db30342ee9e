"""A replay's report, for a person."""

import json
from collections.abc import Iterator

from turnwire_ops.replay.report import Cost, Difference, Run, ShownCall, Totals, TurnReport
from turnwire_ops.terminal import line

_TEXT_CHARS = 300
_BEFORE_THE_CHANGE = 60
_MESSAGE_CHARS = 60


def of_turn(turn: TurnReport) -> Iterator[str]:
    """Its heading, and then its indented details."""
    message = line(turn.message, limit=_MESSAGE_CHARS).plain
    yield line(f"{turn.verdict:<10}{turn.conversation_id}, turn {turn.turn}: {message}").plain
    for name, value in _details(turn):
        yield line(f"  {name:<12}{value}").plain


def _details(turn: TurnReport) -> Iterator[tuple[str, str]]:
    if turn.reason:
        yield "why", turn.reason
    for task in turn.changed_tasks:
        yield "task", f"for {task.agent}"
        yield from _side_by_side(task.recorded, task.replayed)
    if turn.difference:
        yield from _of_difference(turn.difference)
    if turn.reply_changed:
        yield "reply", "changed"
        yield from _side_by_side(_ending(turn.recorded), _ending(turn.replayed))
    elif turn.replayed.failure and turn.verdict == "same":
        yield "fails", turn.replayed.failure
    if turn.replayed.cost.steps:
        yield "cost", _of_costs(turn.recorded.cost, turn.replayed.cost)


def _of_difference(difference: Difference) -> Iterator[tuple[str, str]]:
    yield "call", f"in step {difference.step} of {difference.agent}"
    yield from _side_by_side(_of_call(difference.recorded), _of_call(difference.replayed))
    if difference.problem:
        yield "why", difference.problem


def _of_call(call: ShownCall | None) -> str:
    if call is None:
        return "(no call)"
    return f"{call.tool}({json.dumps(call.arguments, ensure_ascii=False, sort_keys=True)})"


def _ending(run: Run) -> str:
    return run.reply or run.failure or "(still open)"


def _side_by_side(recorded: str, replayed: str) -> Iterator[tuple[str, str]]:
    """Of two long texts, the part where they begin to differ."""
    pairs = enumerate(zip(recorded, replayed, strict=False))
    alike = next((at for at, (a, b) in pairs if a != b), min(len(recorded), len(replayed)))
    is_hidden = alike > _TEXT_CHARS - _BEFORE_THE_CHANGE and recorded != replayed
    for name, text in (("  recorded", recorded), ("  replayed", replayed)):
        shown = f"…{text[alike - _BEFORE_THE_CHANGE :]}" if is_hidden else text
        yield name, line(shown, limit=_TEXT_CHARS).plain


def _of_costs(recorded: Cost, replayed: Cost) -> str:
    now, before = (
        f"{cost.input_tokens:,} tokens in, {cost.output_tokens:,} out, {cost.model_ms / 1000:.1f} s"
        for cost in (replayed, recorded)
    )
    return f"{now} (recorded: {before if recorded.steps else 'nothing'})"


def of_totals(totals: Totals) -> Iterator[str]:
    yield from (line(note).plain for note in totals.notes)
    if not totals.is_complete:
        yield "The replay stopped early, as a model is down."
    elif not (totals.same or totals.different):
        yield "No turn was compared."
    yield (
        f"Turns: {totals.same} same, {totals.different} different, {totals.skipped} skipped, "
        f"{totals.error} with errors. Changed replies: {totals.changed_replies}."
    )
    if totals.replayed.steps:
        yield f"The same turns took {_of_costs(totals.recorded, totals.replayed)}."
