"""Feeds inputs to one partition's conversations, and carries out what they decide.

An input takes effect whole or not at all: its records are encoded and measured before any is kept.
"""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import assert_never

import structlog

from turnwire_generator.conversation import Address, Conversation, World, decide
from turnwire_generator.conversation.commands import (
    AbortModel,
    AskModel,
    CallModel,
    Command,
    Dispatch,
    Forget,
    MarkSeen,
    NoteApprovalWait,
    Publish,
    Remember,
    Shelve,
)
from turnwire_generator.conversation.inputs import (
    Broke,
    Input,
    RequestArrived,
    Resumed,
    TimePassed,
)
from turnwire_generator.partition import formats
from turnwire_generator.partition.journal import Journal
from turnwire_generator.partition.model_calls import ModelCalls
from turnwire_generator.partition.outbox import Outgoing
from turnwire_generator.partition.shared import Shared
from turnwire_generator.partition.store import Writes, differences
from turnwire_schemas.events import Error, ErrorCode

log = structlog.get_logger()


class _TooLargeError(Exception):
    pass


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
            planned = self._plan(address, before, happened, now)
        except (_TooLargeError, ArithmeticError, LookupError, TypeError, ValueError) as cause:
            log.exception("An input could not be carried out", **address._asdict())
            error = Error.of(ErrorCode.INTERNAL, "The generator broke on this turn. See its log.")
            if isinstance(cause, _TooLargeError):
                error = Error.of(ErrorCode.TOO_LARGE, str(cause))
            instead = (
                happened.refused(error) if isinstance(happened, RequestArrived) else Broke(error)
            )
            planned = self._plan(address, before, instead, now)
        self._carry_out(address, *planned)

    def _plan(
        self, address: Address, before: Conversation, happened: Input, now: float
    ) -> tuple[Conversation, list[Command], Writes, list[Outgoing]]:
        after, commands = decide(address, before, happened, now=now, world=self._world)
        outbox = self._journal.outbox
        writes: Writes = {}
        records: list[Outgoing] = []
        for command in commands:
            match command:
                case Publish():
                    records.append(outbox.event(address.client, command))
                case Remember():
                    slot = formats.numbered("message", command.index)
                    writes[slot] = formats.encode(command.message)
                case AskModel() | CallModel() | AbortModel() | NoteApprovalWait():
                    pass
                case Dispatch():
                    # A withdrawal can outlive its executor's place in the configuration.
                    if command.executor in self._shared.config.executors:
                        records.append(outbox.call(command))
                case MarkSeen():
                    outcome = command.outcome.encode() if command.outcome else formats.NO_OUTCOME
                    writes[formats.seen_slot(command.request_id)] = outcome
                case Shelve():
                    slot = formats.numbered("request", command.number)
                    writes[slot] = formats.encode_arrival(address, command.arrival)
                case Forget():
                    writes |= self._store.erasure(address, writes)
                case _:
                    assert_never(command)
        if after is not before:
            writes |= differences(before, after)
        limit = self._shared.record_limit.bytes
        for value in (*writes.values(), *[record.value for record in records]):
            if value and len(value) > limit:
                raise _TooLargeError(f"It needs a record of {len(value)} bytes; {limit} fit.")
        return after, commands, writes, records

    def _carry_out(
        self,
        address: Address,
        after: Conversation,
        commands: list[Command],
        writes: Writes,
        records: list[Outgoing],
    ) -> None:
        erases = False
        for command in commands:
            if isinstance(command, AskModel):
                self.model_calls.ask(address, command)
            elif isinstance(command, CallModel):
                self.model_calls.call(address, command)
            elif isinstance(command, AbortModel):
                self.model_calls.abort(address)
            elif isinstance(command, Forget):
                erases = True
        if writes:
            self._store.write(address, after, writes)
        if records:
            self._journal.on_commit(partial(self._shared.observer.committed, address, commands))
        if writes or records:
            size = sum(map(len, filter(None, writes.values())))
            self._journal.add(records, state_bytes=size, erases=erases)
        self._track(address, after)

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
