"""Responses, through the official client."""

import asyncio

import openai
import pytest
from pydantic import BaseModel

from tests.gateway.model import Halting
from tests.gateway.site import at
from tests.rig.pictures import BLUE, RED, urls_in
from turnwire.client import new_id
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

LOCATE = {"type": "function", "name": "locate", "parameters": None}
RETRY = {"extra_headers": {"x-stainless-retry-count": "1"}}


class Stock(BaseModel):
    count: int


async def create(api, said, after=None, **options):
    options = {"model": "clerk", "previous_response_id": after and after.id} | options
    return await api.responses.create(input=said, **options)


def output_for(response, output):
    return [
        {"type": "function_call_output", "call_id": response.output[-1].call_id, "output": output}
    ]


def decision_on(response, **fields):
    head = {"type": "mcp_approval_response", "approval_request_id": response.output[-1].id}
    return [head | fields]


async def test_a_response_has_the_reply_and_none_of_the_agents_calls(shop, api, other):
    shop.model.says(call("stock", item="tea"), "Seven.")
    response = await create(api, "Any tea?", instructions="Be brief.", max_output_tokens=50)
    assert ([item.type for item in response.output], response.status) == (["message"], "completed")
    assert (response.output_text, shop.prompt[0]) == ("Seven.", "Sell.\n\nBe brief.")
    openai.types.responses.Response.model_validate(response.to_dict())
    read = await other.responses.retrieve(response.id)
    assert (read.output, read.usage, read.model) == (response.output, response.usage, "clerk")


async def test_a_stream_adds_up_to_its_response(shop, api):
    shop.model.says("Seven of\nthem.", call("locate"))
    async with api.responses.stream(model="clerk", input="Any tea?") as stream:
        deltas = [e.delta async for e in stream if e.type == "response.output_text.delta"]
        assert (
            "".join(deltas) == (await stream.get_final_response()).output_text == "Seven of\nthem."
        )
    async with api.responses.stream(model="clerk", input="Where?", tools=[LOCATE]) as stream:
        assert [item.name for item in (await stream.get_final_response()).output] == ["locate"]


async def test_a_format_gives_bare_json_also_when_retrieved(shop, api):
    shop.model.says("Seven.", '```json\n{"count": 7}\n```')
    response = await api.responses.parse(model="clerk", input="Any tea?", text_format=Stock)
    assert response.output_parsed == Stock(count=7)
    assert (await api.responses.retrieve(response.id)).output_text == '{"count": 7}'


async def test_an_output_resumes_the_turn_and_each_response_keeps_its_own_items(shop, api, other):
    shop.model.says(call("stock", item="tea"), call("locate"), "Here.")
    first = await create(api, "Near me?", tools=[LOCATE])
    second = await create(other, output_for(first, "Oslo"), first)
    assert shop.prompt == ["Sell.", "Near me?", "7 of tea", "Oslo"]
    assert (await create(api, output_for(first, "Oslo"), first)).id == second.id
    for each in (first, second):
        assert (await api.responses.retrieve(each.id)).output == each.output


async def test_the_last_response_is_continued_and_an_earlier_one_forked(shop, api, other):
    shop.model.says(call("stock", item="tea"), "A", "B", "C", "D")
    first = await create(api, "1")
    second = await create(other, "2", first)
    branch = await create(api, "3", first)
    assert shop.prompt == ["Sell.", "1", "7 of tea", "A", "3"]
    await create(api, [{"role": "user", "content": "4"}, {"role": "user", "content": "5"}], second)
    assert shop.prompt == ["Sell.", "1", "7 of tea", "A", "2", "B", "4\n\n5"]
    assert first.conversation == second.conversation != branch.conversation


async def test_two_requests_that_continue_one_response_at_once_do_not_meet(shop, api, other):
    shop.model.says("A", slow := Halting("B", "."), "C")
    first = await create(api, "1")
    both = [asyncio.create_task(create(*each, first)) for each in ((api, "2"), (other, "3"))]
    await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
    slow.go_on.set()
    assert len({response.conversation.id for response in await asyncio.gather(*both)}) == 2
    assert shop.prompt[:-1] == ["Sell.", "1", "A"]


