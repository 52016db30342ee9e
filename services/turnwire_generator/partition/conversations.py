"""Feeds inputs to one partition's conversations, and carries out what they decide."""

import math
import sqlite3
import time
from collections.abc import Iterator
from functools import partial

import structlog

from turnwire_generator.conversation import Address, Conversation, World, decide
from turnwire_generator.conversation.inputs import (
    Broke,
    Input,
    RequestArrived,
    Resumed,
    TimePassed,
)
from turnwire_generator.partition.journal import Journal
from turnwire_generator.partition.model_calls import ModelCalls
from turnwire_generator.partition.plan import Plan, TooLargeError, make_plan
from turnwire_generator.partition.shared import Shared
from turnwire_schemas.events import Error, ErrorCode

log = structlog.get_logger()


class Conversations:
    def __init__(self, shared: Shared, partition: int, journal: Journal) -> None:
        self._shared = shared
        self._journal = journal
        self._store = journal.store
        self._world = World(shared.config, shared.catalogs, journal.store, partition)
        self._open: dict[Address, float] = {}
        """Each conversation with an open turn, and when it is next due."""
        self._earliest_due = math.inf
        self._waits: dict[Address, list[tuple[str, float]]] = {}
        """For each open call, its executor (none while it awaits approval) and since when."""
        self.model_calls = ModelCalls(
            partition, shared.lines, shared.tokens, shared.observer, self.feed
        )

    def __len__(self) -> int:
        return len(self._open)

    def waits(self) -> Iterator[tuple[str, float]]:
        for waits in self._waits.values():
            yield from waits

    def feed(self, address: Address, happened: Input, sent_at: float = math.inf) -> None:
        """`sent_at` is the time of the record that brought the input, if one did."""
        try:
            now = time.time()
            if self._open.get(address, math.inf) <= (until := min(now, sent_at)):
                self._apply_or_fail(address, TimePassed(until), now)
            self._apply_or_fail(address, happened, now)
        except Exception as error:
            self._journal.abandon(error)

    def resume(self, address: Address) -> None:
        self.feed(address, Resumed(), sent_at=0)

    def resume_all(self) -> None:
        for address in list(self._open):
            self.resume(address)

    def pass_time(self) -> None:
        now = time.time()
        if self._earliest_due <= now:
            for address in [address for address, due in self._open.items() if due <= now]:
                self.feed(address, TimePassed(now), sent_at=0)
            self._earliest_due = min(self._open.values(), default=math.inf)

    def _apply_or_fail(self, address: Address, happened: Input, now: float) -> None:
        """An input that cannot be carried out fails its own turn, not the partition."""
        before = self._store.conversation(address)
        try:
            plan = self._plan(address, before, happened, now)
        except sqlite3.Error:
            raise  # That is the partition's fault, and a restore mends it.
        except Exception as cause:
            log.exception("An input could not be carried out", **address._asdict())
            error = Error.of(ErrorCode.INTERNAL, "The generator broke on this turn. See its log.")
            if isinstance(cause, TooLargeError):
                error = Error.of(ErrorCode.TOO_LARGE, str(cause))
            instead = happened.refused(error) if type(happened) is RequestArrived else Broke(error)
            plan = self._plan(address, before, instead, now)
        for command in plan.for_the_model:
            self.model_calls.obey(address, command)
        if plan.writes or plan.records:
            self._journal.keep(address, plan)
        if plan.observed:
            self._journal.on_commit(
                partial(self._shared.observer.committed, address, plan.observed)
            )
        self._track(address, plan.after)

    def _plan(self, address: Address, before: Conversation, happened: Input, now: float) -> Plan:
        after, commands = decide(address, before, happened, now=now, world=self._world)
        return make_plan(address, before, after, commands, self._store, self._journal.outbox)

    def _track(self, address: Address, conversation: Conversation) -> None:
        turn = conversation.turn
        if turn:
            due = self._open[address] = conversation.due_at or math.inf
            self._earliest_due = min(self._earliest_due, due)
        else:
            self._open.pop(address, None)
        if turn and turn.calls:
            self._waits[address] = [(call.executor, call.since) for call in turn.calls]
        else:
            self._waits.pop(address, None)
