from contextlib import ExitStack

import pytest

from tests.rig.script import follow_plan
from tests.rig.services import Rig
from turnwire_ops.testing import ScriptedModel


@pytest.fixture(scope="session")
async def model():
    async with ScriptedModel(follow_plan) as model:
        yield model


@pytest.fixture(scope="package")
async def shared(kafka, model, tmp_path_factory):
    """A running system for the tests that break nothing."""
    config = {
        "agents": {
            "helper": {"model": "m", "tools": ["kit.*"]},
            "stranded": {"model": "m", "tools": ["absent.*"]},
        },
        "executors": {"kit": {"context": ["member"]}, "absent": {}},
        "clients": {"default": {}, "other": {"agents": ["helper"]}},
        "generator": {"catalog_wait_s": 1},
    }
    with Rig(kafka, tmp_path_factory.mktemp("shared"), model.url, **config) as rig:
        await rig.executor().ready()
        await rig.generator().ready()
        yield rig


@pytest.fixture(scope="package")
async def client(shared):
    async with shared.client() as client:
        yield client


@pytest.fixture
def make_rig(kafka, model, tmp_path):
    with ExitStack() as rigs:
        yield lambda url=model.url, **config: rigs.enter_context(
            Rig(kafka, tmp_path, url, **config)
        )
