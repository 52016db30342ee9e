"""Headless Chromium, on the gateway's console."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.deploy.programs import need

expect.set_options(timeout=20_000)

_OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@asynccontextmanager
async def chromium():
    need("chromium")
    program = shutil.which("chromium")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program, args=_OFFLINE) as browser,
    ):
        yield browser


@asynccontextmanager
async def watched_page(browser, site, *, origin=None, **options):
    """A test fails if its page throws, breaks its security policy or calls another host."""
    origin, faults, urls = origin or site.gateway.url, [], []
    async with await browser.new_context(**options) as context:
        page = await context.new_page()
        context.on("weberror", lambda fault: faults.append(str(fault.error.stack or fault.error)))
        context.on("console", lambda note: "Policy" in note.text and faults.append(note.text))
        context.on("request", lambda request: urls.append(request.url))
        yield page
    assert faults == []
    assert [url for url in urls if not url.removeprefix("blob:").startswith(origin)] == []


def button(within, label):
    return within.get_by_role("button", name=label, exact=True)


async def sign_in(page, site, holder, url=None):
    await page.goto(url or site.gateway.url)
    await page.get_by_label("Token").fill(site.token(holder))
    await page.get_by_role("button", name="Sign in").click()
