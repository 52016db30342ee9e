"""Runs one hook on each text of a call, and words its verdict.

- Only `ok` carries a verdict, and a verdict is whole: past the call's limit, it is an error.
- No text reaches a span, a log or a metric. Nor does an exception's message, which may quote one.
"""

import inspect
import time
import traceback
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import structlog
from opentelemetry.trace import StatusCode
from pydantic import ValidationError

from turnwire.errors import ToolError
from turnwire.runtime.metrics import series
from turnwire_executor import metrics
from turnwire_executor.runner import Outcome, Runner
from turnwire_schemas.calls import Call, Deferral, HookArguments, HookText, HookVerdict, Result
from turnwire_schemas.limits import MAX_NOTE_CHARS

log = structlog.get_logger()

_REFUSED = HookVerdict(refusal="").encode().decode().removesuffix('"}')
"""How every refusal starts."""


class HookRunner(Runner):
    async def run(
        self,
        call: Call,
        traceparent: str,
        may_retry: Callable[[], bool],
        tracestate: str = "",
        on_progress: Callable[[str], None] | None = None,
    ) -> Result:
        """A hook's progress notes go nowhere, as they could quote its text."""
        started = time.perf_counter()
        with self._span(call, traceparent, tracestate) as span:
            outcome = await self._try(partial(self._judge, call), traceparent, may_retry)
            assert not isinstance(outcome, Deferral)
            status, content = outcome
            label = "refused" if content.startswith(_REFUSED) else status
            span.set_attribute("turnwire.outcome", label)
            if status != "ok":
                span.set_attribute("error.type", status)
                span.set_status(StatusCode.ERROR)
        series(metrics.HOOK_SECONDS, call.tool, label).observe(time.perf_counter() - started)
        return Result(call_id=call.call_id, reply_to=call.reply_to, status=status, content=content)

    async def _judge(self, call: Call) -> Outcome:
        try:
            texts = HookArguments.model_validate(call.arguments).texts
        except ValidationError:
            return "invalid", "The call does not hold a list of texts."
        if missing := [name for name in self.spec.required_context if name not in call.context]:
            return "invalid", f"The hook needs {missing[0]!r} from the request's `context`."
        try:
            answers = await self._answers(call, texts)
        except ToolError as error:
            reason = self._mask.for_record(str(error))[:MAX_NOTE_CHARS]
            verdict = HookVerdict(refusal=reason or "The hook refused it.")
        else:
            if odd := [each for each in answers if not isinstance(each, str | None)]:
                return self._fault(f"The hook returned {type(odd[0]).__name__}, not str or None.")
            new = [answer and self._mask.for_record(answer) for answer in answers]
            verdict = HookVerdict(
                texts=[None if n == old.text else n for n, old in zip(new, texts, strict=True)]
            )
        if len(encoded := verdict.encode()) > call.max_result_bytes:
            limit = call.max_result_bytes
            return self._fault(f"The hook's answer takes {len(encoded)} bytes, of at most {limit}.")
        return "ok", encoded.decode()

    async def _answers(self, call: Call, texts: list[HookText]) -> list[Any]:
        """One text after another. A plain function does all it can in one trip to its thread."""
        calls = (
            self.tool.run(self.tool.bind({self._argument: t.text}, self._context(call, t.source)))
            for t in texts
        )
        answers: list[Any] = []
        while len(answers) < len(texts):
            run = partial(_until_awaitable, calls)
            answers += run() if self.is_async else await self._on_thread(run)
            while inspect.isawaitable(answers[-1]):  # A decorator may hand on a coroutine.
                answers[-1] = await answers[-1]
        return answers

    @cached_property
    def _argument(self) -> str:
        return str(next(iter(self.spec.parameters["properties"])))

    def _fault(self, cause: str) -> Outcome:
        log.error("A hook gave no verdict", hook=self.spec.name, cause=cause)
        return "error", cause

    def _report(self, error: BaseException, traceparent: str) -> None:
        stack = "".join(traceback.format_tb(error.__traceback__))
        kind, name = type(error).__name__, self.spec.name
        log.error("A hook raised", hook=name, error=kind, stack=stack, traceparent=traceparent)

    def _about(self, call: Call) -> dict[str, str]:
        return {"turnwire.hook.name": call.tool, "turnwire.hook.call_id": call.call_id}


def _until_awaitable(calls: Iterator[Any]) -> list[Any]:
    answers = []
    for answer in calls:
        answers.append(answer)
        if inspect.isawaitable(answer):
            break
    return answers
