"""The console, in a real browser."""

import re

import pytest
from playwright.async_api import expect

from tests.gateway.browser import button, sign_in, watched_page
from tests.gateway.model import Halting
from tests.gateway.site import at
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'


@pytest.fixture
def site(bank):
    return bank.site


@pytest.fixture
def web(bank):
    return bank.web


@pytest.fixture
async def page(browser, site):
    async with watched_page(browser, site) as page:
        yield page


async def chat(page, site, text):
    await sign_in(page, site, "operator.ada")
    await button(page, "New chat").click()
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def waiting_card(page, site, web, name, holder="operator.ada", **arguments):
    site.model.says(call("refund", amount=5, **arguments), "Done.")
    await web.post(at(name, "messages"), {"content": "Refund it."})
    await sign_in(page, site, holder)
    await page.get_by_role("link", name="Approvals").click()
    return page.locator(".waiting-call", has_text=name)


async def test_a_page_that_is_opened_in_mid_reply_shows_the_text_so_far(page, site):
    site.model.says(reply := Halting("We open", " at ten."))
    await chat(page, site, "When?")
    await expect(page.locator(".draft")).to_have_text("We open")
    await page.reload()
    await expect(page.locator(".draft")).to_have_text("We open")
    reply.go_on.set()
    await expect(page.locator(".bubble")).to_have_text(["When?", "We open at ten."])


async def test_a_chat_goes_through_an_approval_and_leaves_a_waterfall(page, site):
    site.model.says(call("refund", charge="L-1001", amount=5), "Refunded.")
    await chat(page, site, "Refund my charge.")
    await button(page, "Approve").click()
    await expect(page.locator(".bubble")).to_have_text(["Refund my charge.", "Refunded."])
    await expect(page.locator(".call")).to_contain_text("approved by ada")
    rows = [
        "Turn",
        "Queued",
        "Model, step 1",
        "Approval of refund",
        "refund",
        "Model, step 2",
    ]
    await expect(page.locator(".waterfall .label")).to_contain_text(rows)
    await expect(page.locator(".trace code")).to_have_text(re.compile("^[0-9a-f]{32}$"))

    await page.reload()
    await expect(page.locator(".waterfall .label")).to_contain_text(rows)
    await page.get_by_role("link", name="Tools").click()
    await expect(page.get_by_role("row", name="refund")).to_contain_text("bank")


async def test_markup_in_an_id_a_message_a_call_and_a_result_shows_as_text(page, site, web, name):
    card = await waiting_card(page, site, web, f"{name}/{MARKUP}".replace('"', ""), charge=MARKUP)
    await expect(card).to_contain_text("<b>bold</b>")
    await card.get_by_role("link").click()
    await button(page, "Approve").click()
    await expect(page.locator(".outcome > pre")).to_have_text(f"Refunded 5.00 of {MARKUP}")
    await expect(page.locator(".bubble")).to_have_count(2)
    site.model.says(MARKUP)
    await web.post(at(f"{name}/{MARKUP}".replace('"', ""), "messages"), {"content": MARKUP})
    await expect(page.locator(".bubble")).to_have_text(["Refund it.", "Done.", MARKUP, MARKUP])
    await expect(page.locator(".row[aria-current] .preview")).to_have_text(MARKUP)
    await expect(page.locator("main img, main b")).to_have_count(0)


async def test_an_edit_that_is_invalid_is_explained_and_a_good_one_runs(page, site, web, name):
    card = await waiting_card(page, site, web, name, charge="L-9")
    await button(card, "Edit").click()
    for edit, complaint in (
        ("null", "JSON object"),
        ('{"amount": 5, "charge": []}', "still waits"),
    ):
        await card.get_by_label("Arguments").fill(edit)
        await button(card, "Approve as edited").click()
        await expect(card.get_by_role("alert")).to_contain_text(complaint)
    await card.get_by_label("Arguments").fill('{"amount": 5, "charge": "L-1001"}')
    await button(card, "Approve as edited").click()
    await expect(card).to_have_count(0)
    async with web.stream(at(name, "events")) as events:
        assert "L-1001" in (await events.until("tool.finished"))[-1]["content"]
        await events.until("turn.completed")


async def test_the_model_reads_the_reason_of_a_rejection(page, site, web, name):
    card = await waiting_card(page, site, web, name, charge="L-1\u202e001")
    await expect(card).to_contain_text("L-1\\u202e001")
    await button(card, "Reject").click()
    await card.get_by_label("Reason").fill("It is reserved.")
    await button(card, "Reject this call").click()
    async with web.stream(at(name, "events")) as events:
        await events.until("turn.completed")
    assert "It is reserved." in site.model.requests[-1]["messages"][-1]["content"]


async def test_a_viewer_can_only_read_and_sees_an_erasure_at_once(page, site, web, name):
    card = await waiting_card(page, site, web, name, "operator.vic", charge="L-1001")
    await card.get_by_role("link").click()
    await expect(page.locator(".call")).to_contain_text("L-1001")
    await expect(page.locator("main").get_by_role("button")).to_have_text(["Prompts"])
    await web.post(at(name, "erase"))
    await expect(page.get_by_role("log")).to_have_text("This conversation was erased.")


async def test_a_wrong_token_is_turned_away(page, site):
    await page.goto(site.gateway.url)
    await page.get_by_label("Token").fill("guess")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_have_text("That token is not valid.")
