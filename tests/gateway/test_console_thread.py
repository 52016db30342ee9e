"""A conversation in a real browser: its chat box, its turns, and what can be done with them."""

import re

import pytest
from playwright.async_api import expect

from tests.gateway.browser import PICTURE, button, open_thread, say, sign_in, watched_page
from tests.gateway.model import Halting
from tests.gateway.site import at
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

HOSTILE = """# Title
- **bold** and `code`

![chart](https://images.invalid/secret.png) [run](javascript:alert(1)) [here](/v1/me)
[your bank](https://phish.invalid/login) <img src=x onerror="alert(1)">
"""
_UNCOVERED_SHARE = """track => {
  const whole = track.getBoundingClientRect();
  const bars = [...track.closest(".waterfall").querySelectorAll(".bar:not(.whole)")];
  let [reached, uncovered] = [whole.left, 0];
  for (const bar of bars.map((each) => each.getBoundingClientRect())) {
    uncovered += Math.max(0, bar.left - reached);
    reached = Math.max(reached, bar.right);
  }
  return (uncovered + Math.max(0, whole.right - reached)) / whole.width;
}"""


@pytest.fixture
async def page(browser, bank):
    async with watched_page(browser, bank.site, viewport={"width": 1280, "height": 1600}) as page:
        await sign_in(page, bank.site, "operator.ada")
        await expect(button(page, "New chat")).to_be_visible()
        yield page


def states(page):
    return page.locator(".timing .badge")


async def agents_of(bank, name):
    return [each["agent"] for each in await bank.events({"conversation_id": name}, "turn.started")]


async def test_a_failed_model_call_and_one_that_hangs_each_have_a_row(page, bank):
    name, broken = await open_thread(page, bank), Halting("Hm")
    broken.go_on.set()
    bank.site.model.says(call("find_charges", month="May"), broken, Halting("Let me"))
    message = {"content": "Look.", "deadline_s": 5, "stream": True}
    await bank.web.post(at(name, "messages"), message, wait_s=0)
    await expect(page.locator(".note")).to_contain_text("A call to the model scripted failed.")
    await expect(states(page)).to_have_text("failed")
    rows = ["find_charges", "Model, step 2, failed", "Wait to retry", "Model, step 2, failed"]
    await expect(page.locator(".waterfall .label")).to_contain_text(rows)
    assert await page.locator(".track").first.evaluate(_UNCOVERED_SHARE) < 0.06


async def test_a_message_sent_in_mid_reply_is_queued_and_both_can_be_stopped(page, bank):
    bank.site.model.says(Halting("Once upon"))
    await open_thread(page, bank, "console-")
    await say(page, "Tell a story.")
    await expect(page.locator(".draft")).to_have_text("Once upon")
    await say(page, "A short one.")
    await expect(states(page)).to_have_text(["open", "queued"])
    await button(page, "Cancel").click()
    await expect(states(page)).to_have_text(["open", "cancelled"])
    await button(page, "Stop").click()
    for _ in ("live", "reloaded"):
        said = ["Tell a story.", "Once uponstopped", "A short one."]
        await expect(page.locator(".bubble")).to_have_text(said)
        await expect(page.locator(".trace code")).to_have_count(2)
        await page.reload()


async def test_a_message_stays_in_sight_while_no_generator_runs(page, bank):
    bank.site.model.says("Here.")
    await open_thread(page, bank, "console-")
    async with bank.stopped("generator"):
        await say(page, "Anyone?")
        await expect(states(page)).to_have_text("sent")
        await page.reload()
        await expect(page.locator(".bubble")).to_have_text(["Anyone?"])
        await expect(button(page, "Cancel")).to_be_visible()
        await expect(page.locator("#connection")).to_contain_text("No generator answers")
    await expect(page.locator(".bubble")).to_have_text(["Anyone?", "Here."], timeout=60_000)


async def test_a_message_is_sent_again_under_the_same_request_id(page, bank):
    ids, name = [], await open_thread(page, bank, "console-")

    async def fail_once(route):
        ids.append(route.request.post_data_json["request_id"])
        await (route.continue_() if ids[1:] else route.abort())

    await page.route("**/messages?*", fail_once)
    bank.site.model.says("Once.")
    await say(page, "Pay.")
    await expect(states(page)).to_have_text("not confirmed")
    await page.reload()
    await expect(page.get_by_label("Message")).to_have_value("Pay.")
    await page.get_by_label("Message").press("Enter")
    await expect(page.locator(".bubble")).to_have_text(["Pay.", "Once."])
    assert ids == [ids[0]] * 2
    assert await agents_of(bank, name) == ["teller"]


async def test_the_agent_that_was_picked_still_answers_after_a_reload(page, bank):
    bank.site.model.says("One.", "Two.")
    name = await open_thread(page, bank, "console-")
    await page.get_by_label("Agent").select_option("chatty")
    for number in (1, 2):
        await say(page, "Hello.")
        await expect(states(page)).to_have_text(["completed"] * number)
        await page.reload()
    assert await agents_of(bank, name) == ["chatty", "chatty"]


