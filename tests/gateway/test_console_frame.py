"""The console's connection, addresses and lists, in a real browser."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.gateway.browser import button, open_thread, say, sign_in, watched_page
from tests.gateway.flows import work_behind_a_proxy
from tests.gateway.model import Halting
from tests.gateway.site import at
from tests.rig.services import until
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka


@pytest.fixture
async def page(browser, bank):
    async with watched_page(browser, bank.site) as page:
        await sign_in(page, bank.site, "client.web")
        await expect(button(page, "New chat")).to_be_visible()
        yield page


async def test_the_main_flows_work_behind_a_tls_proxy_under_a_prefix(browser, bank, tmp_path):
    await work_behind_a_proxy(browser, bank, tmp_path)


async def test_seven_tabs_share_one_stream_and_outlast_the_tab_that_holds_it(page, bank):
    streams, tabs, names = set(), [page], [await open_thread(page, bank)]
    page.context.on("request", lambda each: "/v1/live" in each.url and streams.add(each))
    page.context.on("requestfailed", streams.discard)
    for _ in range(6):
        tabs.append(await page.context.new_page())
        names.append(bank.new_name())
        place = f"{bank.site.gateway.url}/#/conversations/web/{names[-1]}"
        await sign_in(tabs[-1], bank.site, "client.web", place)
        await expect(tabs[-1].get_by_role("log")).to_contain_text("Nothing has been said")
    bank.site.model.says(reply := Halting("Half", " and whole."), *["Hello."] * 5)
    await say(page, "Go on.")
    await expect(page.locator(".draft")).to_have_text("Half")
    await until(lambda: len(streams) == 1)
    [holder] = [each.frame.page for each in streams]
    closed = holder if holder is not page else tabs[1]
    await closed.close()
    for tab, name in zip(tabs[1:], names[1:], strict=True):
        if tab is not closed:
            await bank.web.post(at(name, "messages"), {"content": name})
            await expect(tab.locator(".bubble")).to_have_text([name, "Hello."])
    await expect(page.locator(".draft")).to_have_text("Half")
    reply.go_on.set()
    await expect(page.locator(".bubble")).to_have_text(["Go on.", "Half and whole."])


async def test_a_page_says_that_it_is_stale_while_the_gateway_is_paused(page, bank):
    name = await open_thread(page, bank)
    with bank.site.gateway.process.paused():
        await expect(page.locator("#connection")).to_contain_text("Not up to date since")
    bank.site.model.says("Back.")
    await bank.web.post(at(name, "messages"), {"content": "There?"})
    await expect(page.locator(".bubble")).to_have_text(["There?", "Back."])
    await expect(page.locator("#connection")).to_be_empty()


async def test_a_gateway_that_fails_is_explained_and_signs_no_one_out(page):
    failures = [lambda route: route.fulfill(status=503, body="<h1>Down</h1>")]
    await page.route("**/v1/me?*", lambda route: failures[-1](route))
    await page.reload()
    await expect(page.locator("#connection")).to_contain_text("answered with status 503")
    failures.append(lambda route: route.abort())
    await expect(page.locator("#connection")).to_contain_text("The gateway cannot be reached.")
    failures.append(lambda route: route.continue_())
    await expect(button(page, "New chat")).to_be_visible()


async def test_an_address_that_leads_nowhere_says_so(page, bank):
    url = bank.site.gateway.url
    await button(page, "Sign out").click()
    await sign_in(page, bank.site, "operator.ada")
    for place, explanation in {
        "conversations/web/nobody": "There is no such conversation",
        "conversations/web/100%": "100%",
        "conversations/nobody/c": "There is no such client",
        "nowhere": "There is no such page",
    }.items():
        await page.goto(f"{url}/#/{place}")
        await expect(page.locator("main")).to_contain_text(explanation)


@pytest.mark.parametrize("name", ["..", "a/../b?c#d%"])
async def test_a_call_is_decided_whatever_its_conversations_id(page, bank, name):
    bank.site.model.says(call("book", entry={}), "Done.")
    await bank.web.post(at("-", "messages"), {"content": "Book it."}, id=name)
    await page.get_by_role("link", name="Approvals").click()
    await page.locator(".waiting-call").get_by_role("link").click()
    await button(page, "Approve").click()
    await expect(page.locator(".bubble")).to_have_text(["Book it.", "Done."])
    await expect(page.locator(".thread-head h2")).to_have_text(name)


async def test_a_list_keeps_its_rows_its_page_and_its_place(page, bank, name):
    said = {"messages": [{"role": "user", "content": "Hello."}]}
    await asyncio.gather(*(bank.web.post(at(f"{name}-{n}", "append"), said) for n in range(70)))
    rows, listing = page.locator(".row"), page.locator(".list .scroll")
    await page.get_by_placeholder("Id starts with").fill(name)
    await expect(rows.filter(has_text=name)).to_have_count(50)
    await button(page, "Next").click()
    await expect(rows).to_have_count(20)
    await expect(listing).to_have_js_property("scrollTop", 0)
    await page.go_back()
    await expect(rows).to_have_count(50)
    await expect(button(page, "Next")).to_be_in_viewport()
    await page.go_forward()
    await page.reload()
    await expect(rows).to_have_count(20)

    first = await rows.first.locator("strong").element_handle()
    await rows.first.hover()
    ids = await rows.locator("strong").all_text_contents()
    await bank.web.post(at(ids[0], "append"), said)
    async with page.expect_response("**/v1/conversations?*"):
        pass
    assert await first.evaluate("name => name.isConnected")
    assert await rows.locator("strong").all_text_contents() == ids
    await page.mouse.move(900, 400)
    await expect(rows).to_have_count(19)


async def test_the_stream_reaches_only_the_callers_own_clients(bank):
    followed = '{"key": "k", "client": "kiosk", "id": "c", "after": 0}'
    assert (await bank.web.get("/v1/live", follow=followed))[0] == 404
    assert (await bank.web.get("/v1/live", follow="{"))[0] == 400
