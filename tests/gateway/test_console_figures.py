"""The overview, the turns and the tools, in a real browser. Only these tests use `auditor`."""

import re
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect

from tests.gateway.browser import button, sign_in, watched_page
from tests.gateway.records import Topic
from tests.gateway.recount import Recount
from tests.gateway.site import at
from tests.gateway.traffic import Published, publish
from turnwire.runtime.sqlite import open_cache
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

MARKUP = "<b>Where</b> is it?"
PHONE = {"width": 390, "height": 700}


@pytest.fixture
async def page(browser, bank):
    async with watched_page(browser, bank.site) as page:
        await sign_in(page, bank.site, "operator.ada", bank.site.gateway.url)
        await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        yield page


async def visit(page, bank, place):
    await page.goto(f"{bank.site.gateway.url}/#/{place}")


async def send(bank, name, *replies, **fields):
    bank.site.model.says(*replies)
    message = {"content": MARKUP, "agent": "auditor", **fields}
    return (await bank.web.post(at(name, "messages"), message))[1]


async def fail_and_go_on(bank, name):
    """The first turn calls a tool and fails, and the second completes."""
    steps = call("find_charges", month="May"), *[call("made_up", n=n) for n in range(3)]
    failed = await send(bank, name, *steps)
    await send(bank, name, "Here.", content="Hello again.")
    assert failed["error"]["code"] == "step_limit"
    return failed


def writer(bank, name):
    """Publishes events of one conversation, each a type and its fields, as a generator would."""
    topic = Topic()

    async def write(*events):
        records = [topic.event(name, kind, at=time.time(), **fields) for kind, fields in events]
        published = [Published(name, each.value, each.headers) for each in records]
        await publish(bank.settings("generator"), [("web", published)])

    return write


async def recounted(bank):
    prices = {name: model.price for name, model in bank.site.config.models.items()}
    return await Recount.of_topics([bank.settings()], prices)


async def test_the_overview_equals_a_count_of_the_events_and_leads_to_its_turns(page, bank):
    name = bank.new_name()
    await page.get_by_label("Any agent").select_option("auditor")
    await page.get_by_label("Time").focus()
    row = page.get_by_label("By agent").get_by_role("row", name="auditor")
    failed = await fail_and_go_on(bank, name)
    _, overview = await bank.web.get("/v1/overview", agent="auditor")
    (await recounted(bank)).check_overview(overview, agent="auditor")
    total = overview["total"]
    figures = [f"{total[each]:,}" for each in ("turns", "failed", "input_tokens", "output_tokens")]
    await expect(row.get_by_role("cell")).to_contain_text(["auditor", *figures])
    await expect(page.get_by_label("Time")).to_be_focused()
    assert total["cost"] > 0

    failures, turn = page.get_by_label("Failures"), page.locator(".row", has_text=name)
    step = max(n for n, each in enumerate(overview["steps"]) if each["failed"])
    since = overview["steps"][step]["start"].replace(":", "%3A")
    bar = failures.locator(f"a.slot[href*='since={since}']")
    await bar.hover()
    await expect(failures.locator(".reading")).to_have_text(str(overview["steps"][step]["failed"]))
    for link, turns in [
        (failures.get_by_role("link", name="step_limit"), 1),
        (bar, 1),
        (row.get_by_role("link").nth(1), 2),
        (page.get_by_label("Cost", exact=True).get_by_role("link").first, 2),
    ]:
        await link.click()
        await expect(turn).to_have_count(turns)
        await expect(turn.last).to_contain_text(failed["request_id"])
        await page.go_back()


async def test_the_overview_follows_a_backlog_an_approval_and_an_unknown_outcome(page, bank):
    async def leads_to_the_turn(title):
        await (
            page.get_by_role("group", name=title).get_by_role("link", name="1", exact=True).click()
        )
        await expect(page.locator(".row")).to_contain_text([waiting["request_id"]])
        await page.go_back()

    flag, name = bank.new_name(), bank.new_name()
    unknown = page.get_by_role("group", name="Unknown outcomes").get_by_role("link")
    await expect(unknown).to_have_text("0")
    steps = call("pay", to=name), call("statement", flag=flag), "Unsure."
    waiting = await bank.ask(*steps, name=name, agent="teller")
    await leads_to_the_turn("Waiting approvals")
    await bank.decide(waiting)
    await leads_to_the_turn("Unknown outcomes")
    await leads_to_the_turn("Backlog of bank")
    bank.raise_flag(flag)
    await bank.bob.post(at(name, "settle"), {"call_id": waiting["call_id"], "happened": False})
    await expect(page.locator(".tile .headline")).to_have_text(["0", "0", "0"])
    bank.raise_flag(name)