async def test_a_refused_turn_shows_its_message_time_and_ids(page, bank):
    name = await open_thread(page, bank)
    message = {"content": "Hello?", "agent": "nobody", "request_id": "r-17"}
    _, failed = await bank.web.post(at(name, "messages"), message)
    await expect(page.locator(".bubble")).to_have_text(["Hello?"])
    await expect(page.locator(".facts")).to_contain_text(re.compile(r"\d:\d\d:\d\d"))
    await expect(page.locator(".request code")).to_have_text("r-17")
    [failed] = await bank.events(failed, "turn.failed")
    link = f"https://traces.invalid/{failed['trace_id']}"
    await expect(page.locator(".trace a")).to_have_attribute("href", link)


async def test_an_invalid_call_shows_its_arguments_and_an_edited_one_both_versions(page, bank):
    name = await open_thread(page, bank)
    waiting = await bank.ask(call("book", entry=7), call("book", entry={"n": 1}), name=name)
    await bank.decide(waiting, arguments={"entry": {"n": 2}})
    invalid, edited = page.locator(".call").first, page.locator(".call").nth(1)
    await expect(invalid.locator(".arguments")).to_have_text('{"entry":7}')
    await expect(edited.locator(".replaced")).to_contain_text('"n": 1')
    await expect(edited).to_contain_text('approved by bob, as {"entry":{"n":2}}')


async def test_a_card_names_its_approvers_and_explains_a_refusal(page, bank):
    name = await open_thread(page, bank)
    await bank.ask(call("refund", charge="c", amount=500), name=name, agent="careful")
    demand = "Approvers: finance. You are not one of them. A rule forbids editing it."
    await expect(page.locator(".demand")).to_have_text(demand)
    await expect(button(page, "Edit")).to_have_count(0)
    await button(page, "Approve").click()
    await expect(page.locator(".message")).to_contain_text("an approver of the group finance")
    await expect(button(page, "Approve")).to_be_enabled()


async def test_a_reply_is_markdown_that_loads_and_runs_nothing(page, bank):
    bank.site.model.says(HOSTILE)
    await open_thread(page, bank, "console-")
    await say(page, "**Not bold.**")
    reply = page.locator(".bubble.assistant:not(.draft)")
    await expect(reply.locator("h1, li strong, li code")).to_have_text(["Title", "bold", "code"])
    await expect(reply.locator("a")).to_have_text(["[image: chart]", "your bank"])
    await expect(reply).to_contain_text('your bank (phish.invalid) <img src=x onerror="alert(1)">')
    await expect(page.locator("main img")).to_have_count(0)
    await expect(page.locator(".bubble.user")).to_have_text("**Not bold.**")


async def test_a_turn_shows_its_image_and_what_the_model_was_sent(page, bank):
    bank.site.model.says("A dot.")
    name = await open_thread(page, bank)
    content = [{"type": "text", "text": "What is it?"}, PICTURE]
    await bank.web.post(at(name, "messages"), {"content": content, "instructions": "Be brief."})
    await expect(page.locator(".images img")).to_have_js_property("naturalWidth", 1)
    await button(page, "Prompts").click()
    await expect(page.locator(".prompt pre").first).to_contain_text("Be brief.")
    await page.get_by_text("The exact request").click()
    await expect(page.locator(".prompt pre").last).to_contain_text('"name": "find_charges"')


async def test_an_operator_forks_one_turn_into_a_chat_with_the_same_agent(page, bank):
    bank.site.model.says("One.", "Two.", "Three.")
    name = await open_thread(page, bank)
    for text in ("First.", "Second."):
        await bank.web.post(at(name, "messages"), {"content": text, "agent": "chatty"})
    await button(page, "Fork").first.click()
    await button(page, "Start the chat").click()
    await expect(page.get_by_role("log")).to_contain_text(f"Forked from {name}.")
    await expect(page.get_by_label("Agent")).to_have_value("chatty")
    await say(page, "Instead.")
    for _ in ("live", "reloaded"):
        await expect(page.locator(".bubble")).to_have_text(["First.", "One.", "Instead.", "Three."])
        await page.reload()
    assert (await bank.bob.post(at(bank.new_name(), "fork"), {"source": name}))[0] == 403


@pytest.mark.parametrize("has_events", [True, False])
async def test_an_operator_settles_an_unknown_outcome(page, bank, has_events):
    async def without_events(route):
        transcript = await (await route.fetch()).json()
        await route.fulfill(json=transcript | {"events": [], "next": None})

    name = bank.new_name()
    unknown = await bank.ask(call("pay", to=name), "Unsure.", name=name)
    await bank.decide(unknown)
    await bank.wait_for(unknown, "turn.completed")
    if not has_events:
        await page.route("**/transcript?*", without_events)
    await page.goto(f"{bank.site.gateway.url}/#/conversations/web/{name}")
    await expect(page.locator(".bubble")).to_have_text(["Do it.", "Unsure."])
    await button(page, "Settle").click()
    await page.get_by_label("It took effect").check()
    await page.get_by_label("Note").fill("It is in the ledger.")
    await button(page, "Settle this call").click()
    told = "Settled by ada: A person checked: the call took effect. It is in the ledger."
    await expect(page.locator(".call")).to_contain_text(told)
    await expect(button(page, "Settle")).to_have_count(0)
    await expect(states(page)).to_have_text(["completed" if has_events else "stored"])