async def test_a_retry_rejoins_its_turn_and_asking_anew_regenerates_an_ended_one(shop, api, other):
    shop.model.says("A", slow := Halting("B", "."), "C")
    first = await create(api, "1")
    begun = await create(api, "2", first, background=True)
    await slow.began.wait()
    assert (await create(other, "2", first, background=True)).id == begun.id
    slow.go_on.set()
    [_ async for _ in await api.responses.retrieve(begun.id, stream=True)]
    assert (await create(other, "2", first, background=True, **RETRY)).id == begun.id
    anew = await create(api, "2", first, background=True)
    assert anew.conversation != begun.conversation
    assert (await create(other, "2", first, background=True, **RETRY)).id == anew.id
    *_, last = [event async for event in await api.responses.retrieve(anew.id, stream=True)]
    assert (last.response.output_text, shop.prompt) == ("C", ["Sell.", "1", "A", "2"])


async def test_a_retry_of_a_turn_that_failed_before_any_call_runs_it_again(shop, api):
    shop.model.says("A", " ", " ", " ", "B")
    first = await create(api, "1")
    with pytest.raises(openai.InternalServerError):
        await create(api, "2", first)
    assert (await create(api, "2", first, **RETRY)).output_text == "B"


async def test_only_a_retry_of_a_first_message_rejoins_a_turn_that_called_a_tool(shop, api, other):
    shop.model.says(call("stock", item="tea"), "A", "B")
    first = await create(api, said := new_id())
    assert (await create(other, said, **RETRY)).id == first.id
    assert (await create(other, said)).output_text == "B"


async def test_a_retry_after_hanging_up_goes_on_from_the_calls_that_were_made(shop, api, web):
    shop.model.says(call("stock", item="tea"), Halting("We have"), "Seven.")
    asked = {"model": "clerk", "messages": [{"role": "user", "content": new_id()}], "stream": True}
    async with await api.chat.completions.create(**asked) as stream:
        async for chunk in stream:
            if chunk.choices[0].delta.content:
                break
    await web.wait_for(chunk.id, "turn.cancelled")
    for _ in range(2):
        stream = await api.chat.completions.create(**asked, **RETRY)
        assert "".join([c.choices[0].delta.content or "" async for c in stream]) == "Seven."
    assert "7 of tea" in shop.prompt


async def test_items_that_are_not_the_users_are_added_in_a_fork(shop, api, web):
    shop.model.says(call("locate"), "C")
    first = await create(api, "1", tools=[LOCATE])
    items = [{"role": "assistant", "content": "B"}, {"role": "user", "content": "2"}]
    second = await create(api, items, first)
    assert (shop.prompt[1], shop.prompt[-2:]) == ("1", ["B", "2"])
    assert not await web.events(first.conversation.id, "conversation.appended")
    assert (await create(api, items, first, **RETRY)).id == second.id


async def test_a_refusal_of_earlier_items_fails_the_request_and_starts_no_turn(shop, api):
    shop.model.says("A", "Unasked.")
    first = await create(api, "1")
    broken = [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]
    said = [("user", broken), ("assistant", "B"), ("user", "2")]
    with pytest.raises(openai.BadRequestError, match="image"):
        await create(api, [{"role": role, "content": content} for role, content in said], first)
    assert shop.prompt == ["Sell.", "1"]


async def test_a_response_that_was_just_erased_cannot_be_continued(shop, api, web):
    shop.model.says("A")
    first = await create(api, "1")
    await web.post(at(first.conversation.id, "erase"), {})
    with pytest.raises(openai.NotFoundError):
        await create(api, "2", first)


