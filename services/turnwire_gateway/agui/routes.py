"""Serves a run: it brings the front end up to date, hands in its answers, and starts its turn."""

from collections.abc import AsyncIterator, Iterable
from itertools import takewhile

from ag_ui import core as ag
from fastapi import APIRouter, Request, Response

from turnwire.client import new_id
from turnwire_gateway import sse
from turnwire_gateway.agui.request import Input
from turnwire_gateway.agui.view import View, interrupt_of
from turnwire_gateway.api.access import Authenticated
from turnwire_gateway.api.bodies import read_body, takes
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.fronts.progress import Ask
from turnwire_gateway.fronts.run import Answer, Run, failure_of
from turnwire_gateway.fronts.serving import require_agent
from turnwire_gateway.index import queries, turns
from turnwire_gateway.index.turns import RETRY_MARK
from turnwire_schemas import events as e

Events = AsyncIterator[ag.BaseEvent]

router = APIRouter(prefix="/v1/agents", tags=["AG-UI"])


@router.post(
    "/{agent:path}/ag-ui",
    response_class=Response,
    responses={200: {"description": "AG-UI events", "content": {"text/event-stream": {}}}},
    openapi_extra=takes(ag.RunAgentInput),
)
async def run_an_agent(agent: str, request: Request, access: Authenticated) -> Response:
    """Take AG-UI's `RunAgentInput`. Hanging up cancels nothing: run again to get the rest."""
    access.require_client()
    asked = Input(await read_body(request), agent)
    run = Run(access, patience_s=require_agent(access, agent).deadline_s, tokens=True)
    return await sse.relayed(_Serving(run, asked).frames(), _error_frame)


