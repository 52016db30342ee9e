"""Runs one tool: checks the call again, retries what may be retried, and words the result.

For a tool that is not read-only, `error` means that nothing happened. Only a `ToolError` from the
first attempt shows that: any other exception may have come after the work.
"""

import asyncio
import contextvars
import inspect
import json
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import structlog
from opentelemetry import trace
from opentelemetry.trace import StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from turnwire.errors import OutcomeUnknownError, ToolError
from turnwire.runtime.masking import Mask
from turnwire.runtime.metrics import series
from turnwire.runtime.tracing import Tracing
from turnwire.tools import Tool, ToolContext
from turnwire.tools.callables import is_async
from turnwire.tools.results import ResultWriter
from turnwire_executor import metrics
from turnwire_executor.deferrals import deferral_of
from turnwire_executor.slots import Slots
from turnwire_schemas.calls import (
    OUTCOME_UNKNOWN,
    Call,
    Deferral,
    Effect,
    HookSource,
    Result,
    Status,
    ToolSpec,
)
from turnwire_schemas.images import images_in

log = structlog.get_logger()
T = TypeVar("T")

_BACKOFFS_S = (0.2, 1.0)
"""Before the second and the third attempt."""
_propagator = TraceContextTextMapPropagator()

Outcome = tuple[Status, str] | Deferral


def result_of(call: Call, status: Status, content: str, images: Sequence[str] = ()) -> Result:
    result = Result(
        call_id=call.call_id,
        reply_to=call.reply_to,
        status=status,
        content=content,
        images=[*images],
    )
    return result.cut_to(call.max_result_bytes)


def failure(effect: Effect, cause: str) -> tuple[Status, str]:
    """How a call ends that began and did not come to a proper end."""
    if effect == "read_only":
        return "error", cause
    return "outcome_unknown", f"{cause} {OUTCOME_UNKNOWN}"


class _RunningContext(ToolContext):
    """Its listener is no field, so a tool can still copy, pickle or log its context."""

    listener: Callable[[str], None] | None = None

    def progress(self, note: str) -> None:
        if self.listener:
            self.listener(note)


