"""Chat completions with the caller's tools and settings, through the official client."""

import asyncio

import openai
import pytest

from tests.gateway.model import Halting
from tests.gateway.site import at
from tests.rig.pictures import BLUE, GREEN, RED, part, urls_in
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

LOCATE, CLOCK = ({"type": "function", "function": {"name": n}} for n in ("locate", "clock"))
QUESTION = {"role": "user", "content": "Near me?"}


async def ask(api, *messages, **options):
    options = {"model": "clerk", "tools": [LOCATE, CLOCK]} | options
    return await api.chat.completions.create(messages=[QUESTION, *messages], **options)


def answering(completion, *results):
    message = completion.choices[0].message
    pairs = zip(message.tool_calls, results, strict=False)
    return [message, *({"role": "tool", "tool_call_id": c.id, "content": r} for c, r in pairs)]


def names_in(completion):
    return [each.function.name for each in completion.choices[0].message.tool_calls]


def text_of(completion):
    return completion.choices[0].message.content


async def test_a_tool_message_resumes_the_turn_on_any_replica(shop, api, other):
    shop.model.says(call("stock", item="tea"), call("locate"), "Here.")
    first = await ask(api)
    assert (names_in(first), first.choices[0].finish_reason) == (["locate"], "tool_calls")
    second = await ask(other, *answering(first, "Oslo"))
    assert (text_of(second), second.choices[0].finish_reason) == ("Here.", "stop")
    assert shop.prompt == ["Sell.", "Near me?", "7 of tea", "Oslo"]
    assert second.id != first.id and 0 < second.usage.total_tokens < first.usage.total_tokens


async def test_parallel_calls_come_together_without_the_agents_own(shop, api):
    shop.model.says([call("locate"), call("stock", item="tea"), call("clock")], "Here.")
    async with api.chat.completions.stream(
        model="clerk", messages=[QUESTION], tools=[LOCATE, CLOCK]
    ) as stream:
        first = await stream.get_final_completion()
    assert names_in(first) == ["locate", "clock"]
    with pytest.raises(openai.BadRequestError, match="'clock' has no answer"):
        await ask(api, *answering(first, "Oslo"))
    await ask(api, *answering(first, "Oslo", "Noon"))
    assert shop.prompt[-3:] == ["Oslo", "7 of tea", "Noon"]


async def test_a_caller_that_takes_no_parallel_calls_gets_one_at_a_time(shop, api):
    shop.model.says([call("locate"), call("clock")], "Here.")
    messages, names = [], []
    for result in ("Oslo", "Noon"):
        completion = await ask(api, *messages, parallel_tool_calls=False)
        names.append(names_in(completion))
        messages += answering(completion, result)
    assert text_of(await ask(api, *messages, parallel_tool_calls=False)) == "Here."
    assert names == [["locate"], ["clock"]]


async def test_a_retry_gets_the_same_answer_however_far_the_turn_has_gone(shop, api, other):
    shop.model.says(call("locate"), call("clock"), "Here.")
    located = answering(await ask(api), "Oslo")
    second, twin = await asyncio.gather(ask(api, *located), ask(other, *located))
    await ask(api, *located, *answering(second, "Noon"))
    assert second.choices == twin.choices == (await ask(other, *located)).choices
    assert len(shop.model.requests) == 3


async def test_a_retry_after_hanging_up_gets_the_whole_text(shop, api, other):
    shop.model.says(call("locate"), reply := Halting("In Oslo", " there are seven."))
    messages = answering(await ask(api), "Oslo")
    async with await ask(api, *messages, stream=True):
        await reply.began.wait()
    async with await ask(other, *messages, stream=True) as stream:
        reply.go_on.set()
        pieces = [chunk.choices[0].delta.content or "" async for chunk in stream]
    assert "".join(pieces) == "In Oslo there are seven."


async def test_another_result_for_a_call_that_has_one_is_refused(shop, api):
    shop.model.says(call("locate"), "Here.")
    first = await ask(api)
    await ask(api, *answering(first, "Oslo"))
    with pytest.raises(openai.ConflictError, match="another result"):
        await ask(api, *answering(first, "Bergen"))


async def test_a_result_that_is_too_large_leaves_its_call_waiting(shop, api):
    shop.model.says(call("locate"), "Here.")
    first = await ask(api)
    with pytest.raises(openai.APIStatusError, match="still waits"):
        await ask(api, *answering(first, "o" * 300_000))
    assert text_of(await ask(api, *answering(first, "Oslo"))) == "Here."


@pytest.mark.parametrize("results", [["Oslo"], []], ids=["answered", "unanswered"])
async def test_a_user_message_after_calls_keeps_the_hidden_ones(shop, api, results):
    shop.model.says(call("stock", item="tea"), call("locate"), "Fine.", "Fine.")
    messages = [*answering(await ask(api), *results), {"role": "user", "content": "Never mind."}]
    assert text_of(await ask(api, *messages)) == "Fine."
    assert {"7 of tea", *results} < {*shop.prompt} and shop.prompt[-1] == "Never mind."
    asked = len(shop.model.requests)
    assert text_of(await ask(api, *messages)) == "Fine."
    assert len(shop.model.requests) == asked


async def test_a_history_may_hold_calls_that_were_never_answered(shop, api):
    shop.model.says(call("locate"), "Hello.")
    later = [QUESTION, {"role": "assistant", "content": "Fine."}, QUESTION]
    assert text_of(await ask(api, *answering(await ask(api)), *later)) == "Hello."