async def test_a_failed_turn_is_found_after_the_customer_has_written_again(page, bank):
    name = bank.new_name()
    failed = await fail_and_go_on(bank, name)
    _, transcript = await bank.web.get(at(name, "transcript"))
    turns = page.locator(".row", has_text=name)
    await page.get_by_role("link", name="Turns", exact=True).click()
    for label, text in {
        "Error code": "step_limit",
        "Tool": "find_charges",
        "Request id": failed["request_id"],
        "Trace id": f" {transcript['events'][0]['trace_id']} ",
        "Before": "2020-01-01T00:00",
    }.items():
        await expect(turns).to_have_count(2)
        await page.get_by_label(label, exact=True).fill(text)
        await expect(turns.locator(".preview")).to_have_text([] if label == "Before" else [MARKUP])
        await page.get_by_label(label, exact=True).clear()
    await page.get_by_label("Any agent").select_option("auditor")
    await page.get_by_label("Any state").select_option("failed")
    await expect(turns).to_have_count(1)
    await turns.click()
    await expect(page.locator(".turn.sought")).to_contain_text("step_limit")
    await page.go_back()
    await page.mouse.move(0, 0)
    await bank.web.post(at(name, "erase"))
    await expect(page.locator("main")).to_contain_text("erased or have expired are not listed")
    await visit(page, bank, "turns?code=outcome_unknown")
    await expect(page.get_by_role("link", name="unsettled ones")).to_be_visible()
    await visit(page, bank, "turns?since=yesterday")
    await expect(page.locator("main")).to_contain_text("These filters cannot be used")


async def test_turns_hold_still_under_the_pointer(page, bank):
    name, rows = bank.new_name(), page.locator(".row")
    await send(bank, name, "One.", content="First")
    await visit(page, bank, "turns?agent=auditor")
    await rows.first.hover()
    await send(bank, name, "Two.", content="Second")
    await expect(page.locator("main").get_by_role("status")).to_contain_text("held back")
    await expect(rows).to_contain_text(["First"])
    await page.mouse.move(0, 0)
    await send(bank, name, "Three.", content="Third")
    await expect(rows).to_contain_text(["Third", "Second", "First"])


async def test_a_row_that_only_keeps_its_place_shows_no_state(page, bank, name):
    write, row = writer(bank, name), page.locator(".row", has_text=name)
    await write(("message.queued", {"content": "Hi", "received_at": "2027-01-01T00:00:00Z"}))
    await visit(page, bank, "turns?state=queued")
    await row.hover()
    await write(("conversation.erased", {}))
    await expect(row).to_contain_text("off this page")


async def test_a_refused_turn_and_a_queued_one_are_listed_with_their_messages(page, bank, name):
    refused, write = bank.new_name(), writer(bank, name)
    await send(bank, refused, tool_choice="required")
    for place in (f"conversations?prefix={refused}", "turns?code=invalid_request"):
        await visit(page, bank, place)
        await expect(page.locator(".row", has_text=refused)).to_contain_text(MARKUP)
    await write(("message.queued", {"content": MARKUP, "received_at": "2027-01-01T00:00:00Z"}))
    await page.get_by_label("Error code").clear()
    await page.get_by_label("Any state").select_option("queued")
    await expect(page.locator(".row", has_text=name)).to_contain_text(f"queued{MARKUP}")
    _, transcript = await bank.web.get(at(name, "transcript"))
    await write(("conversation.erased", {}))
    assert transcript["conversation"]["state"] == "running"


