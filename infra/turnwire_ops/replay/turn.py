"""Runs one turn again, up to its end or to the first call that differs.

The core hands its calls to this and to nothing else, and this can only read the record.
"""

import time
from collections.abc import Iterator
from contextlib import suppress

from turnwire_generator.conversation import Ticket, offering
from turnwire_generator.conversation.commands import Command, Dispatch, NoteSubAgent, Publish
from turnwire_generator.conversation.inputs import (
    ModelAnswered,
    RequestArrived,
    ResultArrived,
    Resumed,
)
from turnwire_generator.conversation.state import MAIN, Turn
from turnwire_generator.prompt import ToolCall
from turnwire_generator.values import replace
from turnwire_ops.replay.matching import CallsDifferError, take_twins
from turnwire_ops.replay.memory import Ask, InMemory
from turnwire_ops.replay.recorded import RecordedCall, RecordedTurn
from turnwire_ops.replay.report import ChangedTask, Difference, ShownCall, TurnReport
from turnwire_schemas.calls import Call, Result
from turnwire_schemas.events import Error, ToolRequested, TurnCompleted, TurnFailed
from turnwire_schemas.history import Entry, MadeCall
from turnwire_schemas.requests import ClientResult


class _StopError(Exception):
    """The record has no answer to what comes next. The report says why."""


class TurnReplay:
    """Fills in `report`. The `core` holds the turn, open and before its first step."""

    def __init__(self, core: InMemory, recorded: RecordedTurn, report: TurnReport) -> None:
        self._core = core
        self._recorded = recorded
        self._report = report
        self._records: dict[str, list[Entry]] = {}
        self._left: dict[str, list[RecordedCall]] = {}
        """Both are by the replay's thread."""
        self._twins: dict[str, RecordedCall] = {}
        """By the replay's call id."""
        self._attempts: set[str] = set()
        self._latest: dict[str, Turn] = {}
        self._follow(MAIN, recorded.entries)

    async def run(self, ask: Ask) -> None:
        core = self._core
        core.feed(Resumed())
        with suppress(_StopError):
            while core.commands or core.wants_model:
                if core.commands:
                    self._obey(core.commands.popleft())
                elif answered := await core.ask_model(ask):
                    core.feed(self._compared(answered))

    def _follow(self, thread: str, entries: list[Entry]) -> None:
        self._records[thread], self._left[thread] = entries, self._recorded.calls(entries)

    def _compared(self, answered: ModelAnswered) -> ModelAnswered:
        thread, answer = answered.thread, answered.answer
        self._latest[thread] = self._core.state.turns[thread]
        took_ms = round(1000 * (time.time() - answered.started_at))
        self._report.replayed.cost.add(answer.tokens.input, answer.tokens.output, took_ms)
        tools = self._core.toolset(thread)
        is_search = offering.SEARCH.name not in tools.tools
        made = {
            number: call
            for number, call in enumerate(answer.calls)
            if not (is_search and call.name == offering.SEARCH.name)
        }
        try:
            twins = take_twins(self._left[thread], [*made.values()], tools)
        except CallsDifferError as differ:
            raise self._differ(thread, differ.recorded, differ.made) from None
        attempt = next(self._recorded_attempts(twins), answered.attempt)
        self._attempts.add(attempt)
        for (number, call), twin in zip(made.items(), twins, strict=True):
            problem = tools.read(call.name, call.arguments, None)[1]
            if problem and twin.result and not twin.result.failed:
                raise self._differ(thread, twin, call, problem)
            self._twins[call_id := f"call_{attempt}_{number}"] = twin
            if not problem and tools.tools[call.name].kind == "delegate":
                self._delegate(call_id, call, twin.made)
        return replace(answered, attempt=attempt)

    def _recorded_attempts(self, twins: list[RecordedCall]) -> Iterator[str]:
        """Call ids are part of a prompt, so the same calls get the ids that they had."""
        for twin in twins:
            attempt = twin.made.id.removeprefix("call_").rpartition("_")[0]
            if attempt.isalnum() and attempt not in self._attempts:
                yield attempt

    def _delegate(self, thread: str, call: ToolCall, twin: MadeCall) -> None:
        self._follow(thread, self._recorded.threads.get(twin.id, []))
        recorded, replayed = (str(each.arguments.get("task")) for each in (twin, call))
        if recorded != replayed:
            changed = ChangedTask(agent=call.name, recorded=recorded, replayed=replayed)
            self._report.changed_tasks.append(changed)

    def _obey(self, command: Command) -> None:
        match command:
            case Dispatch(executor, Call() as call):
                result = self._result_of(call.call_id)
                answer = Result(
                    call_id=call.call_id,
                    reply_to=call.reply_to,
                    status="error" if result.failed else "ok",
                    content=result.content,
                    images=result.images,
                )
                self._core.feed(ResultArrived(executor, answer))
            case Publish(ToolRequested() as requested, ticket):
                self._respond(requested, ticket)
            case NoteSubAgent(turn, _, error):
                self._end(turn.ticket.parent_call_id, _cause(error))
            case Publish(TurnCompleted(content=reply)):
                self._report.replayed.reply = reply
                self._end(MAIN, None)
            case Publish(TurnFailed(error=failure)):
                self._report.replayed.failure = cause = _cause(failure)
                self._end(MAIN, cause)

    def _respond(self, requested: ToolRequested, ticket: Ticket) -> None:
        result = self._result_of(requested.call_id)
        response = ClientResult(
            conversation_id=requested.conversation_id,
            call_id=requested.call_id,
            content=result.content,
            images=result.images,
            is_error=result.failed,
        )
        self._core.feed(RequestArrived(ticket, response))

    def _result_of(self, call_id: str) -> Entry:
        twin = self._twins[call_id]
        if twin.result is None:
            self._report.reason = f"Its call of {twin.made.name} was open when it was exported."
            raise _StopError
        return twin.result

    def _end(self, thread: str, failure: str | None) -> None:
        if left := self._left[thread]:
            raise self._differ(thread, left[0], None, failure)
        if failure and self._has_replied(thread):
            who = f"The sub-agent {self._twins[thread].made.name}" if thread else "It"
            self._report.verdict = "different"
            self._report.reason = f"{who} had replied, and now fails with {failure}"
            raise _StopError

    def _has_replied(self, thread: str) -> bool:
        last = self._records[thread][-1:]
        return any(e.role == "assistant" and not (e.calls or e.failed) for e in last)

    def _differ(
        self,
        thread: str,
        recorded: RecordedCall | None,
        made: ToolCall | None,
        problem: str | None = None,
    ) -> _StopError:
        if made and not (recorded or self._has_replied(thread)):
            self._report.reason = f"Its record ends early, and the replay goes on to {made.name}."
            return _StopError()
        turn, before = self._latest.get(thread), recorded.made if recorded else None
        agent = self._twins[thread].made.name if thread else self._report.agent
        self._report.verdict = "different"
        self._report.difference = Difference(
            agent=turn.ticket.agent if turn else agent or "",
            step=turn.step if turn else 1,
            recorded=_shown(before),
            replayed=_shown(made),
            problem=problem,
        )
        return _StopError()


def _shown(call: MadeCall | ToolCall | None) -> ShownCall | None:
    return None if call is None else ShownCall(tool=call.name, arguments=call.arguments)


def _cause(error: Error | None) -> str | None:
    return None if error is None else f"{error.code}: {error.message}"
