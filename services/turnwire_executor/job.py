"""One call, from its record to its result.

- Nothing is said about a call with side effects, not even that it never started, except by the
  replica that won its claim, or after that replica has fallen silent.
- An idempotent call is said not to have happened only if no other attempt was made, or can be.
- A read-only call needs no claim, unless an earlier owner may have crashed on it: see `suspects`.
- A deferral is the call's result here: once it is in Kafka, the call is finished.
- The claim is made at the last moment, so a crash leaves no doubt about calls that only waited.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

import structlog

from turnwire_executor.claims import ClaimedAttempt, Claims
from turnwire_executor.notes import Notes
from turnwire_executor.publisher import Publisher
from turnwire_executor.quarantine import Quarantine
from turnwire_executor.runner import Runner, failure, result_of
from turnwire_executor.served import ServedTools
from turnwire_executor.suspects import Suspect, is_hopeless, is_too_old
from turnwire_schemas.base import unknown
from turnwire_schemas.calls import (
    OUTCOME_UNKNOWN,
    Call,
    Claim,
    ClaimKind,
    Deferral,
    Effect,
    Result,
    Status,
)
from turnwire_schemas.limits import MAX_NOTE_CHARS

log = structlog.get_logger()

_OVERTIME_S = 300
"""How long a call that cannot be interrupted safely may run on after its timeout."""
_BY_STRICTNESS: tuple[Effect, ...] = ("read_only", "idempotent", "side_effect")

current_job: ContextVar["Job"] = ContextVar("current_job")
"""For a server's tool, which waits and tries again on its own, and must know if it still may."""


@dataclass(frozen=True, slots=True)
class ReplicaParts:
    """What all the calls in this process share."""

    tools: ServedTools
    publisher: Publisher
    quarantine: Quarantine

    async def publish_note(self, call: Call, traceparent: str, note: str) -> None:
        note = self.tools.mask.for_record(note)[:MAX_NOTE_CHARS]
        await self.publisher.progress(call, note, traceparent)


