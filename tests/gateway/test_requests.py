"""Each type of request over HTTP, and what is read back."""

import json
import re

import pytest

from tests.gateway.model import Halting
from tests.gateway.site import at
from turnwire_ops.testing import call
from turnwire_schemas.limits import MAX_REQUEST_BYTES

pytestmark = pytest.mark.kafka

HELLO = {"content": "Hello"}


async def test_a_message_is_answered_with_its_reply_and_is_in_the_transcript(site, web, name):
    site.model.says("Hi.")
    status, reply = await web.post(at(name, "messages"), HELLO)
    assert (status, reply["type"], reply["content"]) == (200, "turn.completed", "Hi.")
    _, transcript = await web.get(at(name, "transcript"))
    said = [(message["role"], message["content"]) for message in transcript["messages"]]
    assert said == [("user", "Hello"), ("assistant", "Hi.")]


async def test_a_repeated_request_id_gets_the_first_reply(site, web, name):
    site.model.says("First.", "Second.")
    answers = [await web.post(at(name, "messages"), HELLO | {"request_id": "r"}) for _ in range(2)]
    assert answers[0] == answers[1]


async def test_a_streamed_message_gives_its_tokens_and_events(site, web, name):
    site.model.says("One two three.")
    async with web.stream(at(name, "messages"), HELLO | {"stream": True}) as stream:
        items = await stream.until("turn.completed")
    assert "".join(item.get("text", "") for item in items) == "One two three."


async def test_a_turn_that_outlasts_the_wait_gets_202_and_can_be_cancelled(site, web, name):
    site.model.says(reply := Halting("Hm"))
    status, accepted = await web.post(at(name, "messages"), HELLO, wait_s=0.01)
    await reply.began.wait()
    busy, failure = await web.post(at(name, "messages"), HELLO | {"when_busy": "reject"})
    _, listed = await web.get("/v1/conversations", prefix=name)
    _, cancelled = await web.post(at(name, "cancel"))
    assert (status, busy, failure["error"]["code"]) == (202, 409, "busy")
    assert [each["state"] for each in listed["conversations"]] == ["running"]
    assert cancelled["request_id"] == accepted["request_id"]


async def test_a_call_waits_in_the_inbox_until_it_is_decided_once(site, web, ada, name):
    async def inbox():
        _, page = await ada.get("/v1/approvals", limit=1000)
        return [call["call_id"] for call in page["approvals"] if call["conversation_id"] == name]

    site.model.says(call("renew_loan", loan_id="L-1001"), "Renewed.")
    status, accepted = await web.post(at(name, "messages"), HELLO)
    decision = {"call_id": accepted["waiting_for"]["call_id"], "decision": "approve", "by": "eve"}
    assert (status, await inbox()) == (202, [decision["call_id"]])
    _, called = await ada.post(at(name, "approvals"), decision, client="web")
    again, _ = await web.post(at(name, "approvals"), decision)
    assert (called["decided_by"], again, await inbox()) == ("ada", 409, [])
    async with web.stream(at(name, "events")) as stream:
        await stream.until("turn.completed")


async def test_appended_messages_are_read_back_a_page_at_a_time(web, name):
    for text in "abc":
        await web.post(at(name, "append"), {"messages": [{"role": "user", "content": text}]})
    _, first = await web.get(at(name, "transcript"), limit=2)
    _, second = await web.get(at(name, "transcript"), after=first["next"])
    texts = [[message["content"] for message in page["messages"]] for page in (first, second)]
    assert (texts, second["next"]) == ([["a", "b"], ["c"]], None)


async def test_an_erased_conversation_is_gone_from_the_api_and_the_disk(site, web, name):
    def is_on_disk():
        files = site.stack.folder.cache("gateway-0").iterdir()
        return any(b"hunter2" in file.read_bytes() for file in files)

    site.model.says("I will not repeat hunter2.")
    await web.post(at(name, "messages"), {"content": "My password is hunter2. " * 1000})
    await web.get(at(name, "transcript"))
    assert is_on_disk()
    status, _ = await web.post(at(name, "erase"))
    _, transcript = await web.get(at(name, "transcript"))
    assert (status, [e["type"] for e in transcript["events"]]) == (200, ["conversation.erased"])
    assert "hunter2" not in json.dumps(transcript)
    assert not is_on_disk()


async def test_a_turn_joins_the_callers_trace(site, web, name):
    site.model.says("Hi.")
    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    headers = {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}
    await web.post(at(name, "messages"), HELLO, headers=headers)
    _, transcript = await web.get(at(name, "transcript"))
    assert {event["trace_id"] for event in transcript["events"]} == {trace_id}


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (b"{", "not JSON"),
        (b"[]", "not a JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"content": "\\ud800"}', "surrogate"),
        (b'{"content": "a", "content": "b"}', "'content' is repeated"),
        (b'{"content": "caf\xe9"}', "not UTF-8"),
        (b'{"content": "a", "context": {"n": 1e999}}', "not finite"),
        (b'{"content": "a", "agnt": "b"}', "Did you mean 'agent'"),
        (b'{"content": "a", "conversation_id": "other"}', "differs"),
        (b'{"content": "a", "type": "erase"}', "type: "),
        (b"", "content: Field required"),
    ],
    ids=range(11),
)
async def test_a_bad_body_gets_400_and_a_reason(web, name, body, complaint):
    async with web.session.post(web.address(at(name, "messages")), data=body) as response:
        assert response.status == 400
        assert complaint in (await response.json())["error"]["message"]


async def test_a_body_may_start_with_a_byte_order_mark(site, web, name):
    site.model.says("Hi.")
    body = json.dumps(HELLO).encode("utf-8-sig")
    async with web.session.post(web.address(at(name, "messages")), data=body) as response:
        assert (await response.json())["content"] == "Hi."


async def test_a_body_of_unknown_length_is_refused_before_its_end(web, name):
    async def without_end():
        while True:
            yield b" " * (MAX_REQUEST_BYTES // 64)

    async with web.session.post(web.address(at(name, "append")), data=without_end()) as response:
        assert response.status == 413


async def test_metrics_name_the_route_and_never_the_path(web, name):
    await web.get(at(name, "transcript"))
    await web.get(f"/{name}")
    async with web.session.get(web.address("/metrics")) as response:
        metrics = await response.text()
    route = 'route="/v1/conversations/{conversation_id}/transcript"'
    assert f'turnwire_http_requests_total{{{route},status="404"}}' in metrics
    assert f"turnwire_http_seconds_count{{{route}}}" in metrics
    assert name not in metrics


async def test_every_reference_in_the_openapi_document_resolves(web):
    _, document = await web.get("/openapi.json")
    names = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document)))
    assert {"Message", "Append", "Approval", "Cancel", "Erase"} <= names
    assert names <= document["components"]["schemas"].keys()
