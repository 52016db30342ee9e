"""Replays a conversation's turns. Each starts from its recorded history."""

import os
from collections import defaultdict
from fnmatch import fnmatchcase

from turnwire_generator.conversation import Address, Conversation, Ticket, portable
from turnwire_generator.conversation.fitting import preamble_of
from turnwire_generator.conversation.offering import SEARCH
from turnwire_generator.conversation.state import MAIN, Finding, Turn
from turnwire_generator.models import ModelError
from turnwire_generator.prompt import Opening, Summary
from turnwire_ops.replay.memory import Histories, InMemory
from turnwire_ops.replay.models import Models
from turnwire_ops.replay.recorded import RecordedTurn, turns_of
from turnwire_ops.replay.report import TurnReport
from turnwire_ops.replay.tools import RecordedTools, StandIns, bare
from turnwire_ops.replay.turn import TurnReplay
from turnwire_schemas.base import unknown
from turnwire_schemas.exports import Exported
from turnwire_schemas.history import SUMMARIES

_NO_STEP = "It has no step on record, and so no agent."
_NO_OPENING = (
    "It was stored in format version 1, or given as history, so the record lacks its tools, "
    "its instructions and its agent."
)


class ConversationReplay:
    """`agent` takes the turns whose own is not on record, or not in the configuration."""

    def __init__(
        self, exported: Exported, tools: RecordedTools, models: Models, agent: str | None
    ) -> None:
        self._exported = exported
        self._tools = tools
        self._models = models
        self._agent = agent
        client = next(iter(tools.config.clients))
        self._address = Address(client, exported.conversation.conversation_id)
        self._stored: Histories = defaultdict(dict)
        for entry in exported.conversation.entries:
            if entry.thread in (MAIN, SUMMARIES):
                self._stored[entry.thread][entry.index] = portable.message_of(entry)
        self._summary: tuple[int, Summary] | None = None
        self._finding: Finding | None = None
        """Both are what the replay has made of the model's window. No turn pays for them again."""

    async def run(self) -> list[TurnReport]:
        turns = turns_of(self._exported)
        return [await self._report(turn) for turn in turns if not self._models.is_one_down]

    async def _report(self, turn: RecordedTurn) -> TurnReport:
        report = _as_recorded(self._address.conversation_id, turn)
        agents = self._tools.config.agents
        agent = report.agent if report.agent in agents else self._agent
        if agent is None and report.agent:
            problem = unknown("agent", report.agent, agents)
            report.verdict, report.reason = "error", f"{problem} `--agent` names one in its place."
        elif agent is None:
            lack = _NO_STEP if turn.entries[0].turn else _NO_OPENING
            report.verdict, report.reason = "skipped", f"{lack} `--agent` names one to try it with."
        elif not report.agent and self._tools.lacks_all_for(agent):
            report.verdict = "skipped"
            report.reason = f"No turn of the export has the schemas of {agent}'s tools."
        else:
            report.agent = agent
            await self._replay(turn, agent, report)
        return report

    async def _replay(self, turn: RecordedTurn, agent: str, report: TurnReport) -> None:
        core = self._opened(turn, agent)
        try:
            await TurnReplay(core, turn, report).run(self._models.ask)
        except ModelError as error:
            report.verdict, report.reason = "error", str(error)
        replies = report.recorded.reply, report.replayed.reply
        report.reply_changed = replies[1] is not None and replies[0] != replies[1]
        self._finding, at = core.state.finding, core.state.summarized
        summary = core.histories[SUMMARIES].get(at)
        if isinstance(summary, Summary) and at <= turn.entries[0].index:
            self._summary = at, summary

    def _opened(self, turn: RecordedTurn, agent: str) -> InMemory:
        """A core in the state that the turn had before its first step."""
        stand_ins = self._tools.stand_ins(agent, (*dict.fromkeys(s.setup for s in turn.steps()),))
        core = InMemory(self._address, *stand_ins)
        first = next((entry for entry in turn.entries if entry.step), None)
        # Notes may have come between its message and its first step.
        length, summarized = turn.entries[0].index + 1, 0
        if first and first.step and turn.entries[0].turn:
            length, summarized = first.step.end or first.index, first.step.summary
        core.histories[MAIN] = {at: m for at, m in self._stored[MAIN].items() if at < length}
        core.histories[SUMMARIES] = dict(self._stored[SUMMARIES])
        if self._summary and self._summary[0] > summarized:
            summarized, core.histories[SUMMARIES][self._summary[0]] = self._summary
        opening = getattr(core.histories[MAIN][turn.entries[0].index], "turn", None)
        core.state = Conversation(
            length=length,
            preamble=len(preamble_of([*core.histories[MAIN].values()])),
            summarized=summarized if stand_ins.config.agents[agent].summarize else 0,
            finding=self._finding,
            turn=_turn(opening or Opening("", 0), agent, _narrowing(turn, agent, stand_ins)),
        )
        return core


def _as_recorded(conversation_id: str, turn: RecordedTurn) -> TurnReport:
    first, step = turn.entries[0], next(turn.steps(), None)
    setup = turn.setups.get(step.setup) if step and first.turn else None
    report = TurnReport(
        conversation_id=conversation_id,
        turn=turn.number,
        request_id=first.turn.request_id if first.turn else None,
        message=first.content,
        agent=setup.agent if setup else None,
    )
    for step in turn.steps():
        report.recorded.cost.add(step.input_tokens, step.output_tokens, step.duration_ms)
    if turn.ending and turn.ending.failed:
        report.recorded.failure = turn.ending.content
    elif turn.ending:
        report.recorded.reply = turn.ending.content
    return report


def _turn(opening: Opening, agent: str, narrowed_to: tuple[str, ...] | None) -> Turn:
    traceparent = f"00-{os.urandom(16).hex()}-{os.urandom(8).hex()}-00"
    return Turn(
        Ticket(opening.request_id or "replay", opening.received_at, traceparent, agent=agent),
        instructions=opening.instructions,
        narrowed_to=narrowed_to,
        response_schema=opening.response_schema,
        client_tools=opening.client_tools,
        must_call=opening.must_call,
        sampling=opening.sampling,
    )


def _narrowing(turn: RecordedTurn, agent: str, stand_ins: StandIns) -> tuple[str, ...] | None:
    """The request's `tools`, by name. They may name executors, which the export does not."""
    opening, step = turn.entries[0].turn, next(turn.steps(), None)
    if opening is None or opening.tools is None:
        return None
    catalogs, wanted = stand_ins.catalogs, opening.tools
    names = catalogs.whole(agent, catalogs.latest(agent)).tools
    if step and step.tools is not None and SEARCH.name not in step.tools:
        return tuple([name for name in names if name in step.tools])
    patterns = [*wanted, *map(bare, wanted)]
    return tuple([name for name in names if any(fnmatchcase(name, each) for each in patterns)])