async def test_a_new_message_ends_the_wait_for_an_output(shop, api):
    shop.model.says(call("stock", item="tea"), call("locate"), "Fine.")
    first = await create(api, "Near me?", tools=[LOCATE])
    assert (await create(api, "Never mind.", first)).output_text == "Fine."
    assert "7 of tea" in shop.prompt


async def test_a_handoff_lasts_until_another_model_is_named(shop, api):
    shop.model.says(call("transfer_to_clerk"), "A", "B", "C", "D")
    response = await create(api, "1", model="host")
    for said in "23":
        response = await create(api, said, response, model="host")
        assert shop.prompt[0] == "Sell."
    await create(api, "4", response, model="strict")
    assert "Sell." not in shop.prompt


@pytest.mark.parametrize(("approve", "told"), [(True, "Refunded 5"), (False, "Too much")])
async def test_an_approval_pauses_a_response(shop, api, other, approve, told):
    shop.model.says(call("refund", amount=5), "Done.")
    paused = await create(api, "Refund me.")
    [asked] = paused.output
    assert (asked.type, asked.name, asked.arguments) == (
        "mcp_approval_request",
        "refund",
        '{"amount":5}',
    )
    for _ in range(2):
        answer = decision_on(paused, approve=approve, reason="Too much")
        assert (await create(other, answer, paused)).output_text == "Done."
    assert told in shop.prompt[-1]
    with pytest.raises(openai.ConflictError):
        await create(api, decision_on(paused, approve=not approve), paused)


async def test_a_call_that_takes_a_group_is_decided_by_an_operator_who_is_in_it(shop, api, web):
    shop.model.says(call("refund", amount=5), "Done.")
    paused = await create(api, "Refund me.", model="guarded")
    answer = decision_on(paused, approve=True)
    with pytest.raises(openai.PermissionDeniedError):
        await create(api, answer, paused, model="guarded")
    [asked] = await web.events(paused.conversation.id, "approval.requested")
    decision = {"call_id": asked["call_id"], "decision": "approve", "groups": ["finance"]}
    for operator, expected in (("bob", 403), ("ada", 200)):
        headers = {"authorization": f"Bearer {shop.token(f'operator.{operator}')}"}
        path = at(paused.conversation.id, "approvals")
        status, _ = await web.post(path, decision, headers=headers, client="default")
        assert status == expected
    assert (await create(api, answer, paused, model="guarded")).output_text == "Done."


async def test_an_approval_that_moved_to_the_background_is_followed_to_its_end(shop, api, web):
    shop.model.says(call("refund", amount=5), "It waits.", "Done.", "Bye.")
    paused = await create(api, "Refund me.", model="chatty")
    await web.wait_for(paused.conversation.id, "turn.completed")
    done = await create(api, decision_on(paused, approve=True), paused, model="chatty")
    assert done.output_text == "It waits.\n\nDone."
    assert (await create(api, "Thanks.", done, model="chatty")).conversation == done.conversation


async def test_a_background_response_is_joined_in_mid_reply_on_another_replica(shop, api, other):
    shop.model.says(reply := Halting("We open", " at ten."))
    begun = await create(api, "When?", background=True)
    await reply.began.wait()
    assert begun.status == (await other.responses.retrieve(begun.id)).status == "in_progress"
    with pytest.raises(openai.ConflictError, match="still in progress"):
        await create(api, "And?", begun)
    async with await other.responses.retrieve(begun.id, stream=True) as stream:
        async for last in stream:
            if last.type == "response.output_text.delta":
                break
    assert last.delta == "We open"
    reply.go_on.set()
    rest = await api.responses.retrieve(begun.id, stream=True, starting_after=last.sequence_number)
    events = [event async for event in rest]
    assert "".join(getattr(event, "delta", "") for event in events) == " at ten."
    assert events[-1].response.output_text == "We open at ten."


