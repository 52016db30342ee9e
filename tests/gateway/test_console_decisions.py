"""Deciding on calls in a real browser, while other things happen around them."""

import json

import pytest
from playwright.async_api import expect

from tests.gateway.browser import button, sign_in, watched_page
from tests.gateway.site import at
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

DESKTOP = {"viewport": {"width": 1280, "height": 1600}}
PHONE = {"viewport": {"width": 390, "height": 1800}, "has_touch": True, "is_mobile": True}
MAY_HAVE = "An earlier call of this tool may have gone through"

in_both_views = pytest.mark.parametrize("view", ["inbox", "thread"])


@pytest.fixture
async def page(request, browser, bank):
    async with watched_page(browser, bank.site, **getattr(request, "param", DESKTOP)) as page:
        await sign_in(page, bank.site, "operator.ada")
        await expect(page.get_by_role("link", name="Approvals")).to_be_visible()
        yield page


async def visit(page, view, name=None):
    """Returns the cards of the view."""
    place = "approvals" if view == "inbox" else f"conversations/web/{name}"
    await page.evaluate("place => location.hash = `#/${place}`", place)
    return page.locator("article.card" if view == "inbox" else ".call")


async def aim(target):
    """Where a person would click, once the button can be clicked."""
    await expect(target).to_be_enabled()
    await expect(target).to_be_in_viewport()
    box = await target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def waiting_ids(bank):
    return [each["call_id"] for each in await bank.inbox()]


async def list_only(page, waiting):
    listing = {"approvals": [waiting | {"client": "web"}], "total": 1, "next": None}
    await page.route("**/v1/approvals?*", lambda route: route.fulfill(json=listing))
    return listing


async def click_before_the_news(page, target, change):
    """Click just after `change`: the page learns of it only from the answer to its decision."""

    async def change_first(route):
        await change()
        await route.continue_()

    await page.route("**/conversations/*/approvals?*", change_first)
    await target.click()


@pytest.mark.parametrize("page", [DESKTOP, PHONE], indirect=True, ids=["desktop", "phone"])
async def test_a_click_never_decides_another_call_while_cards_are_decided_around_it(page, bank):
    theirs, mine, cancelled, aimed_at, below = [await bank.ask() for _ in range(5)]
    cards = await visit(page, "inbox")
    target = button(cards.filter(has_text=aimed_at["conversation_id"]), "Approve")
    spot = await aim(target)
    own = cards.filter(has_text=mine["conversation_id"])

    await button(own, "Edit").click()
    await own.get_by_label("Arguments").fill(json.dumps({"entry": "x" * 400}))
    await button(own, "Approve as edited").click()
    await expect(own.get_by_role("alert")).to_contain_text("still waits")
    assert await aim(target) == spot
    await button(own, "Back").click()
    await button(own, "Reject").click()
    assert await aim(target) == spot
    await button(own, "Reject this call").dblclick()
    await bank.decide(theirs)
    await bank.web.post(at(cancelled["conversation_id"], "cancel"))
    for decided in (mine, theirs):  # Or its turn could take the reply meant for the newcomer.
        await bank.wait_for(decided, "turn.failed")
    newcomer = await bank.ask()
    await expect(button(cards, "Approve")).to_have_count(3)
    await expect(cards.last).to_contain_text(newcomer["conversation_id"])

    is_a_phone = page.viewport_size == PHONE["viewport"]
    await (page.touchscreen.tap if is_a_phone else page.mouse.click)(*spot)
    await expect(button(cards, "Approve")).to_have_count(2)
    assert await waiting_ids(bank) == [below["call_id"], newcomer["call_id"]]
    outcomes = ["approved by bob", "rejected by ada", "cancelled", "approved by ada"]
    await expect(cards).to_contain_text(outcomes)
    await button(page, "Clear decided").click()
    await expect(cards).to_have_count(2)