async def test_a_follow_up_turn_says_what_it_is_and_each_model_has_its_own_failures(
    page, bank, name
):
    write, now = writer(bank, name), datetime.now(UTC).isoformat()
    turn = {"request_id": f"after-{name}"}
    failed = turn | {"step": 1, "started_at": now, "cause": "It is down."}
    await write(
        ("turn.started", turn | {"content": "", "call_id": name, "received_at": now}),
        *[("attempt.failed", failed | {"model": each}) for each in ("main", "spare", "main")],
        ("tool.called", turn | {"call_id": name}),
    )
    await visit(page, bank, f"turns?request_id=after-{name}")
    await page.locator(".row", has_text="A background call has ended").click()
    await expect(page.locator(".note").last).to_contain_text("(failures: 2 of main, 1 of spare)")
    await expect(page.locator(".call .status")).to_have_text("sent to library")
    await write(("conversation.erased", {}))


async def test_the_tools_table_counts_runs_sorts_scrolls_and_stays(page, bank, name):
    write = writer(bank, name)
    long_names = [f"look_up_a_very_long_name_{'x' * 60}_{end}" for end in "ab"]

    def calling(number, tool, agent, executor, status):
        ids = {"call_id": f"{name}-{number}", "tool": tool, "agent": agent}
        begin = "tool.called" if executor else "approval.requested"
        return (begin, ids | {"executor": executor}), ("tool.finished", ids | {"status": status})

    calls = [("search", "reader", "books", "ok"), *[("search", "teller", None, "rejected")] * 7]
    calls += [("search", "hasty", "bank", "error")] * 3
    calls += [(each, "reader", "books", "ok") for each in long_names]
    await write(*(event for n, each in enumerate(calls) for event in calling(n, *each)))
    await page.set_viewport_size(PHONE)
    await page.get_by_role("link", name="Tools").click()
    table, searches = page.locator(".sorted"), page.get_by_role("row", name="search")
    await expect(searches).to_have_text(
        [re.compile("bank10100.0%3 of 3 runs"), re.compile("books")]
    )
    for each in long_names:
        cell = page.get_by_text(each)
        assert await cell.evaluate("name => name.closest('td').scrollWidth <= innerWidth / 2")
    await button(table, "Tool").click()
    await expect(table.locator(".tool")).to_contain_text([*long_names, "search"])
    await button(table, "Tool").click()
    await expect(table.locator(".tool")).to_contain_text(["search", *reversed(long_names)])

    row = await searches.filter(has_text="books").element_handle()
    await table.evaluate("table => table.scrollLeft = 150")
    await write(*calling("late", "search", "reader", "books", "timeout"))
    await expect(searches.filter(has_text="books")).to_contain_text("1 of 2 runs")
    assert await row.evaluate("row => row.isConnected")
    await expect(table).to_have_js_property("scrollLeft", 150)
    await write(("conversation.erased", {}))
    await expect(searches).to_have_count(0)


async def test_no_page_is_wider_than_a_phone(page, bank):
    await fail_and_go_on(bank, bank.new_name("a-long-id-" * 9))
    await page.set_viewport_size(PHONE)
    for place, part in {"overview": ".sorted td", "turns": ".row", "tools": ".sorted td"}.items():
        await visit(page, bank, place)
        await expect(page.locator(part).first).to_be_visible()
        await expect(page.locator(".sheet")).to_have_js_property("scrollWidth", PHONE["width"])


async def test_an_index_of_an_earlier_schema_is_rebuilt_with_every_figure(bank):
    await fail_and_go_on(bank, bank.new_name())
    site, earlier = bank.site, "CREATE TABLE bookmarks (topic, partition, offset, timestamp);"
    file = site.stack.folder.cache("gateway-3") / "index.sqlite"
    with closing(open_cache(file, earlier, memory_kb=64)) as db, db:
        db.execute(
            "INSERT INTO bookmarks VALUES (?, 0, 9999, 0)", [site.config.names.events("web")]
        )
    async with site.another_gateway(3) as replica, site.caller("client.web", replica) as other:
        _, overview = await other.get("/v1/overview", agent="auditor")
        assert await other.get("/v1/turns") == await bank.web.get("/v1/turns")
    (await recounted(bank)).check_overview(overview, agent="auditor")


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/v1/turns", {"cod": "x"}),
        ("/v1/turns", {"call_status": "ok"}),
        ("/v1/turns", {"since": "2020-01-01T00:00:00"}),
        ("/v1/turns", {"cursor": "1.0," + "9" * 30}),
        ("/v1/overview", {"range": "1y"}),
    ],
)
async def test_a_filter_that_cannot_be_used_gets_400(bank, path, query):
    assert (await bank.web.get(path, **query))[0] == 400
