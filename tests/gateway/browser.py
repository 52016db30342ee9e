"""Headless Chromium, on the gateway's console."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.deploy.programs import need

expect.set_options(timeout=20_000)

_DOT = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PICTURE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{_DOT}"}}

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
    if browser.browser_type.name == "chromium":
        options["reduced_motion"] = "reduce"  # With no GPU, an animation takes a core.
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
    await sign_in_with(page, site.token(holder), url or f"{site.gateway.url}/#/conversations")


async def sign_in_with(page, token, url):
    await page.goto(url)
    await page.get_by_label("Token").fill(token)
    await page.get_by_role("button", name="Sign in").click()


async def open_thread(page, bank, prefix=""):
    """Go to a conversation that is new, and return its id."""
    name = bank.new_name(prefix)
    await page.goto(f"{bank.site.gateway.url}/#/conversations/web/{name}")
    await expect(page.locator(".thread-head")).to_contain_text(name)
    return name


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.get_by_label("Message").press("Enter")