async def test_cancelling_stops_the_model_and_is_safe_to_repeat(shop, api, other):
    shop.model.says(reply := Halting("We open"))
    begun = await create(api, "When?", background=True)
    await reply.began.wait()
    assert [(await c.responses.cancel(begun.id)).status for c in (other, api)] == ["cancelled"] * 2
    await reply.hung_up.wait()
    [last] = [
        e async for e in await api.responses.retrieve(begun.id, stream=True, starting_after=18)
    ]
    assert (last.sequence_number, last.response.status) == (19, "cancelled")


async def test_a_response_that_is_cancelled_in_its_pause_asks_for_nothing(shop, api):
    shop.model.says(call("refund", amount=5))
    cancelled = await api.responses.cancel((await create(api, "Refund me.")).id)
    assert (cancelled.status, cancelled.output) == ("cancelled", [])


async def test_a_failed_turn_is_a_failed_response(shop, api):
    shop.model.says(" ", " ", " ")
    *_, last = [event async for event in await create(api, "When?", stream=True)]
    assert (last.type, last.response.error.code) == ("response.failed", "bad_model_output")
    assert (await api.responses.retrieve(last.response.id)).status == "failed"


@pytest.mark.parametrize("name", ["resp_123", f"resp_tw{'0' * 24}_1"])
async def test_an_unknown_response_gets_404(api, name):
    with pytest.raises(openai.NotFoundError):
        await api.responses.retrieve(name)
    with pytest.raises(openai.NotFoundError):
        await create(api, "And?", previous_response_id=name)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"tools": [{"type": "web_search"}]}, "'web_search'"),
        ({"conversation": "conv_1"}, "conversation: Turnwire does not"),
        ({"reasoning": {"effort": "high"}}, "reasoning: Turnwire does not"),
        ({"input": [{"type": "computer_call"}]}, "input.0: .*'computer_call'"),
        ({"input": [{"role": "user", "content": [{"type": "input_file"}]}]}, "'input_file'"),
        ({"input": ""}, "not be empty"),
        ({"tool_choice": "locate"}, "tool_choice: it takes `auto`"),
        ({"tools": [LOCATE, LOCATE]}, " tools: two tools"),
        ({"tool_choice": "required"}, "needs `tools`"),
        ({"input": [{"type": "function_call_output", "call_id": "x", "output": ""}]}, "input: "),
    ],
)
async def test_what_turnwire_does_not_offer_is_named(api, change, complaint):
    with pytest.raises(openai.BadRequestError, match=complaint):
        await api.responses.create(**{"model": "clerk", "input": "Hi"} | change)


async def test_a_client_over_its_limit_gets_429_from_every_stream(shop, api, web):
    shop.model.says(Halting("We open"))
    kiosk, said = (
        api.with_options(api_key=shop.token("client.kiosk")),
        {"role": "user", "content": "Hi"},
    )
    begun = await create(kiosk, "When?", background=True)
    bodies = {
        "/v1/chat/completions": {"model": "clerk", "messages": [said], "stream": True},
        "/v1/responses": {"model": "clerk", "input": "Hi", "stream": True},
        "/v1/agents/clerk/ag-ui": {"threadId": "t", "runId": "r", "messages": [said | {"id": "m"}]},
        at("c", "messages"): {"content": "Hi", "stream": True},
    }
    for path, body in [*bodies.items(), (at("d", "messages"), {"content": "Hi"})]:
        headers = {"authorization": f"Bearer {kiosk.api_key}"}
        async with web.session.post(web.address(path), json=body, headers=headers) as response:
            assert (path, response.status, "retry-after" in response.headers) == (path, 429, True)
    await kiosk.responses.cancel(begun.id)


async def test_images_reach_the_model_from_a_message_and_an_output(shop, api):
    shop.model.says(call("locate"), "Here.")
    red, blue = ([{"type": "input_image", "image_url": url}] for url in (RED, BLUE))
    first = await create(api, [{"role": "user", "content": red}], tools=[LOCATE])
    await create(api, output_for(first, blue), first)
    assert urls_in(shop.model.requests[-1]) == [RED, BLUE]
