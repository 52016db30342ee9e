from collections.abc import Iterator

import pytest
from anyio.from_thread import start_blocking_portal

from tests.ops.model import obey
from turnwire_ops.testing import ScriptedModel
from turnwire_schemas.config import ModelConfig


@pytest.fixture(scope="session")
def obedient_model() -> Iterator[ModelConfig]:
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(ScriptedModel(obey)) as model,
    ):
        yield ModelConfig(url=[model.url], name="scripted")
