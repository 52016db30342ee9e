"""Feeds inputs to one partition's conversations, and carries out what they decide."""

import sqlite3
import time
from functools import partial

import structlog

from turnwire_generator.commit.changes import Changes, TooLargeError, encode_changes
from turnwire_generator.commit.pending import PendingCommit
from turnwire_generator.conversation import Address, World, decide
from turnwire_generator.conversation.commands import Publish
from turnwire_generator.conversation.inputs import (
    ApplyFailed,
    Input,
    ModelAnswered,
    ReleaseNext,
    ReportArrived,
    RequestArrived,
    ResultArrived,
    Resumed,
    SlotGranted,
    StartNext,
    ThreadInput,
)
from turnwire_generator.conversation.state import MAIN
from turnwire_generator.inference.model_calls import ModelCalls
from turnwire_generator.inference.quotas import Reached
from turnwire_generator.partitions.clock import Clock
from turnwire_generator.partitions.shared import Shared
from turnwire_generator.partitions.timers import Timers
from turnwire_generator.partitions.tracking import Tracker
from turnwire_generator.telemetry import metrics
from turnwire_schemas.events import Error, ErrorCode, TurnFailed
from turnwire_schemas.requests import Message

log = structlog.get_logger()

_CUT_RESULT_BYTES = 4 * 1024


class Conversations:
    def __init__(
        self, shared: Shared, partition: int, pending: PendingCommit, clock: Clock
    ) -> None:
        self._shared = shared
        self._pending = pending
        self._store = pending.store
        self.model_calls = ModelCalls(
            partition, shared.queues, shared.tokens, shared.observer, self.feed
        )
        self._world = World(
            shared.config,
            shared.catalogs,
            pending.store,
            partition,
            shared.is_rolling_out,
            time.time(),
            self.model_calls.running_call,
        )
        self.tracker = Tracker()
        self.timers = Timers(shared, self.tracker, clock, self.feed)
        shared.quotas.open_turns[partition] = self.tracker.turns

    def feed(self, address: Address, happened: Input) -> bool:
        """Return whether the input changed anything."""
        throttle = self._shared.quotas.throttle
        throttle.note_active(address.client)
        try:
            if isinstance(happened, RequestArrived):
                changes = throttle.meter(address.client, self._admit, address, happened)
            else:
                changes = throttle.meter(address.client, self._apply_and_start, address, happened)
            return bool(changes.records or changes.writes)
        except Exception as error:
            self._pending.abandon(error)
            return True

    def _admit(self, address: Address, arrival: RequestArrived) -> Changes:
        sent_at = arrival.ticket.received_at
        while (held := self.tracker.open.get(address)) and held.scheduled_at <= sent_at:
            self._apply_and_start(address, ReleaseNext(sent_at))
        if isinstance(message := arrival.request, Message) and not arrival.ticket.not_before:
            replaces = message.when_busy == "interrupt" and held is not None and held.turns > 0
            if reached := self._shared.quotas.reached(address.client, adds_turn=not replaces):
                return self._refuse(address, arrival, reached)
        return self._apply_and_start(address, arrival)

    def _refuse(self, address: Address, arrival: RequestArrived, reached: Reached) -> Changes:
        """A repeat is answered as one all the same, and is not counted."""
        changes = self._apply_and_start(address, arrival.refused(reached.error))
        if any(type(n) is Publish and type(n.event) is TurnFailed for n in changes.observed):
            metrics.LIMITED.labels(address.client, reached.limit).inc()
        return changes

    def _apply_and_start(self, address: Address, happened: Input) -> Changes:
        changes = self._apply_or_fail(address, happened)
        after = changes.after
        while after.can_start_next:
            after = self._apply_or_fail(address, StartNext()).after
        return changes

    def with_call(self, call_id: str) -> Address | None:
        return self.tracker.by_call.get(call_id) or self._store.with_unknown_outcome(call_id)

    def resume_all(self) -> None:
        """Move on the turns that a catalog may have held up."""
        for address in [at for at, each in self.tracker.open.items() if not each.has_only_calls]:
            self.feed(address, Resumed())

    def _apply_or_fail(self, address: Address, happened: Input) -> Changes:
        """An input that cannot be carried out fails its own request or turn, not the partition."""
        changes = self._try(address, happened)
        if isinstance(changes, Changes):
            return self._keep(address, changes, can_wait=_can_wait(happened, changes))
        error, lesser = changes, _lesser(happened, changes)
        if lesser and isinstance(changes := self._try(address, lesser), Changes):
            return self._keep(address, changes)
        if self._store.conversation(address).is_idle:
            raise RuntimeError(f"An idle conversation cannot be written: {error.message}")
        # It is the open turn that cannot be stored, or the request that was next to start.
        failed = self._keep(address, self._decide(address, _failure(happened, error)))
        return self._apply_or_fail(address, happened) if lesser else failed

    def _try(self, address: Address, happened: Input) -> Changes | Error:
        try:
            return self._decide(address, happened)
        except sqlite3.Error:
            raise  # That is the partition's fault, and a restore mends it.
        except Exception as cause:
            log.exception("An input could not be carried out", **address._asdict())
            if isinstance(cause, TooLargeError):
                return Error.of(ErrorCode.TOO_LARGE, str(cause))
            return Error.of(ErrorCode.INTERNAL, "The generator broke on this turn. See its log.")

    def _decide(self, address: Address, happened: Input) -> Changes:
        before = self._store.conversation(address)
        after, commands = decide(address, before, happened, now=time.time(), world=self._world)
        return encode_changes(address, before, after, commands, self._store, self._pending.outbox)

    def _keep(self, address: Address, changes: Changes, *, can_wait: bool = False) -> Changes:
        for command in changes.for_the_model:
            self.model_calls.obey(address, command)
        if changes.writes or changes.records or changes.shared:
            self._pending.keep(address, changes, can_wait=can_wait)
        if changes.observed:
            self._pending.on_commit(
                partial(self._shared.observer.committed, address, changes.observed)
            )
        self.tracker.track(address, changes.after)
        return changes


def _can_wait(happened: Input, changes: Changes) -> bool:
    """A streamed turn's events cannot: its reader needs them to place the tokens that follow."""
    if isinstance(happened, SlotGranted):
        return True
    turn = changes.after.turn
    return isinstance(happened, ModelAnswered) and turn is not None and not turn.stream


def _failure(happened: Input, error: Error) -> ApplyFailed:
    if isinstance(happened, ResultArrived):
        return ApplyFailed(error, happened.result.call_id)
    if isinstance(happened, ReportArrived):
        return ApplyFailed(error, happened.report.call_id)
    return ApplyFailed(error, thread=happened.thread if isinstance(happened, ThreadInput) else MAIN)


def _lesser(happened: Input, error: Error) -> Input | None:
    """What can stand in for an input that could not be carried out."""
    if isinstance(happened, RequestArrived):
        return happened.refused(error)
    if isinstance(happened, ResultArrived):
        return ResultArrived(happened.executor, happened.result.cut_to(_CUT_RESULT_BYTES))
    return None
