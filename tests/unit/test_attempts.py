"""The span and the usage of one request to a model."""

from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from tests.conversation.driver import TRACEPARENT, Driver
from turnwire_generator.conversation.commands import CallModel
from turnwire_generator.conversation.state import Summarizing
from turnwire_generator.prompt import Answer, TokenCounts
from turnwire_generator.telemetry.attempts import Attempt, AttemptObserver
from turnwire_generator.values import replace
from turnwire_schemas.config import Config

ANSWER = Answer("The secret.", tokens=TokenCounts(input=1000, output=100, cached=400))


def observed(client, *, price=None, is_private=False, summarize=True, **turn):
    """The name and the attributes of the span."""
    models = {name: {"local": name, "name": name, "price": price} for name in ("m", "small")}
    agent = {"model": ["m", "small"], "summarize": summarize}
    config, spans = Config.model_validate({"models": models, "agents": {"a": agent}}), []
    tracing = SimpleNamespace(
        meter=lambda: None,
        captures_content=True,
        records=lambda _: True,
        record=lambda name, attributes, **_: spans.append((name, attributes)),
    )
    driver = Driver()
    driver.say()
    prompt = driver.prompt()
    call = CallModel("", replace(driver.state.turn, **turn), prompt, is_private)
    servers = dict.fromkeys(models, SimpleNamespace(provider="openai"))
    attempt = Attempt(call, turn.get("model", "m"), client, TRACEPARENT, 0)
    AttemptObserver(config, servers, tracing).ended(attempt, ANSWER)
    return spans[0]


def counted(metric, client, model="m", **labels):
    whose = {"client": client, "agent": "a", "model": model}
    return REGISTRY.get_sample_value(f"turnwire_{metric}_total", whose | labels)


@pytest.mark.parametrize(
    ("client", "price", "cost"),
    [
        ("free", None, None),
        ("flat", {"input": 2, "output": 10}, 0.003),
        ("thrifty", {"input": 2, "cached": 0, "output": 10}, 0.0022),
    ],
)
def test_cached_input_is_paid_for_once_at_its_own_price(client, price, cost):
    _, attributes = observed(client, price=price)
    assert counted("cost", client) == attributes.get("turnwire.cost") == cost


def test_a_summary_counts_and_says_what_it_is():
    turn = {"model": "small", "summarizing": Summarizing(1, 1)}
    name, attributes = observed("brief", summarize="small", **turn)
    assert (name, "turnwire.fallback" in attributes) == ("summarize small", False)
    assert counted("tokens", "brief", "small", kind="output") == 100


def test_a_span_says_that_its_model_is_a_fallback():
    assert observed("any", model="small")[1]["turnwire.fallback"]


@pytest.mark.parametrize("is_private", [False, True])
def test_a_private_answer_is_not_captured(is_private):
    assert ("secret" in str(observed("any", is_private=is_private))) is not is_private
