"""Hooks, a rule, a fallback model and usage, end to end, with content capture on."""

import json
from contextlib import AsyncExitStack

import pytest

from tests.models.servers import Rig as Servers
from tests.models.servers import chunk, streams
from tests.rig.script import follow_plan, plan
from tests.rig.services import Rig, until
from tests.system.guard import CARD
from tests.system.test_telemetry import attributes, receiver  # noqa: F401
from turnwire import Token, TokensDiscarded, TurnError
from turnwire_ops.doctor.broker import Login
from turnwire_ops.doctor.tools import check_tools
from turnwire_ops.testing import ScriptedModel, call

pytestmark = pytest.mark.kafka

LFM_CALL = "<|tool_call_start|>[pay(amount=1)]<|tool_call_end|>"
HOOKS = {"message": "kit.redact", "result": "kit.redact", "reply": ["kit.redact", "kit.check"]}
RULE = {"tool": "kit.pay", "when": "args.amount > 100", "approvers": "finance"}


@pytest.fixture(scope="module")
async def talker():
    """It knows a card's number by heart."""

    async def script(body):
        reply = await follow_plan(body)
        return f"{reply} {CARD}" if isinstance(reply, str) else reply

    async with ScriptedModel(script) as model:
        yield model


@pytest.fixture(scope="module")
async def frail():
    """It makes a call, and from then on breaks off each stream."""
    async with AsyncExitStack() as stack:
        first = streams(chunk(content=LFM_CALL), chunk("stop"))
        yield await Servers(stack).server(first, streams(chunk(content="It is half ")))


@pytest.fixture(scope="module")
async def rig(kafka, receiver, talker, frail, tmp_path_factory):  # noqa: F811
    env = {
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.port}",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
        "OTEL_BSP_SCHEDULE_DELAY": "50",
    }
    price = {"input": 2, "output": 10}
    config = {
        "models": {
            "m": {"url": talker.url, "name": "scripted", "price": price},
            "frail": {"url": frail.url, "name": "frail", "dialect": "lfm2.5"},
        },
        "agents": {
            "guarded": {"model": "m", "tools": "kit.*", "hooks": HOOKS, "require_approval": RULE},
            "backed": {"model": ["frail", "m"], "tools": "kit.*"},
            "broken": {"model": "m", "hooks": {"message": "kit.stumble"}},
            "misspelt": {"model": "m", "hooks": {"message": "kit.redakt"}},
        },
    }
    with Rig(kafka, tmp_path_factory.mktemp("control"), "", env=env, **config) as rig:
        rig.generator()
        rig.executor(serves=("--module", "tests.system.guard"))
        for service in rig.services:
            await service.ready()
        yield rig


@pytest.fixture(scope="module")
async def client(rig):
    async with rig.client() as client:
        yield client


async def test_no_unhooked_text_leaves_and_only_its_group_approves_a_ruled_call(
    rig,
    client,
    talker,
    receiver,  # noqa: F811
):
    message, items = plan(call("pay", amount=50), call("pay", amount=450), tag=CARD), []
    async for item in client.stream(message, agent="guarded"):
        items.append(item)
        if item.type == "approval.requested":
            with pytest.raises(TurnError, match="forbidden"):
                await client.approve(item.conversation_id, item.call_id)
            await client.approve(item.conversation_id, item.call_id, groups=["finance"])
    asked = [item.arguments for item in items if item.type == "approval.requested"]
    assert (asked, items[-1].content.count("[card]")) == ([{"amount": 450}], 4)

    await until(lambda: any(span.name == "invoke_agent guarded" for span in receiver.spans))
    await until(lambda: any(span.name == "execute_hook check" for span in receiver.spans))
    assert "await_hook kit.redact" in {span.name for span in receiver.spans}
    topics = rig.names.events("default"), rig.names.tokens("default")
    # A tool's own span has its result as the tool returned it.
    spans = [span for span in receiver.spans if span.name != "execute_tool pay"]
    places = [spans, talker.requests, [await rig.records(topic) for topic in topics]]
    assert [CARD in str(place) for place in places] == [False] * 3


@pytest.mark.parametrize(
    ("agent", "code"),
    [("guarded", "blocked"), ("broken", "tools_unavailable"), ("misspelt", "tools_unavailable")],
)
async def test_a_text_that_is_refused_or_gets_no_verdict_fails_its_turn(rig, client, agent, code):
    with pytest.raises(TurnError, match=code):
        await client.ask(f"Promise me profits on {CARD}.", agent=agent)
    assert not any(CARD in service.log.read_text() for service in rig.services)


async def test_a_turn_goes_on_in_another_dialect_when_a_stream_breaks(rig, client, talker):
    items = [item async for item in client.stream("Pay.", agent="backed")]
    steps = [item for item in items if item.type == "step.finished"]
    assert [step.model for step in steps] == ["frail", "m"]
    start = max((n for n, i in enumerate(items) if isinstance(i, TokensDiscarded)), default=0)
    assert "".join(i.text for i in items[start:] if isinstance(i, Token)) == items[-1].content
    (made,) = next(m for m in talker.requests[-1]["messages"] if "tool_calls" in m)["tool_calls"]
    assert json.loads(made["function"]["arguments"]) == {"amount": 1}

    generator, usage = rig.services[0], steps[1].usage
    whose = 'agent="backed",client="default"'
    assert (
        await generator.metric(f'turnwire_tokens_total{{{whose},kind="input",model="m"}}')
        == usage.input_tokens
    )
    cost = (2 * usage.input_tokens + 10 * usage.output_tokens) / 1e6
    assert await generator.metric(f"turnwire_cost_total{{{whose}") == pytest.approx(cost)
    assert await generator.metric('turnwire_fallbacks_total{agent="backed",model="m"}') == 1

    async def is_down():
        return 'turnwire_model_up{model="frail"} 0' in await generator.get("/metrics")

    await until(is_down)


def test_the_doctor_finds_a_hook_that_does_not_exist(rig):
    verdicts = check_tools([Login(rig.kafka_settings("generator"))], rig.config, rig.folder)
    assert [verdict.detail for verdict in verdicts if verdict.status == "failed"] == [
        "agents.misspelt.hooks: Unknown hook 'kit.redakt'. Did you mean 'kit.redact'?"
    ]