@dataclass(eq=False)
class Job:
    call: Call
    offset: int
    traceparent: str
    replica: ReplicaParts
    claims: Claims
    caught_up: asyncio.Event
    """Set while every record of its partition has been read."""
    is_shared: bool
    """Another replica may have read it too: an earlier owner, or one that has taken over."""
    may_have_run: bool
    """An attempt may have been made that no claim shows."""
    tracestate: str = ""
    has_begun: bool = False
    """It is past the point where it can be left to another replica."""
    is_abandoned: bool = False
    _is_withdrawn: bool = False
    _holds_slot: bool = False
    _interruptible: asyncio.Task[Result | Deferral] | None = None
    _waiting: asyncio.Task[bool] | None = None
    _runner: Runner | None = None

    def __post_init__(self) -> None:
        self.effect = self.call.effect
        self.notes = Notes(partial(self.replica.publish_note, self.call, self.traceparent))

    async def find_tool(self) -> None:
        """It comes before any claim, so a call that waits for a server is free to go elsewhere."""
        if not self.replica.tools.are_known.is_set():
            await self.wait_for_tools()
        self._runner = self.replica.tools.choices(self.call).get(self.call.tool)
        if self._runner and self._runner.spec.effect != self.effect:
            self.effect = max(self.effect, self._runner.spec.effect, key=_BY_STRICTNESS.index)

    async def wait_for_tools(self, *, spare_s: float = 0) -> bool:
        """Return whether the call may go on. It waits until `spare_s` before it expires."""
        are_known = self.replica.tools.are_known
        if not are_known.is_set() and self._is_wanted():
            self._waiting = waiting = asyncio.create_task(are_known.wait())
            try:
                await asyncio.wait([waiting], timeout=self.seconds_left - spare_s)
                if not waiting.done():
                    return False
            finally:
                waiting.cancel()
        return not self._is_withdrawn and self.seconds_left > spare_s

    def withdraw(self) -> None:
        self._is_withdrawn = True
        for task in filter(None, (self._waiting, self._interruptible)):
            task.cancel()

    async def serve(self) -> bool:
        """Return whether its result is in Kafka. If not, it is left to the next owner."""
        try:
            if self.effect == "read_only" and not self.is_shared:
                await self._take_slot()
                with await self.replica.quarantine.plain(has_effects=False):
                    self.has_begun = True
                    await self._run()
                return True
            if self.is_shared:
                await self.claims.catch_up()
            can_repeat = self.effect != "side_effect"
            while not await self.claims.winner_finishes(self.call.call_id, can_repeat=can_repeat):
                attempts = self.claims.attempts(self.call.call_id)
                if await self._ends_after(attempts) or await self._attempt(attempts):
                    break
                self._free_slot()
                self.has_begun = False
                if self.is_abandoned:
                    return False
            return True
        finally:
            self._free_slot()

    @property
    def seconds_left(self) -> float:
        return self.call.expires_at.timestamp() - time.time()

    def _is_wanted(self) -> bool:
        return not self._is_withdrawn and self.seconds_left > 0

    def _may_retry(self) -> bool:
        return self.effect != "side_effect" and self._is_wanted()

    async def _ends_after(self, silent: list[ClaimedAttempt]) -> bool:
        """Give the result, if these attempts allow no other."""
        if not silent:
            return False
        if self.effect == "side_effect" or silent[-1].claim.kind == "final":
            cause = "Its executor crashed or fell silent during this call."
        elif silent[-1].is_alone and not self.claims.was_stopped(silent[-1]):
            log.error("A call crashes its executor", tool=self.call.tool, call_id=self.call.call_id)
            for attempt in silent:
                await self.replica.publisher.clear(attempt.claim.process, "cleared")
            cause = "This call crashed its executor each time that it ran. Do not repeat it."
        elif is_hopeless(self.claims.unexplained(silent)):
            cause = "Its executor crashed or fell silent each time that this call ran."
        else:
            return False
        await self._say(*failure(self.effect, cause))
        return True

    async def _attempt(self, silent: list[ClaimedAttempt]) -> bool:
        """Return False if it came to nothing, as when another replica's claim was first."""
        quarantine, number = self.replica.quarantine, silent[-1].claim.attempt + 1 if silent else 0
        crashes = self.claims.unexplained(silent)
        suspect = Suspect.of(self.call.tool, crashes)

        def is_open() -> bool:
            return self._is_wanted() and bool(suspect and self.claims.unexplained(suspect.crashes))

        if suspect and is_open() and await quarantine.singles_out(suspect, is_open):
            await self._take_slot()
            async with quarantine.alone(suspect.window_s, is_open) as let_in:
                kind: ClaimKind = "watched" if quarantine.old_suspects else "alone"
                if let_in and (claim := await self._claim(number, kind)):
                    await self._run_alone(claim, suspect.window_s, let_in)
                    return True
                return False
        await self._take_slot()
        if self._may_retry() and (self.is_shared or silent):
            async with quarantine.watched(is_old=is_too_old(crashes)) as let_next_start:
                claim = await self._claim(number, "watched")
                let_next_start()
                return await self._run_claimed(claim)
        has_effects = self.effect == "side_effect"
        with await quarantine.plain(has_effects=has_effects, patience_s=self.seconds_left / 2):
            return await self._run_claimed(await self._claim(number, "plain"))

    async def _claim(self, number: int, kind: ClaimKind) -> Claim | None:
        if self.effect != "read_only":
            await self.caught_up.wait()  # Its withdrawal may be further down the partition.
        self.has_begun = True
        self.may_have_run |= number > 0
        return await self.claims.contest(self.call.call_id, self.offset, number, kind)

    async def _run_claimed(self, claim: Claim | None) -> bool:
        if claim:
            async with self.claims.holding(claim):
                await self._run()
        return claim is not None

    async def _run_alone(self, claim: Claim, window_s: float, let_in: Callable[[], None]) -> None:
        async def end_window() -> None:
            await asyncio.sleep(window_s)
            await self.claims.note_company(claim)  # First, or it would be blamed for their crash.
            let_in()

        window = asyncio.create_task(end_window())
        try:
            await self._run_claimed(claim)
        finally:
            window.cancel()

    async def _run(self) -> None:
        runner = self._runner
        # Another replica may have run a read-only call, with no claim to show for it.
        fact = "." if self.effect == "read_only" else ", and did not run."
        if runner and self._holds_slot and self._is_wanted():
            await self._run_in_time(runner)
        elif self._is_withdrawn:
            await self._say("cancelled", f"The call was withdrawn{fact}")
        elif runner or not self.replica.tools.are_known.is_set():
            await self._say("timeout", f"The call ran out of time while it waited{fact}")
        else:
            kind, known = "hook" if self.call.is_hook else "tool", self.replica.tools.choices
            await self._say("invalid", unknown(kind, self.call.tool, known(self.call)))

    async def _run_in_time(self, runner: Runner) -> None:
        if not self.replica.tools.are_fixed:
            current_job.set(self)
        running = asyncio.create_task(
            runner.run(
                self.call, self.traceparent, self._may_retry, self.tracestate, self.notes.add
            )
        )
        is_harmless = self.effect == "read_only"
        self._interruptible = running if is_harmless and runner.is_async else None
        try:
            await asyncio.wait([running], timeout=self.seconds_left)
            is_late = not running.done()
            if is_late or running.cancelled():
                await self._give_up()
            if is_late and not self._interruptible:
                await asyncio.wait([running], timeout=_OVERTIME_S)
            self._free_slot()
            if running.done() and not running.cancelled() and not (is_late and is_harmless):
                await self._publish(running.result())
        finally:
            running.cancel()

    async def _give_up(self) -> None:
        if self.effect != "read_only":
            await self._say("outcome_unknown", f"The tool did not finish. {OUTCOME_UNKNOWN}")
        elif self._is_withdrawn:
            await self._say("cancelled", "The call was withdrawn.")
        else:
            await self._say("timeout", "The tool did not answer in time.")

    async def _say(self, status: Status, content: str) -> None:
        await self._publish(result_of(self.call, status, content))

    async def _publish(self, result: Result | Deferral) -> None:
        await self.notes.flush(is_last=isinstance(result, Result))
        if isinstance(result, Deferral):
            await self.replica.publisher.deferral(result, self.traceparent)
            return
        denies_effect = result.status not in ("ok", "outcome_unknown")
        if denies_effect and self.effect == "idempotent" and not await self._is_only_attempt():
            last = result.content if result.status == "error" else "The call was given up."
            cause = f"{last} Another attempt may have run."
            result = result_of(self.call, *failure(self.effect, cause))
        await self.replica.publisher.result(result, self.traceparent, may_cut=not self.call.is_hook)

    async def _is_only_attempt(self) -> bool:
        """Take the next attempt's claim, so that no replica can use it."""
        if self.may_have_run:
            return False
        return await self.claims.contest(self.call.call_id, self.offset, 1, "final") is not None

    async def _take_slot(self) -> None:
        """Leave `_holds_slot` unset if the call expires first."""
        if self._runner is None:
            return
        slots = self._runner.slots
        if slots.take_free():
            self._holds_slot = True
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(self.seconds_left):
                await slots.take(self.call.reply_to.client, self.call.user_group)
                self._holds_slot = True

    def _free_slot(self) -> None:
        if self._runner and self._holds_slot:
            self._holds_slot = False
            self._runner.slots.release()
