import uuid

import pytest

from tests.gateway.site import Site


@pytest.fixture(scope="session")
async def running_site(tmp_path_factory):
    async with Site.running(tmp_path_factory.mktemp("gateway")) as site:
        yield site


@pytest.fixture
def site(running_site):
    running_site.model.says()
    return running_site


@pytest.fixture
async def web(site):
    async with site.caller("client.web") as caller:
        yield caller


@pytest.fixture
async def ada(site):
    """An operator who may approve."""
    async with site.caller("operator.ada") as caller:
        yield caller


@pytest.fixture
def name():
    """The id of a conversation that is new."""
    return f"c-{uuid.uuid4().hex[:12]}"
