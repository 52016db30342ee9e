"""From the console into a real tracing back end. `make test-phoenix` runs this."""

import pytest
from playwright.async_api import expect

from tests.deploy.phoenix import running_phoenix
from tests.deploy.system import eventually
from tests.gateway.bank import running_bank
from tests.gateway.browser import button, say, sign_in
from turnwire_ops.testing import call

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(1200)]


async def test_a_turns_trace_id_leads_to_its_spans_in_phoenix(browser, tmp_path_factory):
    async with (
        running_phoenix(tmp_path_factory.mktemp("phoenix")) as phoenix,
        running_bank(
            tmp_path_factory.mktemp("bank"),
            trace_url=f"{phoenix.url}/redirects/traces/{{trace_id}}",
            env=phoenix.variables,
        ) as site,
        await browser.new_context() as context,
    ):
        page = await context.new_page()
        site.model.says(call("find_charges", month="May"), "There are two.")
        await sign_in(page, site, "operator.ada")
        await button(page, "New chat").click()
        await say(page, "Look it up.")
        await expect(page.locator(".timing .badge")).to_have_text("completed")
        trace_id = await page.locator(".trace a").text_content()

        async def has_arrived():
            names = [span["name"] for span in await phoenix.spans(f"00-{trace_id}-")]
            assert {"invoke_agent teller", "execute_tool find_charges"} <= set(names)

        await eventually(has_arrived)
        async with context.expect_page() as opened:
            await page.locator(".trace a").click()
        trace = await opened.value
        await expect(trace.get_by_text("execute_tool find_charges").first).to_be_visible(
            timeout=120_000
        )
        assert trace_id in trace.url
