"""Replays a whole file. Conversations run side by side, and are reported in the file's order."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from turnwire.errors import SetupError
from turnwire.runtime.config import load_config
from turnwire_ops.files import rereadable
from turnwire_ops.replay.conversation import ConversationReplay
from turnwire_ops.replay.models import Models, first_choices, served
from turnwire_ops.replay.report import Totals, TurnReport
from turnwire_ops.replay.tools import RecordedTools
from turnwire_ops.state_folder import DEFAULT_FOLDER, StateFolder
from turnwire_schemas.base import unknown
from turnwire_schemas.exports import Exported, ExportError, read_export
from turnwire_schemas.history import Setup

OnTurn = Callable[[TurnReport], None]


def replay_export(file: Path, config: Path, on_turn: OnTurn, *, agent: str | None = None) -> Totals:
    """Run every turn of an export against a configuration's agents and models.

    Args:
        file: What `turnwire export` wrote. `-` is the standard input.
        config: The configuration file.
        on_turn: Gets each turn's report.
        agent: Takes the turns whose own agent is not on record, or not in the configuration.

    Raises:
        SetupError: Either file cannot be used. No model has been asked then.
    """
    wanted = load_config(config)
    if agent is not None and agent not in wanted.agents:
        raise SetupError(f"--agent: {unknown('agent', agent, wanted.agents)}")
    logs = StateFolder(config.parent / DEFAULT_FOLDER).logs
    with _opened(file) as given, rereadable(given) as lines:
        setups = _checked(file, lines)
        lines.seek(0)
        with (
            served(wanted, project=config.parent, logs=logs) as resolved,
            # A loop of its own, which leaves that of a caller such as pytest-asyncio in place.
            asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner,
        ):
            tools = RecordedTools(resolved, setups)
            return runner.run(_replay(read_export(lines), tools, on_turn, agent))


def _opened(file: Path) -> BinaryIO:
    try:
        return (Path("/dev/stdin") if str(file) == "-" else file).open("rb")
    except OSError as error:
        raise SetupError(f"{file}: {error.strerror}.") from None


def _checked(file: Path, lines: BinaryIO) -> Iterable[Setup]:
    try:
        return {k: s for each in read_export(lines) for k, s in each.setups.items()}.values()
    except ExportError as error:
        raise SetupError(f"{file}: {error}") from None


async def _replay(
    conversations: Iterable[Exported], tools: RecordedTools, on_turn: OnTurn, agent: str | None
) -> Totals:
    totals, running = Totals(), deque[asyncio.Task[list[TurnReport]]]()
    # Twice the slots keep them busy while the oldest conversation holds the report up.
    most = 2 * sum(model.concurrency for model in first_choices(tools.config).values())

    async def report_oldest() -> None:
        for turn in await running[0]:
            totals.add(turn)
            on_turn(turn)
        running.popleft()

    async with Models.open(tools.config.models) as models:
        try:
            for exported in conversations:
                if models.is_one_down:
                    break
                replay = ConversationReplay(exported, tools, models, agent)
                running.append(asyncio.create_task(replay.run()))
                await asyncio.sleep(0)
                while running and (len(running) == most or running[0].done()):
                    await report_oldest()
            while running:
                await report_oldest()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
    totals.is_complete, totals.notes = not models.is_one_down, [*tools.notes]
    return totals
