"""Runs one call as an executor would, without Kafka."""

import json
from datetime import UTC, datetime

from turnwire import tool
from turnwire.runtime.masking import Mask
from turnwire.runtime.tracing import Tracing
from turnwire_executor.runner import Runner
from turnwire_schemas.calls import Call, ReplyTo


async def run(
    declared, arguments=None, *, context=None, resources=None, may_retry=False, on_progress=None
):
    call = Call(
        call_id="a",
        tool=declared.spec.name,
        arguments=arguments or {},
        context=context or {},
        effect=declared.spec.effect,
        approved=True,
        expires_at=datetime.now(UTC),
        max_result_bytes=2000,
        reply_to=ReplyTo(client="c", conversation_id="c", partition=0),
    )
    runner = Runner(declared, resources, Mask(), Tracing("test", None))
    return await runner.run(call, "", lambda: may_retry, on_progress=on_progress)


async def answer(declared, arguments=None, **options):
    result = await run(declared, arguments, **options)
    assert result.status == "ok", result.content
    return result.content


async def written(make):
    """What the model reads of the value that `make` returns on the tool's thread."""
    return json.loads(await answer(tool(name="make")(lambda: make())))


def offered(declared):
    return declared.spec.parameters["properties"]