async def test_a_waiting_call_in_a_thread_stays_put_while_its_siblings_end(page, bank):
    name = bank.new_name()
    books = [call("book", entry={"n": n}) for n in range(3)]
    first = await bank.ask([books[0], call("statement", flag=name), *books[1:]], name=name)
    cards = await visit(page, "thread", name)
    await expect(cards).to_have_count(4)
    spot = await aim(button(cards.nth(2), "Approve"))
    await bank.decide(first)
    bank.raise_flag(name)
    await expect(cards).to_contain_text(["Booked", "An entry"])
    assert await aim(button(cards.nth(2), "Approve")) == spot
    await page.mouse.click(*spot)
    await expect(cards.nth(2)).to_contain_text("approved by ada")
    assert [each["arguments"] for each in await bank.inbox()] == [{"entry": {"n": 2}}]


async def test_a_thread_does_not_scroll_the_next_call_under_the_pointer(page, bank):
    await page.set_viewport_size({"width": 1280, "height": 600})
    steps = [call("book", entry={"n": n}) for n in range(2)]
    first = await bank.ask(*steps, content="A long message.\n" * 30)
    cards = await visit(page, "thread", first["conversation_id"])
    spot = await aim(button(cards, "Approve"))
    place = await cards.first.bounding_box()
    await page.mouse.move(*spot)
    await bank.decide(first)
    await expect(button(cards.nth(1), "Approve")).to_be_enabled()
    await page.mouse.click(*spot)
    assert (await cards.first.bounding_box())["y"] == place["y"]
    await expect(cards.first).to_contain_text("approved by bob")
    assert len(await bank.inbox()) == 1


async def test_a_call_that_comes_under_the_pointer_takes_no_click_until_it_is_aimed_at(page, bank):
    first, second = await bank.ask(), await bank.ask()
    cards = await visit(page, "inbox")
    spot = await aim(button(cards.first, "Approve"))
    await page.mouse.click(*spot)
    await expect(cards.first).to_contain_text("approved by ada")
    await expect(button(page, "Clear decided")).to_be_enabled()
    # In one task, so that no load on the machine can come between the move and the press.
    await button(page, "Clear decided").evaluate(
        "(clear, [x, y]) => { clear.click(); document.elementFromPoint(x, y).click(); }", spot
    )
    assert await aim(button(cards, "Approve")) == spot
    await page.mouse.click(*spot)
    await expect(cards.get_by_role("alert")).to_contain_text("came under the pointer")
    assert await waiting_ids(bank) == [second["call_id"]]
    await page.mouse.click(spot[0] + 2, spot[1])
    assert await bank.wait_for(second, "tool.called")
    assert len(await bank.events(first, "tool.called")) == 1


@in_both_views
async def test_the_loser_of_a_race_is_told_who_decided_and_what_ran(page, bank, view):
    waiting = await bank.ask()
    card = await visit(page, view, waiting["conversation_id"])
    await button(card, "Reject").click()
    await click_before_the_news(
        page,
        button(card, "Reject this call"),
        lambda: bank.decide(waiting, arguments={"entry": {"n": 7}}),
    )
    truth = 'Your rejection did not apply. This call was approved by bob, as {"entry":{"n":7}}.'
    await expect(card).to_contain_text(truth)
    await expect(card).to_contain_text("Booked {'n': 7}")


async def test_an_approval_that_comes_too_late_shows_that_the_call_expired(page, bank):
    waiting = await bank.ask(agent="hasty")
    stale = await list_only(page, waiting)
    card = await visit(page, "inbox")
    await bank.wait_for(waiting, "tool.finished")
    await button(card, "Approve").click()
    await expect(card).to_contain_text("did not apply")
    stale["approvals"].clear()
    await expect(card).to_contain_text("Your approval did not apply. This call expired")


async def test_an_approval_of_a_tool_that_changed_shows_that_nothing_ran(page, bank):
    await bank.ask(call("send_cheque"))
    card = await visit(page, "inbox")
    async with bank.stopped("executor.bank"):
        bank.raise_flag("upgraded")
    await button(card, "Approve").click()
    await expect(card).to_contain_text("approved by ada, but it did not run")
    await expect(card).to_contain_text("The tool changed")


