import asyncio
import json

import pytest
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from tests.rig.services import until
from tests.system.turns import is_terminal, stored
from turnwire import TurnError
from turnwire_schemas.dead_letters import DeadLetter
from turnwire_schemas.limits import MAX_REQUEST_BYTES

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
async def publish(shared):
    async with shared.producer(compression_type="zstd") as producer:

        async def publish(value, **options):
            return await producer.send_and_wait(shared.names.requests("default"), value, **options)

        yield publish


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"{not json", "not JSON"),
        ('{"conversation_id": "é"}'.encode("latin-1"), "not UTF-8"),
        (b"[1]", "not a JSON object"),
        (None, "no value"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"content": "hello"}', "conversation_id: Field required"),
        (b'{"conversation_id": "a", "conversation_id": "b"}', "'conversation_id' is repeated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_unreadable_record_is_rejected_and_kept(shared, client, publish, value, cause):
    sent = await publish(value, key=b"key", headers=[("traceparent", b"\xff")])
    await stored(client, lambda e: e.type == "request.rejected" and cause in e.error.message)
    records = await shared.records(shared.names.dead_letters)
    letters = [DeadLetter.model_validate_json(record.value) for record in records]
    (letter,) = [letter for letter in letters if cause in letter.cause]
    assert (letter.value, letter.origin.offset) == (value or b"", sent.offset)


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"content": 5}, "invalid_request", "content: Input should be a valid string"),
        ({"content": "x" * MAX_REQUEST_BYTES}, "too_large", "the limit is 4194304"),
        ({"content": "\ud83d"}, "invalid_request", "half of a surrogate pair"),
        ({"agent": "helpr"}, "unknown_agent", "Did you mean 'helper'?"),
        ({"tools": ["kit.*"] * 33}, "invalid_request", "more than 32 of them are patterns"),
        ({"when_busy": "wait"}, "invalid_request", "when_busy"),
        ({"context": {"n": float("nan")}}, "invalid_request", "not finite"),
        ({"context": json.loads('{"a":' * 70 + "1" + "}" * 70)}, "invalid_request", "64 levels"),
        ({"history": [{"role": "tool", "content": ""}]}, "invalid_request", "no call asked for"),
        ({"response_schema": {"$ref": "http://127.0.0.1:1/s"}}, "invalid_request", "remote $ref"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_invalid_message_fails_its_turn(client, publish, fields, code, cause):
    await publish(json.dumps({"conversation_id": cause, "content": "hi", **fields}).encode())
    (failed,) = await stored(client, lambda e: e.conversation_id == cause and is_terminal(e))
    assert (failed.type, failed.error.code) == ("turn.failed", code)
    assert cause in failed.error.message


async def test_a_record_as_people_really_write_it_is_served(shared, client, publish):
    fields = {"type": None, "conversation_id": 42, "content": "hi", "agent": None, "colour": 1}
    await publish(json.dumps(fields, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    await stored(client, lambda e: (e.conversation_id, e.type) == ("42", "turn.completed"))
    generator = shared.services[-1]
    assert await generator.metric("turnwire_unknown_fields_total") == 1
    assert '"fields": ["colour"]' in generator.log.read_text()


@pytest.mark.parametrize("codec", [None, "zstd"])
async def test_a_header_name_that_is_not_utf8_costs_no_record_of_its_batch(
    shared, client, monkeypatch, codec
):
    class Latin1(str):
        def encode(self, *_):
            return super().encode("latin-1")

    builder = "aiokafka.producer.message_accumulator.DefaultRecordBatchBuilder"
    headers = {"before": [], "bad": [(Latin1("é"), b"")], "after": []}
    names = [f"{name}-{codec}" for name in headers]
    async with shared.producer(compression_type=codec) as producer:
        with monkeypatch.context() as patch:  # Its compiled twin cannot be made to misspell.
            patch.setattr(builder, _DefaultRecordBatchBuilderPy)
            batch = producer.create_batch()
        for name, each in zip(names, headers.values(), strict=True):
            value = json.dumps({"conversation_id": name, "content": "hi " * 50}).encode()
            batch.append(timestamp=None, key=None, value=value, headers=each)
        await (await producer.send_batch(batch, shared.names.requests("default"), partition=0))
    await stored(client, lambda e: e.type == "turn.completed" and e.conversation_id in names, 3)
    assert len(await stored(client, lambda event: event.conversation_id in names)) == 9


async def test_requests_near_the_limit_are_served_side_by_side(client):
    contents = ["é" * (MAX_REQUEST_BYTES // 2 - 200), "small"] * 4
    replies = await asyncio.gather(*map(client.ask, contents))
    assert [reply.content for reply in replies] == [f"You said: {c[:200]}" for c in contents]


async def test_a_catalog_with_a_broken_name_is_ignored(shared, client):
    catalog = {"tools": [{"name": "no spaces", "parameters": {}}]}
    async with shared.producer("executor.absent") as producer:
        await producer.send_and_wait(
            shared.names.catalog("absent"), json.dumps(catalog).encode(), b"k"
        )
    await until(lambda: "Ignoring a catalog" in shared.services[-1].log.read_text())
    with pytest.raises(TurnError, match="tools_unavailable"):
        await client.ask("hello", agent="stranded")


async def test_an_unreadable_result_goes_to_the_dead_letters(shared, client):
    topic = shared.names.results("kit")
    async with shared.producer("executor.kit") as producer:
        await producer.send_and_wait(topic, b'{"version": 2}')

    async def buried():
        return [r for r in await shared.records(shared.names.dead_letters) if topic in str(r.value)]

    (letter,) = await until(buried)
    assert b"version: Input should be 1" in letter.value
