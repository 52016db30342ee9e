"""The OpenAI-compatible routes, through the official client."""

import asyncio
import json

import openai
import pytest
from pydantic import BaseModel

from tests.gateway.model import Halting
from tests.gateway.site import at
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

QUESTION = {"model": "librarian", "messages": [{"role": "user", "content": "When do you open?"}]}


class Hours(BaseModel):
    opens: int


@pytest.fixture
async def api(site):
    url, token = f"{site.gateway.url}/v1", site.token("client.web")
    async with openai.AsyncOpenAI(base_url=url, api_key=token, timeout=30) as client:
        yield client


async def text_of(stream):
    return "".join([c.delta.content or "" async for chunk in stream for c in chunk.choices])


async def first_text(stream):
    async for chunk in stream:
        if chunk.choices[0].delta.content:
            return chunk
    raise AssertionError("The stream had no text.")


async def test_a_completion_runs_the_agents_tools_and_gives_its_reply(site, api):
    site.model.says(call("lookup_hours", branch="west"), "At ten.")
    completion = await api.chat.completions.create(**QUESTION, temperature=0)
    [choice] = completion.choices
    assert (choice.message.content, choice.finish_reason) == ("At ten.", "stop")
    assert "10:00" in site.model.requests[-1]["messages"][-1]["content"]
    assert completion.usage.total_tokens > completion.usage.prompt_tokens > 0


async def test_a_streamed_completion_adds_up_to_the_reply_and_ends_with_its_usage(site, api):
    site.model.says(call("lookup_hours", branch="west"), "We open\nat ten.")
    options = {"stream_options": {"include_usage": True}}
    async with api.chat.completions.stream(**QUESTION, **options) as stream:
        completion = await stream.get_final_completion()
    assert completion.choices[0].message.content == "We open\nat ten."
    assert completion.usage.completion_tokens > 0


async def test_text_arrives_while_the_model_is_still_writing(site, api):
    site.model.says(reply := Halting("We open", " at ten."))
    async with await api.chat.completions.create(**QUESTION, stream=True) as stream:
        assert (await first_text(stream)).choices[0].delta.content == "We open"
        reply.go_on.set()
        assert await text_of(stream) == " at ten."


async def test_system_messages_history_and_parts_reach_the_model(site, api):
    site.model.says("Fine.")
    made = {"id": "a", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    parts = [{"type": "text", "text": "And"}, {"type": "text", "text": "now?"}]
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Time?"},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "a", "content": "Noon"},
        {"role": "assistant", "content": "It is noon."},
        {"role": "user", "content": parts},
    ]
    await api.chat.completions.create(model="librarian", messages=messages)
    seen = [message["content"] or None for message in site.model.requests[-1]["messages"]]
    assert seen == ["Help.\n\nBe brief.", "Time?", None, "Noon", "It is noon.", "And\nnow?"]


async def test_a_response_format_gives_bare_json_that_fits_it(site, api):
    site.model.says('```json\n{"opens": 10}\n```')
    completion = await api.chat.completions.parse(**QUESTION, response_format=Hours)
    assert completion.choices[0].message.parsed == Hours(opens=10)


async def test_a_streamed_response_format_leaves_out_an_answer_that_missed_it(site, api):
    site.model.says("At ten.", '{"opens": 10}')
    stream = await api.chat.completions.create(
        **QUESTION, stream=True, response_format={"type": "json_object"}
    )
    assert json.loads(await text_of(stream)) == {"opens": 10}


async def test_a_call_that_needs_approval_is_rejected(site, api, web):
    site.model.says(call("renew_loan", loan_id="L-1001"), "I could not.")
    completion = await api.chat.completions.create(**QUESTION)
    _, transcript = await web.get(at(completion.id, "transcript"))
    results = [event for event in transcript["events"] if event["type"] == "tool.finished"]
    assert [result["status"] for result in results] == ["rejected"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "the type 'custom'"),
        ({"logprobs": True}, "logprobs: Turnwire does not"),
        ({"n": 2}, "n: "),
        ({"messages": [{"role": "assistant", "content": "Hi"}]}, "must be a user's"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "needs a data URL"),
        ({"response_format": {"type": "json_schema"}}, "needs the field"),
    ],
)
async def test_what_an_agent_cannot_honour_gets_400(api, change, complaint):
    with pytest.raises(openai.BadRequestError, match=complaint):
        await api.chat.completions.create(**QUESTION | change)


async def test_fields_that_only_tune_a_model_are_ignored(site, api):
    site.model.says("At ten.")
    tuning = {"seed": 1, "frequency_penalty": 0.1, "presence_penalty": 0.1, "logit_bias": {"1": 2}}
    tuning |= {"reasoning_effort": "low", "verbosity": "low"}
    await api.chat.completions.create(**QUESTION, **tuning)
    assert not tuning.keys() & site.model.requests[-1].keys()


async def test_the_models_are_the_agents_that_the_client_may_use(site, api):
    kiosk = api.with_options(api_key=site.token("client.kiosk"))
    assert [model.id async for model in api.models.list()] == ["librarian", "poet"]
    assert [model.id async for model in kiosk.models.list()] == ["poet"]
    with pytest.raises(openai.NotFoundError):
        await kiosk.chat.completions.create(**QUESTION, stream=True)


async def test_a_failed_turn_that_ran_a_tool_is_not_retried_by_the_client(site, api):
    site.model.says(call("lookup_hours", branch="west"), " ", " ", " ", "A second turn.")
    with pytest.raises(openai.InternalServerError) as failure:
        await api.chat.completions.create(**QUESTION)
    assert failure.value.code == "bad_model_output"


async def test_hanging_up_on_a_stream_cancels_its_turn(site, api, web):
    site.model.says(Halting("We open"))
    async with await api.chat.completions.create(**QUESTION, stream=True) as stream:
        chunk = await first_text(stream)
    async with web.stream(at(chunk.id, "events"), wait="true") as events:
        await events.until("turn.cancelled")


async def test_hanging_up_on_a_whole_completion_stops_the_model(site, api):
    site.model.says(reply := Halting("We open"))
    asking = asyncio.create_task(api.chat.completions.create(**QUESTION))
    await reply.began.wait()
    asking.cancel()
    await asyncio.wait_for(reply.hung_up.wait(), 30)


async def test_a_retry_that_repeats_the_sent_text_carries_on(site, api):
    site.model.says(broken := Halting("We open"), "We open at ten.")
    async with await api.chat.completions.create(**QUESTION, stream=True) as stream:
        await first_text(stream)
        broken.go_on.set()
        assert await text_of(stream) == " at ten."


async def test_a_retry_that_writes_something_else_ends_the_stream_in_an_error(site, api):
    site.model.says(broken := Halting("We open"), "We are closed.")
    async with await api.chat.completions.create(**QUESTION, stream=True) as stream:
        await first_text(stream)
        broken.go_on.set()
        with pytest.raises(openai.APIError, match="Discard the text"):
            await text_of(stream)