async def test_a_turn_whose_calls_are_never_answered_ends_without_the_model(shop, api, web):
    shop.model.says(call("locate"))
    first = await ask(api, model="hasty")
    [failed] = await web.wait_for(first.id, "turn.failed")
    assert (failed["error"]["code"], len(shop.model.requests)) == ("deadline_exceeded", 1)
    with pytest.raises(openai.ConflictError, match="before this answer came"):
        await ask(api, *answering(first, "Oslo"), model="hasty")


async def test_a_completion_has_the_agents_deadline(shop, api, tmp_path):
    shop.model.says(call("stocktake", flag=str(flag := tmp_path / "flag")))
    with pytest.raises(openai.InternalServerError) as failure:
        await ask(api, model="hasty", tools=[])
    flag.touch()
    assert failure.value.status_code == 504


async def test_results_for_another_services_calls_become_history(shop, api):
    shop.model.says("Here.")
    made = {"id": "call_1", "type": "function", "function": {"name": "locate", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "call_1", "content": "Oslo"}
    await ask(api, {"role": "assistant", "tool_calls": [made]}, result)
    assert shop.prompt == ["Sell.", "Near me?", "Oslo", "Go on."]


async def test_a_call_is_unknown_once_erased_and_to_other_clients(shop, api, web):
    shop.model.says(call("locate"))
    first = await ask(api)
    with pytest.raises(openai.NotFoundError):
        await ask(api.with_options(api_key=shop.token("client.kiosk")), *answering(first, "Oslo"))
    await web.post(at(first.id, "erase"))
    with pytest.raises(openai.NotFoundError):
        await ask(api, *answering(first, "Oslo"))


async def test_a_handoff_lasts_across_the_callers_calls(shop, api):
    shop.model.says(call("transfer_to_clerk"), call("locate"), "Here.")
    await ask(api, *answering(await ask(api, model="host"), "Oslo"), model="host")
    assert shop.prompt[0] == "Sell."


@pytest.mark.parametrize("agent", ["clerk", "guarded"])
async def test_an_approval_beside_a_callers_call_is_rejected(shop, api, agent):
    shop.model.says([call("locate"), call("refund", amount=5)], "Here.")
    await ask(api, *answering(await ask(api, model=agent), "Oslo"), model=agent)
    assert "no way to ask" in shop.prompt[-1]


async def test_a_tool_with_the_name_of_one_of_the_agents_is_refused(api):
    with pytest.raises(openai.BadRequestError, match="a tool named 'stock' already"):
        await ask(api, tools=[{"type": "function", "function": {"name": "stock"}}])


async def test_a_choice_of_tool_is_about_the_callers_tools(shop, api):
    shop.model.says("No tools.", "I would rather not.", call("clock"))
    await ask(api, tool_choice="none")
    assert "stock" in shop.offered and not shop.offered & {"locate", "clock"}
    assert names_in(await ask(api, tool_choice=CLOCK)) == ["clock"]
    assert shop.offered & {"locate", "clock"} == {"clock"}
    with pytest.raises(openai.BadRequestError, match="Unknown tool 'clock'"):
        await ask(api, tools=[LOCATE], tool_choice=CLOCK)


async def test_sampling_and_the_user_apply(shop, api, web):
    shop.model.says("Here.")
    settings = {"temperature": 0.3, "top_p": 0.5, "max_tokens": 40, "stop": "END"}
    completion = await ask(api, **settings, user="u-1", frequency_penalty=0, logprobs=False)
    assert {name: shop.model.requests[-1][name] for name in settings} == settings | {
        "stop": ["END"]
    }
    [started] = await web.events(completion.id, "turn.started")
    assert started["user"] == "u-1"


async def test_a_setting_that_the_operator_bars_is_named_also_in_a_stream(api):
    with pytest.raises(openai.BadRequestError, match="temperature"):
        await ask(api, model="strict", temperature=1, stream=True)


async def test_images_reach_the_model_from_history_the_question_and_a_result(shop, api):
    shop.model.says(call("locate"), "Here.")
    messages = [{"role": "user", "content": [part(url)]} for url in (RED, GREEN)]
    await ask(api, *messages, *answering(await ask(api, *messages), [part(BLUE)]))
    assert urls_in(shop.model.requests[-1]) == [RED, GREEN, BLUE]


async def test_a_link_to_an_image_fails_only_the_question_that_brings_it(shop, api):
    shop.model.says(call("locate"), "Here.")
    linked = {"role": "user", "content": [part("https://images.invalid/a.png")]}
    with pytest.raises(openai.BadRequestError, match="no image is fetched"):
        await ask(api, linked)
    await ask(api, *answering(await ask(api, linked, QUESTION), linked["content"]))
    assert "".join(shop.prompt).count("An image is not shown") == 2


async def test_a_choice_of_none_beside_a_result_ends_the_callers_loop(shop, api):
    shop.model.says(call("locate"), "Here.")
    assert (
        text_of(await ask(api, *answering(await ask(api), "Oslo"), tool_choice="none")) == "Here."
    )
    assert "Oslo" in shop.prompt and "locate" not in shop.offered


async def test_two_different_results_for_one_call_are_refused(shop, api):
    shop.model.says(call("locate"))
    made, result = answering(await ask(api), "Oslo")
    with pytest.raises(openai.BadRequestError, match="two different results"):
        await ask(api, made, result, result | {"content": "Rome"})
