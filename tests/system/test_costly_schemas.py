import asyncio
import json

import pytest

from tests.checking.costly import chain, expression, expression_schema
from tests.system.turns import is_terminal, of_type, run, stored
from turnwire import TurnError
from turnwire_ops.testing import ScriptedModel, call

pytestmark = pytest.mark.kafka


async def repeat_or_call(body):
    if body["messages"][-1]["role"] == "tool":
        return "done"
    content = next(m["content"] for m in body["messages"] if m["role"] == "user")
    return [call("huge"), call("broken"), call("tree", of="x")] if content == "call" else content


async def test_costly_schemas_fail_only_their_own_turns_and_tools(make_rig):
    schemas = {
        "huge": {"anyOf": [{}] * 3000},
        "broken": {"properties": 5},
        "tree": {
            "$defs": chain("anyOf", 40)["$defs"],
            "properties": {"of": {"$ref": "#/$defs/d0"}},
        },
    }
    tools = [{"name": name, "parameters": schema} for name, schema in schemas.items()]
    async with ScriptedModel(repeat_or_call) as model:
        rig = make_rig(model.url, clients={"default": {}, "other": {}})
        async with rig.producer("executor.kit") as producer:
            catalog = json.dumps({"tools": tools}).encode()
            await producer.send_and_wait(rig.names.catalog("kit"), catalog, b"k")
        await rig.generator().ready()
        async with rig.client() as client, rig.client("other") as other, rig.producer() as producer:
            request = {"conversation_id": "c", "content": "1", "response_schema": schemas["huge"]}
            await producer.send_and_wait(
                rig.names.requests("default"), json.dumps(request).encode()
            )
            (refused,) = await stored(client, is_terminal)
            right = expression(30, 1)
            wrong_leaf, chained, accepted, neighbour = await asyncio.gather(
                client.ask(json.dumps(expression(30, "x")), response_schema=expression_schema()),
                client.ask('"x"', response_schema=chain("anyOf", 40)),
                client.ask(json.dumps(right), response_schema=expression_schema()),
                other.ask("hello"),
                return_exceptions=True,
            )
            huge, broken, tree = of_type(await run(other, "call"), "tool.finished")

    assert refused.error.code == "invalid_request"
    assert "more than 2000 subschemas" in refused.error.message
    assert isinstance(wrong_leaf, TurnError)
    assert ".".join(["left"] * 30) + ': "x" is not of type' in str(wrong_leaf)
    assert '"x" is not of type "integer"' in str(chained)
    assert (accepted.output, neighbour.content) == (right, "hello")
    assert "more than 2000 subschemas" in huge.content
    assert "not a valid JSON Schema" in broken.content
    assert 'of: "x" is not of type "integer"' in tree.content


async def test_a_burst_of_costly_requests_is_read_in_order_and_lets_another_client_in(make_rig):
    rig = make_rig(partitions=1, clients={"default": {}, "other": {}})
    await rig.start()
    async with rig.client() as client, rig.client("other") as other, rig.producer() as producer:
        await other.ask("warm up")
        for number in range(40):
            schema = {"pattern": rf"\p{{L}}{{150}}{number}+"}
            fields = {"conversation_id": "c", "request_id": str(number), "deadline_s": 1e-6}
            value = json.dumps(fields | {"content": "hi", "response_schema": schema})
            await producer.send(rig.names.requests("default"), value.encode())
        await producer.flush()
        reply = await other.ask("hello")
        endings = await stored(client, is_terminal, 40)
    assert [event.request_id for event in endings] == [str(number) for number in range(40)]
    assert reply.time < endings[-1].time
