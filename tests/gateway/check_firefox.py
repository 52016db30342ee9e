"""The console's main flows in the system's own Firefox. `make test-firefox` runs this."""

import shutil

import pytest
from playwright.async_api import async_playwright

from tests.gateway.flows import work_behind_a_proxy

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(600)]


async def test_the_main_flows_work_in_firefox_behind_a_proxy(bank, tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "Install Firefox: apt-get install firefox-esr"
    async with (
        async_playwright() as playwright,
        # This channel speaks WebDriver BiDi, and so needs no patched browser.
        await playwright.firefox.launch(channel="moz-firefox", executable_path=program) as firefox,
    ):
        await work_behind_a_proxy(firefox, bank, tmp_path)
