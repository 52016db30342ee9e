from collections.abc import AsyncIterator

import pytest

from turnwire_ops.testing import ScriptedModel


@pytest.fixture(scope="module")
async def model() -> AsyncIterator[ScriptedModel]:
    async with ScriptedModel() as model:
        yield model
