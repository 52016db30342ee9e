"""Checks a model's server and dialect, by asking the model for one real call."""

import time
from contextlib import AsyncExitStack
from dataclasses import replace

from turnwire.errors import SetupError
from turnwire_generator.models import Model, ModelError
from turnwire_generator.prompt import Prompt, ToolOffer, UserMessage
from turnwire_ops.doctor.verdict import Verdict
from turnwire_schemas.config import Config, ModelConfig

_TOOL = ToolOffer(
    name="get_weather",
    description="Get the current weather in a city.",
    parameters={
        "type": "object",
        "properties": {"city": {"type": "string", "description": "The city's name."}},
        "required": ["city"],
    },
)
_PROMPT = Prompt(
    instructions="",
    tools=(_TOOL,),
    messages=[UserMessage("Use get_weather for the city Paris.")],
    max_output_tokens=1024,
)


async def check_model(name: str, config: ModelConfig) -> Verdict:
    subject = f"model {name}"
    if config.local:
        return Verdict("skipped", subject, "it is local, and runs only within `turnwire dev`")
    started = time.monotonic()
    try:
        async with AsyncExitStack() as cleanup:
            model = Model(config)
            cleanup.push_async_callback(model.close)
            answer = await model.answer(_PROMPT, traceparent="")
    except SetupError as error:
        return Verdict("failed", subject, str(error))
    except ModelError as error:
        keys = "`url`, and that it runs" if error.retryable else "`api`, `name` and `dialect`"
        return Verdict("failed", subject, f"{error} Check {keys}.")

    dialect = f"the dialect {model.dialect_name}"
    if [call.name for call in answer.calls] == [_TOOL.name]:
        elapsed_s = time.monotonic() - started
        return Verdict("ok", subject, f"made a call in {dialect}, in {elapsed_s:.1f} s")
    outcome = answer.problem or f"It wrote {answer.content[:200]!r}."
    advice = (
        f"Set `models.{name}.dialect` to the one that its family writes, or to `hermes` if its "
        "template has no tools."
    )
    return Verdict("failed", subject, f"It did not make the call in {dialect}. {outcome} {advice}")


def with_fallbacks(verdict: Verdict, name: str, config: Config) -> Verdict:
    """Add what a model's failure means for the agents that have several."""
    notes = [verdict.detail]
    for agent, settings in config.agents.items() if verdict.status == "failed" else ():
        if name in settings.model and (others := [m for m in settings.model if m != name]):
            notes.append(f"While it is down, {agent} has only {', '.join(others)}.")
    return replace(verdict, detail=" ".join(notes))
