import pytest

from tests.replay.studio import Studio
from turnwire_ops.testing import ScriptedModel


@pytest.fixture
async def studio(tmp_path):
    async with ScriptedModel() as model:
        yield Studio(tmp_path, model)
