import asyncio
import json

import pytest

from tests.rig.script import follow_plan, plan
from tests.rig.services import until
from turnwire import TurnError
from turnwire_ops.testing import ScriptedModel, call

pytestmark = pytest.mark.kafka


async def test_a_burst_that_is_in_kafka_at_the_start_holds_up_no_other_client(make_rig):
    """It is more than is fetched ahead, so its topic is also paused and resumed."""
    count, clients = 1200, {"default": {"max_open_turns": 1000}, "other": {}}
    async with ScriptedModel(follow_plan) as model:
        rig = make_rig(model.url, clients=clients, model={"max_concurrency": 2, "priority": True})
        async with rig.producer() as producer:
            for name in map(str, range(count)):
                fields = {"content": plan(delay_s=0.2), "context": {"padding": "x" * 10_000}}
                value = json.dumps(fields | {"conversation_id": name}).encode()
                await producer.send(rig.names.requests("default"), value, name.encode())
        generator, _ = await rig.start()

        async def has_read_all():
            refused = await generator.metric("turnwire_limited_messages_total")
            ended = await generator.metric('turnwire_turns_total{agent="helper",outcome="comp')
            held = await generator.metric('turnwire_client_open_turns{client="default"}')
            return refused and refused + ended + held >= count

        async with rig.client("other") as other:
            await asyncio.wait_for(other.ask(plan(call("echo", text="x"), tag="lone")), 40)
        lone = [body["priority"] for body in model.requests if "lone" in str(body["messages"])]
        await until(has_read_all)
        assert await generator.metric('turnwire_client_model_queue{client="default"}') > 500
    assert lone == [0, 0]
    assert any(body["priority"] for body in model.requests)


async def test_a_client_out_of_tokens_is_told_the_limit_and_when_to_come_back(make_rig, model):
    rig = make_rig(clients={"default": {"tokens_per_minute": 10}})
    await rig.start()
    async with rig.client() as client:
        await client.ask("hello")
        assert "priority" not in model.requests[-1]
        with pytest.raises(TurnError, match=r"clients\.default\.tokens_per_minute") as refused:
            await client.ask("again")
    assert refused.value.error.retry_after_s > 60