async def test_with_no_generator_a_decision_is_unconfirmed_until_the_truth_comes(page, bank):
    good, bad = await bank.ask(), await bank.ask()
    cards = await visit(page, "inbox")
    async with bank.stopped("generator"):
        await button(cards.first, "Approve").click()
        await button(cards.last, "Edit").click()
        await cards.last.get_by_label("Arguments").fill("{}")
        await button(cards.last, "Approve as edited").click()
        await expect(cards).to_contain_text(["not confirmed", "not confirmed"])
    await expect(cards).to_contain_text(["approved by ada", "Your decision did not apply"])
    await expect(button(cards.last, "Approve as edited")).to_be_enabled()
    assert await bank.events(good, "tool.called")
    assert await waiting_ids(bank) == [bad["call_id"]]


async def test_a_decision_whose_answer_is_lost_is_not_called_a_failure(page, bank):
    await bank.ask()
    card = await visit(page, "inbox")

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await page.route("**/conversations/*/approvals?*", lose_the_answer)
    await button(card, "Approve").click()
    await expect(card.locator(".verdict")).to_have_text("This call was approved by ada.")


async def test_a_card_warns_of_a_sibling_whose_outcome_becomes_unknown(page, bank):
    name = bank.new_name()
    first = await bank.ask([call("pay", to=name), call("pay", to="again")], name=name)
    card = (await visit(page, "inbox")).filter(has_text="again")
    spot = await aim(button(card, "Approve"))
    await expect(card).not_to_contain_text("earlier call")
    await bank.decide(first)
    await expect(card).to_contain_text(MAY_HAVE)
    await expect(card).to_contain_text(f'{{"to":"{name}"}}')
    bank.raise_flag(name)
    assert await aim(button(card, "Approve")) == spot


async def test_a_repeat_warns_of_the_unknown_outcome_and_then_of_its_late_result(page, bank):
    name = bank.new_name()
    await bank.decide(await bank.ask(call("pay", to=name), call("pay", to=name), name=name))
    card = (await visit(page, "thread", name)).nth(1)
    await expect(card).to_contain_text(MAY_HAVE)
    spot = await aim(button(card, "Approve"))
    bank.raise_flag(name)
    await expect(card).to_contain_text("went through after all")
    await expect(card).to_contain_text(f"Paid {name}")
    assert await aim(button(card, "Approve")) == pytest.approx(spot, abs=1)


@in_both_views
async def test_a_card_shows_the_context_that_the_tool_will_get_and_no_more(page, bank, view):
    waiting = await bank.ask(call("close_account"), context={"account": "A-17", "tier": "gold"})
    card = await visit(page, view, waiting["conversation_id"])
    await expect(card).to_contain_text('"account": "A-17"')
    await expect(card).not_to_contain_text("gold")


async def test_a_card_says_so_when_the_context_was_not_recorded(page, bank):
    waiting = await bank.ask(call("close_account"), context={"account": "A-17"})
    await list_only(page, waiting | {"context": None})
    await expect(await visit(page, "inbox")).to_contain_text("They were not recorded.")


async def test_numbers_and_invisible_characters_are_shown_and_sent_exactly(page, bank):
    entry = {"id": 2**53 + 1, "rate": 1.0, "on": 1, "memo": "a\u034f\ufe0f\u3164\u2800\u00a0b"}
    waiting = await bank.ask(call("book", entry=entry))
    card = await visit(page, "inbox")
    for exact in ("9007199254740993", '"rate": 1.0', r"a\u034f\ufe0f\u3164\u2800\u00a0b"):
        await expect(card).to_contain_text(exact)
    await button(card, "Edit").click()
    text = card.get_by_label("Arguments")
    await text.fill((await text.input_value()).replace('"on": 1', '"on": true, "fee": 2.0'))
    await button(card, "Approve as edited").click()
    [called] = await bank.wait_for(waiting, "tool.called")
    edited = entry | {"on": True, "fee": 2.0}
    assert json.dumps(called["arguments"]["entry"], sort_keys=True) == json.dumps(
        edited, sort_keys=True
    )
