"""Runs the release, kills it in the middle of its work, and starts today's code in its place."""

import asyncio
import json
import shutil
from dataclasses import dataclass

import pytest
from aiohttp import web

from tests.rig.services import Service, until
from tests.upgrade.release import UpgradeRig, unpack
from turnwire import Client
from turnwire_ops.testing import ScriptedModel, call
from turnwire_schemas.requests import Message

CONFIG = {
    "partitions": 2,
    "agents": {
        "helper": {"model": "m", "tools": ["kit.*"]},
        "moved": {"model": "m", "tools": ["till.*"]},
    },
    "executors": {"kit": {}, "till": {}},
}
"""The executor `kit` stays on the release, and `till` is upgraded."""
HELD = ("unknown", "late", "running", "claimed")
CONVERSATIONS = ("history", "waiting", "erased", "unknown", "late", "running")


@dataclass
class Upgrade:
    rig: UpgradeRig
    client: Client
    gateway: Service
    before: dict
    after: dict
    """What the released gateway answered, and then the new one, by path."""


class Model:
    def __init__(self):
        self.may_answer = asyncio.Event()

    async def __call__(self, body):
        *earlier, last = body["messages"]
        if last["role"] == "tool":
            return last["content"]
        match last["content"].split():
            case ["call", tool, label]:
                return call(tool, label=label)
            case ["recite"]:
                return json.dumps([message["content"] for message in earlier])
            case ["fail"]:
                raise web.HTTPBadRequest
            case ["think"]:
                await self.may_answer.wait()
        return f"You said: {last['content']}"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module", params=["with its caches", "without its caches"])
async def upgrade(request, kafka, released, tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("upgrade"), Model()
    for label in HELD:
        (folder / f"hold-{label}").touch()
    async with ScriptedModel(script) as model:
        with UpgradeRig(kafka, folder, model.url, released, **CONFIG) as rig:
            before = await run_the_release(rig)
            script.may_answer.set()
            if request.param == "without its caches":
                shutil.rmtree(folder / "cache")
                rig.provision()  # Some do this with every deployment, and some never.
            async with rig.client() as client:
                await client.send(Message(conversation_id="unread", content="Anyone there?"))
                *_, gateway = await ready(rig.generator(), rig.tools("till"), rig.gateway())
                yield Upgrade(rig, client, gateway, before, await look(rig, gateway))


async def run_the_release(rig):
    old = rig.released
    _, till = await ready(rig.tools("kit", **old), rig.tools("till", **old))
    generator, gateway = await ready(rig.generator(**old), rig.gateway(**old))
    await rig.released_backend("leave_work")
    await until(lambda: set(HELD) <= set(rig.effects()))
    seen = await look(rig, gateway)
    for service in (generator, till, gateway):
        service.kill()
    assert all(any(service.cache.iterdir()) for service in (generator, gateway))
    state = await rig.records(rig.names.state)
    assert {dict(record.headers)["version"] for record in state if record.value} == {b"1"}
    return seen


async def ready(*services):
    return [await service.ready() for service in services]


async def look(rig, gateway):
    paths = ["approvals", *(f"conversations/{name}/transcript" for name in CONVERSATIONS)]
    return {path: await rig.read(gateway, path) for path in paths}
