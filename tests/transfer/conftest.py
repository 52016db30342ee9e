import pytest

from tests.rig.script import follow_plan
from tests.rig.services import Rig
from turnwire_ops.testing import ScriptedModel
from turnwire_schemas.limits import MIN_RECORD_BYTES

_AGENTS = {
    "aide": {"model": "m", "tools": ["kit.*"], "delegates": ["scout"], "handoffs": ["billing"]},
    "scout": {"model": "m", "tools": ["kit.echo"]},
    "billing": {"model": "m", "tools": ["kit.charge"], "instructions": "You do the bills."},
    "brief": {"model": "small"},
    "forgetful": {"model": "small", "summarize": False},
}


async def _script(body):
    """`write 5` gives a reply of five characters."""
    word, _, size = str(body["messages"][-1]["content"]).partition(" ")
    return "x" * int(size) if word == "write" else await follow_plan(body)


@pytest.fixture(scope="session")
async def model():
    async with ScriptedModel(_script) as model:
        yield model


@pytest.fixture(scope="module")
async def rigs(kafka, model, tmp_path_factory):
    """Two namespaces with the smallest records, of 4 and of 16 partitions."""
    server = {"url": model.url, "name": "scripted"}
    config = {
        "models": {"m": server, "small": server | {"context_tokens": 1000}},
        "agents": _AGENTS,
        "executors": {"kit": {"partitions": 1}},
        "clients": {"default": {}, "other": {}},
        "kafka": {"max_record_bytes": MIN_RECORD_BYTES},
    }
    with (
        Rig(kafka, tmp_path_factory.mktemp("old"), model.url, partitions=4, **config) as old,
        Rig(kafka, tmp_path_factory.mktemp("new"), model.url, partitions=16, **config) as new,
    ):
        for service in [start() for rig in (old, new) for start in (rig.generator, rig.executor)]:
            await service.ready()
        yield old, new
