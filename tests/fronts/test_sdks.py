"""Agent frameworks, as they are published, with nothing set but the address and the key."""

import pytest

from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

WITH_BOTH_TOOLS = (call("stock", item="tea"), call("locate", precise=True), "Seven, in Oslo.")


def prompts_that_end_with(shop, text):
    prompts = [[m["content"] for m in request["messages"]] for request in shop.model.requests]
    return [prompt for prompt in prompts if prompt[-1] == text]


def remembers_hidden_calls(shop, times):
    resumed = prompts_that_end_with(shop, "In Oslo")
    return ["7 of tea" in prompt for prompt in resumed] == [True] * times


async def test_the_openai_agents_sdk_calls_functions_approves_and_hands_off(shop, python):
    approval, handoff = (call("refund", amount=5), "Refunded."), call("transfer_to_poet")
    # The turn that is interrupted may or may not have reached the model.
    shop.model.says(*WITH_BOTH_TOOLS * 4, *approval, handoff, *["Roses are red."] * 2)
    outputs = await python("with_agents.py")
    assert outputs == [*["Seven, in Oslo."] * 4, "Refunded.", "Roses are red."]
    assert remembers_hidden_calls(shop, 4)
    assert prompts_that_end_with(shop, "Refunded 5")
    assert shop.prompt[0] == "Sell.\n\nRhyme."


async def test_langchain_runs_a_bound_tool_and_gets_structured_output(shop, python):
    shop.model.says(*WITH_BOTH_TOOLS * 4, call("City", name="Oslo"))
    assert await python("with_langchain.py") == [*["Seven, in Oslo."] * 4, "Oslo"]
    assert remembers_hidden_calls(shop, 4)


async def test_vercels_sdk_runs_a_tool_through_each_provider(shop, node):
    shop.model.says(*WITH_BOTH_TOOLS * 6, call("stock", item="tea"), "Seven.", "Quite.")
    assert await shop.run(*node("with_vercel.js")) == [*["Seven, in Oslo."] * 6, "Quite."]
    assert remembers_hidden_calls(shop, 6)
    assert shop.prompt == ["Sell.", "Any tea?", "7 of tea", "Seven.", "Sure?"]
