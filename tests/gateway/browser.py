"""Headless Chromium, on the gateway's console."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

from tests.deploy.programs import need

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


async def sign_in(page, site, holder):
    await page.goto(site.gateway.url)
    await page.get_by_label("Token").fill(site.token(holder))
    await page.get_by_role("button", name="Sign in").click()
