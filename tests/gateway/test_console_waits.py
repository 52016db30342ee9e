"""The console with sub-agents, handoffs, background calls and scheduled messages."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from tests.gateway.browser import button, open_thread, say, sign_in, watched_page
from tests.gateway.site import at
from turnwire import Results
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka


@pytest.fixture
async def page(browser, bank):
    async with watched_page(browser, bank.site, viewport={"width": 1280, "height": 1900}) as page:
        await sign_in(page, bank.site, "client.web")
        await expect(button(page, "New chat")).to_be_visible()
        yield page


async def test_a_sub_agents_work_is_marked_as_its_own_and_a_handoff_lasts(page, bank):
    bank.site.model.says(
        *(call("teller", task="Book it."), call("book", entry={}), "It is in the ledger."),
        *(call("transfer_to_chatty"), "Chatty here.", "Still chatty."),
    )
    name = await open_thread(page, bank)
    await page.get_by_label("Agent").select_option("host")
    await say(page, "Book it.")
    await expect(page.locator(".sub-agent .call")).to_contain_text("sub-agent teller")
    await button(page, "Approve").click()
    await expect(page.locator(".sub-agent .bubble")).to_have_text(["It is in the ledger."])
    await expect(page.locator(".bubble.assistant")).to_have_text(["Chatty here."])
    await expect(page.locator(".note")).to_have_text(["The conversation went from host to chatty."])
    within = page.locator(".waterfall .label[style*='--depth: 1']")
    await expect(within).to_contain_text(["Model, step 1", "Approval of book", "Model, step 2"])
    await say(page, "Who is there?")
    await expect(page.locator(".bubble.assistant").last).to_have_text("Still chatty.")
    started = await bank.events({"conversation_id": name}, "turn.started")
    assert [turn["agent"] for turn in started] == ["host", "chatty"]


async def test_a_background_approval_is_decided_after_its_turn_and_its_repeat_warned_of(page, bank):
    book = call("book", entry={})
    bank.site.model.says(book, "It is pending.", book, "So is that.", "It is booked.", "It is off.")
    await open_thread(page, bank)
    await page.get_by_label("Agent").select_option("chatty")
    for number, text in enumerate(("Book it.", "Again."), 1):
        await say(page, text)
        await expect(page.locator(".timing .badge")).to_have_text(["completed"] * number)
    first, repeat = await page.locator(".decision").all()
    await expect(first).to_contain_text("in the background")
    await expect(repeat).to_contain_text("is still pending. Approving could do it twice.")
    await button(first, "Approve").click()
    await expect(page.locator(".bubble.assistant").last).to_have_text("It is booked.")
    await expect(page.locator(".bubble.user")).to_have_text(["Book it.", "Again."])
    await expect(repeat).to_contain_text("went through after all")
    [left] = await bank.inbox()
    await bank.web.post(at(left["conversation_id"], "cancel"), {"call_id": left["call_id"]})
    await expect(repeat).to_contain_text("This call was cancelled, so it did not run.")
    await expect(page.locator(".bubble.assistant").last).to_have_text("It is off.")


async def test_each_other_wait_says_what_it_is(page, bank):
    name, due = await open_thread(page, bank), datetime.now(UTC) + timedelta(days=1)
    await bank.ask("Unused.", name=name, content="Later.", not_before=due.isoformat())
    calls = [call("locate"), call("trace_payment")]
    asked = await bank.ask(calls, name=name, client_tools=[{"name": "locate"}])
    [deferred] = await bank.wait_for(asked, "tool.deferred")
    async with Results(bank.settings("executor.bank"), "bank") as results:
        await results.progress(deferred["note"], "Half way.")
    await expect(page.locator(".call .outcome").last).to_have_text("Half way.")
    waits = ["waits for the client", "waits for its result"]
    await expect(page.locator(".call .badge")).to_have_text(waits)
    await expect(page.locator(".timing .badge")).to_have_text(["open", "scheduled"])
