"""What one completion or response covers: a turn, from its start or a pause to the next."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from json import dumps
from sqlite3 import Connection
from typing import Concatenate, ParamSpec, TypeVar

from turnwire.errors import TurnError
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.fronts import tries
from turnwire_gateway.fronts.dialogue import Dialogue, as_one, content_of, split
from turnwire_gateway.fronts.ids import Place, Terms
from turnwire_gateway.fronts.progress import Ask
from turnwire_gateway.fronts.run import Answer, Run, digest, failure_of
from turnwire_gateway.fronts.text import SentText
from turnwire_schemas import events as e
from turnwire_schemas.messages import PastMessage
from turnwire_schemas.requests import Append, Fork, Message

P = ParamSpec("P")
T = TypeVar("T")


class Leg:
    """Call `open` or `find` first.

    Args:
        prefix: Of the ids of its protocol's conversations.
        is_retry: The caller's library sent the request again, as it got no answer.
    """

    place: Place
    """It begins after this event."""
    began_at: datetime

    def __init__(self, run: Run, prefix: str, *, is_retry: bool = False) -> None:
        self.run, self._prefix, self._is_retry = run, prefix, is_retry
        self.fresh: str | None = None
        """The conversation, if this request began it."""
        self._text = SentText()

    async def open(self, dialogue: Dialogue) -> None:
        """Start a turn, or resume the one that the dialogue comes back to."""
        dialogue.check()
        call, previous = dialogue.call, dialogue.previous
        if call and ((self._recall(call) and self._resumes(dialogue)) or await self._go_to(call)):
            await self._come_back(dialogue)
        elif call and not dialogue.questions:
            raise _unknown("call", call.id("call"))
        elif previous:
            await self._continue(previous, dialogue)
        elif not (self._is_retry and await self._rejoin_first(dialogue)):
            self._watch(tries.new_key(dialogue))
            name, (history, question) = self.run.trail.conversation_id, split(dialogue.said)
            message = dialogue.message(name, dialogue.digest, question, history=history or None)
            self.fresh = name
            await self._start(message)

    async def find(self, place: Place) -> None:
        if not await self._go_to(place):
            raise _unknown("response", place.id("resp"))

    @asynccontextmanager
    async def cancelled_if_left(self) -> AsyncIterator[None]:
        """A turn that was resumed goes on, since a retry of the request comes back to it."""
        try:
            yield
        except BaseException as cause:
            was_refused = isinstance(cause, TurnError) and isinstance(cause.error.code, e.ErrorCode)
            if self.fresh and not was_refused:
                self.run.client.abandon(self.fresh)
            raise

    @property
    def terms(self) -> Terms:
        return Terms.of(self.run.progress.started.request_id)

    @property
    def asks(self) -> list[Ask]:
        return self.run.progress.asks[: 1 if self.terms.one_call else None]

    def place_of(self, ask: Ask) -> Place:
        return Place(self.place.key, ask.seq, is_a_call=True)

    @property
    def is_current(self) -> bool:
        """Whether the turn has got no further than this leg, once that has been read."""
        return not any(self.run.outcome_of(ask.call_id) for ask in self.asks)

    @property
    def was_cancelled_in_its_pause(self) -> bool:
        """On request, and with none of its calls answered."""
        outcomes = [self.run.outcome_of(ask.call_id) for ask in self.asks]
        ending = next((i for i in self.run.trail.ahead if isinstance(i, e.TurnCancelled)), None)
        return bool(outcomes and ending and ending.reason == "cancelled") and all(
            isinstance(outcome, e.ToolFinished) and outcome.status == "cancelled"
            for outcome in outcomes
        )

    @property
    def failure(self) -> TurnError | None:
        ending = self.run.progress.ending
        return failure_of(ending) if isinstance(ending, e.TurnFailed | e.TurnCancelled) else None

    @property
    def reply(self) -> e.TurnCompleted | None:
        ending = self.run.progress.ending
        return ending if isinstance(ending, e.TurnCompleted) else None

    async def text(self) -> AsyncIterator[str]:
        """Yield the pieces of its text, to its end.

        Only the end shows whether a structured answer is valid, so it comes in one piece.
        """
        is_structured = bool(self.terms.schema)
        async for item in self.run.items():
            if not is_structured and (more := self._text.more(item)):
                yield more
        if is_structured and self.reply:
            yield self._structured(self.reply)

    def text_so_far(self) -> str:
        text = "".join(map(self._text.more, self.run.stored()))
        if self.terms.schema:
            return self._structured(self.reply) if self.reply else ""
        return text

    def _structured(self, reply: e.TurnCompleted) -> str:
        """It is written anew, because the model may have put it in a code fence."""
        return reply.content if reply.output is None else dumps(reply.output, ensure_ascii=False)

    async def _rejoin_first(self, dialogue: Dialogue) -> bool:
        if not (key := await self._look_up(tries.first_key, dialogue)):
            return False
        self._watch(key)
        if not await self.run.find(request_id := dialogue.terms.request_id(dialogue.digest)):
            return False
        self._begin_here()
        endings = (item for item in self.run.trail.ahead if isinstance(item, e.TurnCancelled))
        if any(ending.request_id == request_id for ending in endings):
            # Hanging up cancelled it. A new turn goes on from the calls that it made.
            while self._skip():
                self._pass_pause()
            await self._add_turn(dialogue, digest([key, dialogue.digest]), [], [])
        return True

    async def _continue(self, previous: Place, dialogue: Dialogue) -> None:
        if not (self._recall(previous) and not self._skip() and self.run.progress.ending):
            await self.find(previous)
            self._skip()
        if not self.run.is_over:
            problem = "The previous response is still in progress. Wait for it, or cancel it."
            raise RefusalError("busy", problem, retryable=True)
        said, unique = as_one(dialogue.said), tries.unique_after(previous, dialogue)
        if self.run.trail.ahead or split(said)[0]:  # It may have been tried before.
            unique = await self._look_up(tries.current_unique, previous, dialogue, self._is_retry)
        await self._add_turn(dialogue, unique, said, [])

    async def _look_up(
        self,
        query: Callable[Concatenate[Connection, str, str, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        index, client = self.run.access.gateway.index, self.run.access.client
        await index.catch_up([client])
        return await index.database.run(query, client, self._prefix, *args, **kwargs)

    def _resumes(self, dialogue: Dialogue) -> bool:
        """The open turn cannot take a message or other tools, so then a new one follows it."""
        changes = dialogue.terms.changes(self.terms) or (dialogue.bars_tools and self.terms.tools)
        return not (dialogue.questions or (changes and not dialogue.decisions))

    async def _come_back(self, dialogue: Dialogue) -> None:
        answers = [*self._answers(dialogue)]
        if not self._resumes(dialogue):
            unique = digest([self.place, answers, dialogue.questions])
            unsent = [answer for answer in answers if not self.run.outcome_of(answer.call_id)]
            await self._add_turn(dialogue, unique, as_one(dialogue.questions), unsent)
            return
        answered = {answer.call_id for answer in answers}
        for ask in self.asks:
            if not (ask.call_id in answered or self.run.outcome_of(ask.call_id)):
                problem = (
                    f"The call {self.place_of(ask).id('call')!r} of {ask.tool!r} has no answer."
                )
                raise RefusalError("invalid_request", f"{problem} Answer all calls together.")
        await self.run.answer(answers)
        self._pass_pause()

    def _answers(self, dialogue: Dialogue) -> Iterator[Answer]:
        asks = {self.place_of(ask): ask for ask in self.asks}
        for place, result in dialogue.results.items():
            if not isinstance(ask := asks.get(place), e.ToolRequested):
                raise _not_asked(place.id("call"))
            yield self.run.result(ask.call_id, **content_of(result))
        for place, decision in dialogue.decisions.items():
            if not isinstance(ask := asks.get(place), e.ApprovalRequested):
                raise _not_asked(place.id("mcpr"))
            yield self.run.decision(ask.call_id, **decision)

    async def _add_turn(
        self, dialogue: Dialogue, unique: str, said: list[PastMessage], answers: Sequence[Answer]
    ) -> None:
        """Go on from the turn at hand: in its conversation if it is the last, or else in a fork.

        Earlier messages also take a fork, where no other request can come between them and the
        question.
        """
        run, progress, agent = self.run, self.run.progress, self._agent(dialogue)
        source, later, (earlier, question) = run.trail.conversation_id, run.trail.ahead, split(said)
        message = partial(dialogue.message, unique=unique, question=question, agent=agent)
        is_last = not any(isinstance(item, e.TurnStarted) and not item.call_id for item in later)
        is_repeat = dialogue.terms.request_id(unique) in {item.request_id for item in later}
        ended = {item.request_id for item in later if isinstance(item, e.Terminal)}
        is_open = not ended.issuperset(progress.open_turns)
        if earlier and is_last and is_open:
            await run.cancel()
        elif not earlier and (is_last or is_repeat):
            alone = {"when_busy": "reject", "after_seq": run.trail.seq}
            guard = {"when_busy": "interrupt"} if is_open else alone
            try:
                await self._start(message(source, **guard), answers)
                return
            except TurnError as refusal:
                if refusal.error.code != e.ErrorCode.BUSY:  # Another request was quicker.
                    raise
        self._watch(tries.fork_key(source, unique))
        name = run.trail.conversation_id
        last = progress.last_ended or progress.started.request_id
        await run.prepare(
            Fork(conversation_id=name, source=source, through=last, request_id="fork")
        )
        if earlier:
            await run.prepare(Append(conversation_id=name, request_id="earlier", messages=earlier))
        await self._start(message(name))

    def _agent(self, dialogue: Dialogue) -> str | None:
        """A handoff lasts, until the caller names another `model` than before."""
        if self.terms.agent and self.terms.agent != dialogue.terms.agent:
            return str(dialogue.fields["agent"])
        return self.run.name_for(self.run.progress.agent)

    async def _start(self, message: Message, before: Sequence[Answer] = ()) -> None:
        await self.run.start(message, before)
        self._begin_here()

    async def _go_to(self, place: Place) -> bool:
        """Go to the start of the leg that begins there, or to the pause that has this call."""
        self._watch(place.key)
        return await self.run.find_event(place.seq) and self._walk_to(place)

    def _recall(self, place: Place) -> bool:
        self._watch(place.key)
        return self.run.recall(lambda event: event.seq == place.seq) and self._walk_to(place)

    def _walk_to(self, place: Place) -> bool:
        self._begin_here()
        while self.place != place:
            if not self._skip():
                return False
            if place in map(self.place_of, self.asks):
                break
            self._pass_pause()
        return True

    def _watch(self, key: str) -> None:
        self.run.watch(self._prefix + key)
        self._key = key

    def _begin_here(self) -> None:
        progress = self.run.progress
        self.place, self.began_at = Place(self._key, progress.seq), progress.time

    def _skip(self) -> bool:
        """Pass over what is stored of this leg. Return whether it ends in a pause."""
        deque(self.run.stored(), maxlen=0)
        return bool(self.asks)

    def _pass_pause(self) -> None:
        self.run.progress.resume(self.asks)
        self._begin_here()


def _unknown(kind: str, name: str) -> RefusalError:
    return RefusalError("not_found", f"There is no {kind} {name!r}, or it has expired.")


def _not_asked(name: str) -> RefusalError:
    problem = f"{name!r} does not take this kind of answer, or belongs to another reply."
    return RefusalError("invalid_request", problem)
