"""What an operator does most, for any browser at any address."""

from playwright.async_api import expect

from tests.gateway.browser import button, chromium, say, sign_in, sign_in_with, watched_page
from tests.gateway.model import Halting
from tests.gateway.proxy import tls_proxy
from turnwire_ops.testing import call

_NOTE_DRAFTS = """() => {
  window.drafts = new Set();
  const note = () => drafts.add(document.querySelector(".draft")?.textContent ?? "");
  const changes = {childList: true, characterData: true, subtree: true};
  new MutationObserver(note).observe(document, changes);
}"""


async def work_behind_a_proxy(browser, bank, folder):
    site, options = bank.site, {"ignore_https_errors": True}
    async with (
        tls_proxy(site.gateway.url, folder) as url,
        watched_page(browser, site, origin=url, **options) as page,
    ):
        await sign_in(page, site, "operator.ada", url)
        await page.get_by_role("link", name="Conversations").click()
        await button(page, "New chat").click()
        reply = Halting("It is **booked**", ", at last.")
        site.model.says(call("book", entry={"id": 2**53 + 1}), reply, "Forked.")
        await say(page, "Book it.")
        await expect(page.locator(".call")).to_contain_text("9007199254740993")

        other = await page.context.new_page()
        await sign_in(other, site, "operator.ada", url)
        await other.get_by_role("link", name="Approvals").click()
        await button(other, "Approve").click()
        await expect(other.locator(".verdict")).to_have_text("This call was approved by ada.")
        await other.close()

        await page.bring_to_front()
        await expect(page.locator(".draft strong")).to_have_text("booked")
        await page.reload()
        await expect(page.locator(".draft")).to_have_text("It is booked")
        reply.go_on.set()
        await expect(page.locator(".timing .badge")).to_have_text("completed")
        await expect(page.locator(".waterfall")).to_contain_text("Approval of book")

        await button(page, "Fork").click()
        await button(page, "Start the chat").click()
        await expect(page.get_by_role("log")).to_contain_text("From the stored history")
        await say(page, "And now?")
        said = ["Book it.", "It is booked, at last.", "And now?", "Forked."]
        await expect(page.locator(".bubble")).to_have_text(said)
        for link in await page.locator("nav a[href^='#']").all():
            await link.click()
            await expect(link).to_have_attribute("aria-current", "page")
        await expect(page.locator("#connection")).to_be_empty()


async def drafts_and_reply(url, token, message):
    """Each text that a new chat showed while the reply was written, and then the reply."""
    async with chromium() as browser, watched_page(browser, None, origin=url) as page:
        await sign_in_with(page, token, f"{url}/#/conversations")
        await button(page, "New chat").click()
        await page.evaluate(_NOTE_DRAFTS)
        await say(page, message)
        await expect(page.locator(".timing .badge")).to_have_text("completed", timeout=600_000)
        drafts = await page.evaluate("[...drafts].filter(Boolean)")
        return drafts, await page.locator(".bubble.assistant").last.text_content()