class _Serving:
    def __init__(self, run: Run, asked: Input) -> None:
        self._run, self._asked = run, asked
        self._view = View(asked.given.messages)
        self._ids = {"thread_id": asked.given.thread_id, "run_id": asked.given.run_id}
        self._unused = (asked.resume.keys() | asked.new_results) - asked.calls
        """The calls that the input answers, and that neither it nor the turn has shown."""

    async def frames(self) -> sse.Frames:
        async with self._run:
            self._run.watch(self._asked.given.thread_id)
            has_turn = await self._open()
            started = self._ids | {"protocol_version": ag.PROTOCOL_VERSION}
            yield _frame(ag.RunStartedEvent.model_validate(started))
            if not has_turn:
                outcome = {"outcome": ag.RunFinishedSuccessOutcome()}
                yield _frame(ag.RunFinishedEvent.model_validate(self._ids | outcome))
                return
            async for event in self._events():
                yield _frame(event)

    async def _open(self) -> bool:
        """Go to the start of the question's turn, or of an earlier one, if there is any."""
        run, asked = self._run, self._asked
        if asked.unsent:
            await self._leave_out_the_sent()
        if asked.follows_a_reply:
            await run.start(asked.message(asked.agent))
        elif not (await self._find() or await self._open_unknown_thread()):
            return False
        if self._is_on_the_question and run.is_worth_retrying:
            await run.start(asked.message(self._agent, suffix=RETRY_MARK + new_id()))
        return True

    async def _leave_out_the_sent(self) -> None:
        """A message may have had a turn that showed nothing, such as one that was refused."""
        access, asked = self._run.access, self._asked
        index, where = access.gateway.index, (access.client, asked.given.thread_id)
        await index.catch_up([access.client])
        sent = await index.database.run(turns.request_ids, *where)
        asked.unsent = [*takewhile(lambda message: message.id not in sent, asked.unsent)]

    async def _find(self) -> bool:
        run, asked = self._run, self._asked
        if asked.is_alone:
            return False
        if asked.brings_answers and run.recall(lambda event: event.request_id == asked.question.id):
            return True
        return await run.find(asked.question.id, *asked.earlier_questions)

    async def _open_unknown_thread(self) -> bool:
        """None of the input's messages has a turn, but the thread may have others.

        Only a new message starts one. Any other may have run, in a turn whose events are not here.
        """
        run, asked = self._run, self._asked
        if asked.resume:
            raise RefusalError("not_found", "resume: this thread has no turn to resume.")
        # No front end loses its messages within the half second that the index may be behind.
        database, name = run.access.gateway.index.database, asked.given.thread_id
        known = await database.run(queries.conversation, run.access.client, name)
        if known and known.state == "waiting" and await run.find_event(known.seq):
            return True
        if asked.brings_answers:
            raise RefusalError("not_found", "messages: no turn of this thread waits for a result.")
        if not asked.is_new:
            return False
        if known is None or known.state == "erased":
            await run.start(asked.message(asked.agent, with_history=True))
        else:
            await run.start(asked.message(run.name_for(known.agent or asked.agent)))
        return True

    @property
    def _agent(self) -> str | None:
        return self._run.name_for(self._run.progress.agent)

    @property
    def _is_on_the_question(self) -> bool:
        request_id = self._run.progress.started.request_id
        return request_id.partition(RETRY_MARK)[0] == self._asked.question.id

    async def _events(self) -> Events:
        run, is_behind = self._run, not (self._is_on_the_question or self._asked.is_answered)
        async for event in self._turn():
            yield event
        if is_behind and not self._approvals:
            message = self._asked.message(self._agent)
            if run.progress.asks:  # The user has gone on without the front end's results.
                await run.cancel()
                run.progress.resume(run.progress.asks)
                async for event in self._turn():
                    yield event
            await run.start(message)
            async for event in self._turn():
                yield event
        elif is_behind and not self._asked.resume and self._has_seen_the_interrupts:
            raise _unanswered(self._approvals)
        for name in self._unused:
            is_a_result = name in self._asked.new_results
            lack = "messages: there is no call" if is_a_result else "resume: there is no interrupt"
            raise RefusalError("not_applicable", f"{lack} {name[:100]!r}.")
        for event in self._finish():
            yield event

    async def _turn(self) -> Events:
        """Follow it past each pause that has its answers."""
        run = self._run
        self._view.agent = run.progress.agent
        while True:
            async for item in run.items():
                if isinstance(item, Ask):
                    self._unused.discard(item.call_id)
                for event in self._view.show(item):
                    yield event
            asks = run.progress.asks
            answers = [*filter(None, (self._asked.answer_to(ask, run) for ask in asks))]
            answered = {answer.call_id for answer in answers}
            left = [a for a in asks if not (a.call_id in answered or run.outcome_of(a.call_id))]
            skipped = [ask for ask in left if isinstance(ask, e.ApprovalRequested)]
            if skipped and any(ask.call_id in self._asked.resume for ask in asks):
                raise _unanswered(skipped)
            await run.answer([*filter(self._is_news, answers)])
            if len(left) == len(asks):
                return
            run.progress.resume([ask for ask in asks if ask not in left])

    def _is_news(self, answer: Answer) -> bool:
        """Each input repeats the results of earlier ones, and Turnwire's own."""
        outcome = self._run.outcome_of(answer.call_id)
        if outcome is None or answer.type == "approval":
            return True
        return bool(outcome.decision_id) and answer.call_id in self._asked.new_results

    @property
    def _approvals(self) -> list[e.ApprovalRequested]:
        return [ask for ask in self._run.progress.asks if isinstance(ask, e.ApprovalRequested)]

    @property
    def _has_seen_the_interrupts(self) -> bool:
        """If not, its connection dropped before them, and it gets them now."""
        return all(ask.call_id in self._asked.calls for ask in self._approvals)

    def _finish(self) -> Iterable[ag.BaseEvent]:
        progress = self._run.progress
        if isinstance(progress.ending, e.TurnFailed):
            raise failure_of(progress.ending)
        yield from self._view.settle(progress.asks)
        outcome: ag.RunFinishedOutcome
        if self._approvals:
            yield self._view.snapshot()
            outcome = ag.RunFinishedInterruptOutcome(
                interrupts=[*map(interrupt_of, self._approvals)]
            )
        elif isinstance(progress.ending, e.TurnCancelled):
            outcome = ag.RunFinishedCancelledOutcome()
        else:
            pending = [ask.call_id for ask in progress.asks]
            outcome = ag.RunFinishedSuccessOutcome(pending_tool_call_ids=pending or None)
        usage = ag.TokenUsage(
            input_tokens=progress.usage.input_tokens,
            output_tokens=progress.usage.output_tokens,
            total_tokens=progress.usage.input_tokens + progress.usage.output_tokens,
            cached_input_tokens=progress.usage.cached_tokens,
        )
        yield ag.RunFinishedEvent.model_validate(self._ids | {"outcome": outcome, "usage": [usage]})


def _unanswered(asks: list[e.ApprovalRequested]) -> RefusalError:
    names = ", ".join(ask.call_id for ask in asks)
    return RefusalError("invalid_request", f"resume: it must answer every open interrupt: {names}.")


def _error_frame(error: e.Error) -> bytes:
    return _frame(ag.RunErrorEvent(message=error.message, code=error.code))


def _frame(event: ag.BaseEvent) -> bytes:
    return sse.frame(event.model_dump_json(by_alias=True).encode())
