"""What a hook may be, and what its executor makes of its answers."""

import asyncio
import functools
import threading
from datetime import UTC, datetime
from typing import Annotated

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client import generate_latest
from structlog.testing import capture_logs

from turnwire import FromContext, SetupError, ToolContext, ToolError, hook, tool
from turnwire.runtime.masking import Mask
from turnwire.runtime.tracing import Tracing
from turnwire_executor.served import ServedTools
from turnwire_schemas.calls import Call, HookSpec, HookVerdict, ReplyTo

CARD = "4111 1111 1111 1111"


def serving(*declared, tracing=None):
    served = ServedTools(Mask(["s3cret-key"]), tracing or Tracing("test"))
    served.fix(dict.fromkeys(declared, "the pool"))
    return served


def test_a_tool_that_is_listed_again_keeps_its_slots():
    kept, other = (tool(name=name, description="Looks.")(lambda: "") for name in ("kept", "other"))
    served = serving(kept)
    slots = served.runners["kept"].slots
    served.replace({kept: None, other: None})
    assert served.runners["kept"].slots is slots


async def run(declared, *texts, context=None, tracing=None, may_retry=False):
    sources = ["message", "history", "result"]
    call = Call(
        call_id="a",
        tool=declared.spec.name,
        arguments={"texts": [{"text": t, "source": sources[n]} for n, t in enumerate(texts)]},
        context=context or {},
        effect="read_only",
        approved=False,
        expires_at=datetime.now(UTC),
        max_result_bytes=2000,
        reply_to=ReplyTo(client="c", conversation_id="c", partition=0),
        is_hook=True,
    )
    runner = serving(declared, tracing=tracing).hooks[call.tool]
    return await runner.run(call, "", lambda: may_retry)


async def verdict(declared, *texts, **options):
    result = await run(declared, *texts, **options)
    assert result.status == "ok", result.content
    return HookVerdict.model_validate_json(result.content)


def redact(text: str) -> str | None:
    return text.replace(CARD, "[card]") if CARD in text else None


async def redact_later(text):
    await asyncio.sleep(0)
    return redact(text)


@functools.wraps(redact_later)
def decorated(text):
    return redact_later(text)


class Redactor:
    @hook
    def redact(self, text: str, /, mark: str = "[card]"):
        return text.replace(CARD, mark)


@pytest.mark.parametrize(
    "declared", [hook(redact), hook(redact_later), hook(decorated), Redactor().redact]
)
async def test_a_hook_runs_on_each_text_and_changes_or_keeps_it(declared):
    found = await verdict(declared, f"Pay with {CARD}.", "Hello", CARD)
    assert found == HookVerdict(texts=["Pay with [card].", None, "[card]"])


async def test_a_hook_can_empty_a_text():
    assert (await verdict(hook(name="drop")(lambda text: ""), "Hello")).texts == [""]


async def test_a_plain_hook_runs_off_the_event_loop():
    where = hook(name="where")(lambda text: threading.current_thread().name)
    assert (await verdict(where, "")).texts == ["where_0"]


async def test_a_hook_learns_each_texts_source_and_the_requests_context():
    @hook
    def tell(ctx: ToolContext, text: str, shop: Annotated[str, FromContext()]):
        return f"{ctx.source} {ctx.resources} {shop}"

    found = await verdict(tell, "a", "b", context={"shop": "Oslo"})
    assert found.texts == ["message the pool Oslo", "history the pool Oslo"]
    assert "needs 'shop'" in (await run(tell, "a")).content


@pytest.mark.parametrize(("said", "refusal"), [("No.", "No."), ("", "The hook refused it.")])
async def test_a_tool_error_on_one_text_refuses_them_all(said, refusal):
    @hook
    def check(text):
        if text == "bad":
            raise ToolError(said)

    assert await verdict(check, "good", "bad") == HookVerdict(refusal=refusal)


@pytest.mark.parametrize("answer", [True, False, 0, b"bytes", ["text"], "x" * 2000])
async def test_an_answer_of_another_type_or_past_the_limit_is_an_error(answer):
    result = await run(hook(name="odd")(lambda text: answer), "Hello")
    assert (result.status, result.original_bytes) == ("error", None)


async def test_a_hook_that_raises_is_tried_again():
    answers = [lambda: 1 / 0, lambda: "second"]
    flaky = hook(name="flaky")(lambda text: answers.pop(0)())
    assert (await verdict(flaky, "a", may_retry=True)).texts == ["second"]


async def test_an_executors_secret_is_masked_in_a_verdict():
    leak = hook(name="leak")(lambda text: "With s3cret-key \ud800")
    assert (await verdict(leak, "a")).texts == ["With *** ?"]


@pytest.mark.parametrize("error", [None, ValueError, ToolError, SystemExit, StopIteration])
async def test_a_text_reaches_no_span_log_or_metric(error):
    @hook
    def quote(text, ctx: ToolContext):
        ctx.progress(text)
        if error:
            raise error(text) from KeyError(text)
        return f"{text}!"

    tracing, spans = Tracing("test"), InMemorySpanExporter()
    tracing.provider.add_span_processor(SimpleSpanProcessor(spans))
    tracing.is_on = tracing.captures_content = True
    with capture_logs() as logs:
        result = await run(quote, CARD, tracing=tracing)
    (span,) = spans.get_finished_spans()
    outcome = {None: "ok", ToolError: "refused"}.get(error, "error")
    assert (span.name, span.attributes["turnwire.outcome"]) == ("execute_hook quote", outcome)
    assert CARD not in f"{span.to_json()} {logs} {generate_latest()}"
    if outcome == "error":
        assert CARD not in result.content
        assert ["exc_info" in each for each in logs] == [False]


def test_a_catalog_lists_hooks_apart_from_tools():
    catalog = serving(hook(timeout_s=2)(redact), tool(redact)).catalog
    assert catalog.hooks == [HookSpec(name="redact", timeout_s=2)]
    assert [spec.name for spec in catalog.tools] == ["redact"]
    assert b"hooks" not in serving(tool(redact)).catalog.encode()


def count(text: int): ...


@pytest.mark.parametrize(
    ("declare", "problem"),
    [
        (lambda: hook(name="h")(lambda: None), "Hook 'h': it needs an argument for the text"),
        (lambda: hook(name="h")(lambda text, ctx: None), "nothing would fill 'ctx'"),
        (lambda: hook(count), "must be `str`"),
        (lambda: hook(timeout_s=3601)(redact), "timeout_s"),
        (lambda: hook(tool(redact)), "it is a tool, and cannot be both"),
        (lambda: tool(hook(redact)), "it is a hook, and cannot be both"),
    ],
)
def test_a_function_that_cannot_be_a_hook_is_refused(declare, problem):
    with pytest.raises(SetupError, match=problem):
        declare()
