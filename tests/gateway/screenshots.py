"""Pictures of each page: on a desktop and a phone, light and dark. See `make screenshots`."""

import os
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.gateway.bank import running_bank
from tests.gateway.browser import PICTURE, button, sign_in, watched_page
from tests.gateway.model import Halting
from tests.gateway.site import at
from tests.gateway.traffic import CLIENTS, PRICES, history, publish
from turnwire_ops.testing import call

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(1200)]

SCREENS = {
    "desktop": {"viewport": {"width": 1360, "height": 1280}},
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
}
FINDING = """You were charged **twice** on 3 May:

| Charge | Shop | Amount |
|---|---|--:|
| `ch-2207` | Harbour Books | €42.00 |
| `ch-2208` | Harbour Books | €42.00 |

Shall I refund the second one?"""


@pytest.fixture(scope="module")
async def bank_site(tmp_path_factory):
    folder, clients = tmp_path_factory.mktemp("bank"), {name: {} for name in CLIENTS}
    async with running_bank(folder, prices=PRICES, clients=clients) as site:
        yield site


async def fill_with_work(bank):
    turns = history(20_000, spans_s=[4000])
    ended = (turn for turn in turns if b'"type":"turn.' in turn[1][-1].value)
    await publish(bank.settings("generator"), ended)
    says, send = bank.site.model.says, bank.web.post
    picture = [{"type": "text", "text": "What is this charge?"}, PICTURE]
    says("That is a receipt from *Harbour Books*.")
    await send(at("customer-5012", "messages"), {"content": picture})
    says("Transfers within the EU are free.")
    await send(at("customer-3390", "messages"), {"content": "What does a transfer cost?"})
    unknown = await bank.ask(
        call("pay", to="Ann Lee"),
        "I cannot tell if it went through.",
        name="customer-7741",
        content="Pay Ann.",
    )
    await bank.decide(unknown)
    await bank.wait_for(unknown, "turn.completed")
    says(Halting("Your **May** statement has"))
    late = {"content": "Read me my statement.", "deadline_s": 3, "stream": True}
    await send(at("customer-7741", "messages"), late, wait_s=0)
    await bank.wait_for(unknown, "turn.failed")
    says(
        call("teller", task="Find double charges in May."),
        call("find_charges", month="May"),
        "ch-2207 and ch-2208 are the same purchase.",
        FINDING,
    )
    asked = {"content": "I think I was charged twice in May.", "agent": "host"}
    await send(at("customer-1187", "messages"), asked)
    refund = call("refund", charge="ch-2208", amount=42.0)
    await bank.ask(refund, name="customer-1187", content="Yes, please.", agent="careful")


async def visit_each_page(page, site):
    """Yield the name of each, once it shows."""
    await page.goto(site.gateway.url)
    yield "sign-in"
    await sign_in(page, site, "operator.ada")
    await expect(page.locator("nav .count")).to_be_visible()
    for link in await page.locator("nav a[href^='#']").all():
        await link.click()
        yield (await link.get_attribute("href")).removeprefix("#/")
    await page.goto(f"{site.gateway.url}/#/turns?state=failed&model=large")
    yield "failed"
    await page.goto(f"{site.gateway.url}/#/overview?range=15m")
    await page.get_by_label("By model").scroll_into_view_if_needed()
    yield "groups"
    for name in ("customer-1187", "customer-5012", "customer-7741"):
        await page.goto(f"{site.gateway.url}/#/conversations/web/{name}")
        await expect(page.locator(".waterfall").first).to_be_visible()
        yield name
    for label in ("Settle", "Prompts"):
        await button(page, label).first.click()
        yield label.lower()
        await button(page, "Close").click()
    await page.goto(f"{site.gateway.url}/docs")
    yield "reference"


async def test_take_screenshots(browser, bank):
    folder = Path(os.environ["SCREENSHOTS"])
    await fill_with_work(bank)
    for screen, options in SCREENS.items():
        async with watched_page(browser, bank.site, **options) as page:
            async for name in visit_each_page(page, bank.site):
                await page.mouse.move(0, 0)
                await page.wait_for_timeout(1500)  # A picture has no condition to wait for.
                for scheme in ("light", "dark"):
                    await page.emulate_media(color_scheme=scheme)
                    await page.screenshot(path=folder / f"{name}-{screen}-{scheme}.png")
    for name in ("1187", "3390", "5012", "7741"):
        bank.names.append(f"customer-{name}")