class Runner:
    def __init__(self, tool: Tool[..., Any], resources: Any, mask: Mask, tracing: Tracing) -> None:
        self.spec = _masked(tool.spec, mask)
        self.is_async = is_async(tool.function)
        self.slots = Slots(tool.max_concurrency)
        self.tool = tool
        self._resources = resources
        self._mask = mask
        self._tracing = tracing
        self._tracer = tracing.provider.get_tracer("turnwire")
        # `slots` is the limit. The spare threads stand in for those that were given up as hung.
        self._threads = ThreadPoolExecutor(16 * tool.max_concurrency, tool.spec.name)

    async def run(
        self,
        call: Call,
        traceparent: str,
        may_retry: Callable[[], bool],
        tracestate: str = "",
        on_progress: Callable[[str], None] | None = None,
    ) -> Result | Deferral:
        started = time.perf_counter()
        ctx = self._context(call)
        object.__setattr__(ctx, "listener", on_progress)
        with self._span(call, traceparent, tracestate) as span:
            outcome = await self._check_and_run(call, ctx, traceparent, may_retry)
            result: Result | Deferral
            if isinstance(outcome, Deferral):
                result, status, shown = outcome, "deferred", outcome.note
            else:
                ending, text = outcome
                result = result_of(call, ending, self._mask.for_record(text), images_in(text))
                status, shown = result.status, result.content
            if status not in ("ok", "deferred"):
                span.set_attribute("error.type", status)
                span.set_status(StatusCode.ERROR)
            if self._tracing.captures_content:
                span.set_attribute("gen_ai.tool.call.arguments", json.dumps(call.arguments))
                span.set_attribute("gen_ai.tool.call.result", shown)
        series(metrics.RUN_SECONDS, call.tool, status).observe(time.perf_counter() - started)
        return result

    def _context(self, call: Call, source: HookSource | None = None) -> ToolContext:
        return _RunningContext(
            call.call_id,
            call.reply_to.conversation_id,
            call.reply_to.client,
            call.context,
            self._resources,
            call.handle,
            source,
        )

    async def _check_and_run(
        self, call: Call, ctx: ToolContext, traceparent: str, may_retry: Callable[[], bool]
    ) -> Outcome:
        if self.spec.needs_approval and not call.approved:
            return "rejected", "This tool needs approval, which the call lacks. It did not run."
        try:
            if problem := self.tool.validator.problem(call.arguments):
                raise ValueError(problem)
            arguments = self.tool.bind(call.arguments, ctx)
        except Exception as error:  # A tool's own pydantic validators can raise anything.
            return "invalid", f"Invalid arguments for {call.tool}: {error}"
        return await self._try(partial(self._attempt, call, arguments), traceparent, may_retry)

    async def _try(
        self,
        attempt: Callable[[], Awaitable[Outcome]],
        traceparent: str,
        may_retry: Callable[[], bool],
    ) -> Outcome:
        effect, backoffs, has_raised = self.spec.effect, list(_BACKOFFS_S), False
        while True:
            try:
                try:
                    return await attempt()
                except OutcomeUnknownError as error:
                    return "outcome_unknown", f"{error} {OUTCOME_UNKNOWN}"
                except ToolError as error:  # It speaks for its own attempt alone.
                    return failure(effect, str(error)) if has_raised else ("error", str(error))
            except BaseException as error:
                if isinstance(error, asyncio.CancelledError) and _is_being_cancelled():
                    raise
                has_raised = True
                self._report(error, traceparent)
            if backoffs and may_retry():
                await asyncio.sleep(backoffs.pop(0))
                if may_retry():
                    continue
            return failure(effect, f"The {self.tool.kind} failed with an internal error.")

    def _report(self, error: BaseException, traceparent: str) -> None:
        log.exception("A tool raised", tool=self.spec.name, traceparent=traceparent)
        trace.get_current_span().record_exception(error)

    async def _attempt(self, call: Call, arguments: dict[str, Any]) -> Outcome:
        has_effects = self.spec.effect != "read_only"
        writer = ResultWriter(call.max_result_bytes, has_effects=has_effects)
        text = await self._invoke(arguments, writer)
        if (deferred := writer.deferred) is None:
            return "ok", text
        default = deferred.default
        if default is not None:
            default = ResultWriter(call.max_result_bytes, has_effects=False).write(default)
        written = replace(deferred, note=text, default=default)
        return deferral_of(call, written, self._mask, has_effects=has_effects)

    async def _invoke(self, arguments: dict[str, Any], writer: ResultWriter) -> str:
        def run() -> Any:
            """A cursor or a lazy query can be read only on the thread that made it."""
            value = self.tool.run(arguments)
            is_unfinished = inspect.isawaitable(value) or inspect.isasyncgen(value)
            return value if is_unfinished else writer.write(value)

        value = self.tool.run(arguments) if self.is_async else await self._on_thread(run)
        while inspect.isawaitable(value):  # A decorator may hand on the function's coroutine.
            value = await value
        if inspect.isgenerator(value):
            return await self._on_thread(partial(writer.write, value))
        if isinstance(value, AsyncIterable):
            return await writer.write_stream(value)
        return writer.write(value)

    async def _on_thread(self, work: Callable[[], T]) -> T:
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        return await loop.run_in_executor(self._threads, context.run, _in_thread, work)

    @contextmanager
    def _span(self, call: Call, traceparent: str, tracestate: str) -> Iterator[trace.Span]:
        if not self._tracing.is_on:
            yield trace.INVALID_SPAN
            return
        parent = _propagator.extract({"traceparent": traceparent, "tracestate": tracestate})
        name = f"execute_{self.tool.kind} {call.tool}"
        attributes = {"gen_ai.conversation.id": call.reply_to.conversation_id, **self._about(call)}
        with self._tracer.start_as_current_span(name, parent, attributes=attributes) as span:
            yield span

    def _about(self, call: Call) -> dict[str, str]:
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.id": call.call_id,
            "gen_ai.tool.type": "function",
        }


def _in_thread(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except (StopIteration, GeneratorExit) as error:  # A future cannot pass these on.
        raise RuntimeError(f"The tool raised {type(error).__name__}") from error


def _is_being_cancelled() -> bool:
    """A tool also raises `CancelledError` if it awaits something that another task cancelled."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def _masked(spec: ToolSpec, mask: Mask) -> ToolSpec:
    """A default such as `key: str = os.environ["KEY"]` must not reach the catalog and the model."""

    def clean(part: Any) -> Any:
        if isinstance(part, list):
            return [clean(each) for each in part]
        if not isinstance(part, dict):
            return part
        return {k: clean(v) for k, v in part.items() if k != "default" or not is_secret(v)}

    def is_secret(value: Any) -> bool:
        """A dict may be the schema of an argument that is called `default`."""
        is_schema = isinstance(value, dict) and not {"type", "anyOf", "$ref"}.isdisjoint(value)
        return not is_schema and mask(text := json.dumps(value)) != text

    return spec.model_copy(update={"parameters": clean(spec.parameters)})
