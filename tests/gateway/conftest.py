import uuid

import pytest

from tests.gateway.bank import Bank, running_bank
from tests.gateway.browser import chromium
from tests.gateway.site import Site


@pytest.fixture(scope="package")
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


@pytest.fixture(scope="package")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
async def bank_site(tmp_path_factory):
    async with running_bank(tmp_path_factory.mktemp("bank")) as site:
        yield site


@pytest.fixture
async def bank(bank_site):
    async with bank_site.caller("client.web") as web, bank_site.caller("operator.bob") as bob:
        bank = Bank(bank_site, web, bob)
        yield bank
        await bank.erase_all()
