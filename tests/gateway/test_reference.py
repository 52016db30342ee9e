"""The OpenAPI document against the gateway that it describes, and its viewer in a real browser."""

import json
import re
import uuid

import jsonschema_rs
import pytest
from playwright.async_api import expect

from tests.gateway.browser import PICTURE, button, watched_page
from tests.gateway.model import Halting
from tests.gateway.proxy import tls_proxy
from tests.gateway.site import at
from tests.rig.services import until
from turnwire_gateway.api.app import build_app
from turnwire_gateway.reference import document_of
from turnwire_gateway.reference.statuses import MORE_CODES
from turnwire_ops.testing import call

DOCUMENT = document_of(build_app(None))
OPERATIONS = {
    (method, path): operation
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}
CONVERSATION = "/v1/conversations/{conversation_id}"
HELLO = {"content": "Hello"}


def examples_of(operation):
    if "requestBody" not in operation:
        return {"": None}
    examples = operation["requestBody"]["content"]["application/json"]["examples"]
    return {name: example["value"] for name, example in examples.items()}


def check(value, described):
    schema = described["content"]["application/json"]["schema"]
    jsonschema_rs.validate(schema | {"components": DOCUMENT["components"]}, value)


async def send(caller, method, path, body=None, ids=None, **query):
    """Send it with the path's examples, or `ids`. The answer must be as the document says."""
    operation = OPERATIONS[method, path]
    examples = {each["name"]: each.get("example") for each in operation["parameters"]}
    url = caller.address(path.format_map(examples | (ids or {})), query)
    async with caller.session.request(method, url, json=body) as response:
        described = operation["responses"][str(response.status)]
        if response.content_type == "application/json":
            check(answer := await response.json(), described)
            assert response.ok or f"`{answer['error']['code']}`" in described["description"]
        else:
            assert re.sub("^image/.*", "image/*", response.content_type) in described["content"]
            is_a_stream = method == "post"
            assert not (is_a_stream and re.search("(?i)(: |_)error\\b", await response.text()))
        return response.status


async def prepare(site, web, name, route):
    """Bring a conversation to where the route applies. Return the ids that stand for examples."""
    ids, message, reply = {"conversation_id": name}, HELLO, "From nine."
    if route in ("{response_id}", "{response_id}/cancel"):
        site.model.says(reply)
        _, response = await web.post("/v1/responses", {"model": "poet", "input": "Hello"})
        return {"response_id": response["id"]}
    if route == "cancel":
        site.model.says(halting := Halting("From"))
        await web.post(at(name, "messages"), message, wait_s=0)
        await halting.began.wait()
        return ids
    if route == "approvals":
        reply = call("renew_loan", loan_id="L-1001")
    elif route == "results":
        reply, message = call("locate"), HELLO | {"client_tools": [{"name": "locate"}]}
    elif route == "images/{image}":
        message = {"content": [PICTURE]}
    site.model.says(reply, "From nine.")
    _, answer = await web.post(at(name, "messages"), message)
    if route == "images/{image}":
        _, transcript = await web.get(at(name, "transcript"))
        [ids["image"]] = transcript["events"][0]["images"]
    if route == "fork":
        return {"conversation_id": f"{name}-copy", "source": name}
    return ids | {"call_id": answer.get("waiting_for", {}).get("call_id")}


def test_every_route_is_in_the_index_with_its_examples_and_errors():
    index = {tag["name"] for tag in DOCUMENT["tags"]}
    assert MORE_CODES.keys() <= DOCUMENT["paths"].keys()
    for place, operation in OPERATIONS.items():
        assert {*operation["tags"]} <= index, place
        assert all("example" in each for each in operation["parameters"] if each["in"] == "path")
        assert {"200", "401", "404", "503"} <= operation["responses"].keys(), place
        for example in filter(None, examples_of(operation).values()):
            check(example, operation["requestBody"])
        for status, response in operation["responses"].items():
            if status[0] in "45":
                check(response["content"]["application/json"]["example"], response)


@pytest.mark.kafka
async def test_the_gateway_accepts_every_example_and_answers_as_described(site, web):
    statuses = {}
    for (method, path), operation in OPERATIONS.items():
        route = path.removeprefix(f"{CONVERSATION}/").removeprefix("/v1/responses/")
        for title, body in examples_of(operation).items() if route != "settle" else ():
            name, ids = f"c-{uuid.uuid4().hex[:12]}", {}
            site.model.says("From nine.")
            if route in ("messages", "append"):
                ids = {"conversation_id": name}
            elif route != path:
                ids = await prepare(site, web, name, route)
            body = body and {field: ids.get(field, value) for field, value in body.items()}
            site.model.requests.clear()
            statuses[method, path, title] = await send(web, method, path, body, ids)
            if route in ("approvals", "results") or title == "in_the_background":
                await until(lambda: site.model.requests)  # Or it would take the next one's reply.
    assert {place: status for place, status in statuses.items() if status != 200} == {}


@pytest.mark.kafka
async def test_the_gateway_accepts_the_example_of_settling(bank):
    unknown = await bank.ask(call("pay", to="no one"), "Unsure.")
    await bank.decide(unknown)
    await bank.wait_for(unknown, "turn.completed")
    [body] = examples_of(OPERATIONS["post", f"{CONVERSATION}/settle"]).values()
    body = body | {"call_id": unknown["call_id"]}
    assert await send(bank.web, "post", f"{CONVERSATION}/settle", body, unknown) == 200


@pytest.mark.kafka
async def test_each_routes_refusals_are_among_those_that_it_lists(site, web, name):
    seen, ids = set(), {"conversation_id": name}
    async with site.caller(None) as stranger, site.caller("operator.vic") as viewer:
        for (method, path), operation in OPERATIONS.items():
            body = next(iter(examples_of(operation).values()))
            assert await send(stranger, method, path, body, ids) == 401
            assert await send(web, method, path, body, ids, client="kiosk") == 404
            seen.add(await send(viewer, method, path, body, ids))
            if body is not None:
                assert await send(web, method, path, [], ids) == 400
    site.model.says()
    for path in (f"{CONVERSATION}/messages", "/v1/chat/completions", "/v1/responses"):
        body = next(iter(examples_of(OPERATIONS["post", path]).values()))
        seen.add(await send(web, "post", path, body, ids))
    seen.add(await send(web, "post", f"{CONVERSATION}/cancel", {}, ids))
    assert seen == {200, 400, 403, 409, 502}


@pytest.mark.kafka
async def test_the_viewer_tries_a_route_with_a_token_behind_a_proxy(browser, site, name, tmp_path):
    async with (
        tls_proxy(site.gateway.url, tmp_path) as url,
        watched_page(browser, site, origin=url, ignore_https_errors=True) as page,
    ):
        await page.goto(f"{url}docs")
        await expect(page.locator(".opblock")).to_have_count(len(OPERATIONS))
        await expect(page.locator(".info code", has_text="TURNWIRE_API_KEY")).to_be_visible()
        await button(page, "Authorize").click()
        await page.get_by_label("auth-bearer-value").fill(site.token("client.web"))
        await button(page, "Apply credentials").click()
        await button(page, "Close").last.click()

        route = page.locator(".opblock", has_text=f"{CONVERSATION}/messages")
        await route.locator(".opblock-summary-control").click()
        await expect(route.locator("tr[data-code='429']")).to_contain_text("overloaded")
        await route.get_by_placeholder("conversation_id").fill(name)
        site.model.says(reply := '<img src=x onerror="alert(1)">From nine.')
        await button(route, "Execute").click()
        answer = route.locator(".live-responses-table .response")
        await expect(answer.locator(".response-col_status")).to_have_text("200")
        await expect(answer).to_contain_text(json.dumps(reply))
        await expect(route.locator(".request-url pre")).to_contain_text(f"{url}v1/conversations/")
        assert await page.evaluate("localStorage.length + sessionStorage.length") == 0


@pytest.mark.kafka
async def test_the_viewers_policy_differs_from_the_consoles_only_in_its_icons(web):
    policies = []
    for path in ("/", "/docs"):
        async with web.session.get(web.address(path)) as response:
            policies.append({*response.headers["content-security-policy"].split("; ")})
    console, viewer = policies
    assert {"script-src 'self'", "style-src 'self'", "trusted-types 'none'"} <= console
    assert console ^ viewer == {"img-src 'self' blob:", "img-src 'self' blob: data:"}


@pytest.mark.kafka
async def test_a_browser_keeps_only_the_files_of_the_release_that_it_asked_for(web):
    async def fetched(path):
        async with web.session.get(web.address(path), raise_for_status=True) as response:
            return response.headers["cache-control"], await response.text()

    caching, page = await fetched("/")
    script = page.partition('type="module" src="')[2].partition('"')[0]
    assert caching == "no-cache"
    assert (await fetched(f"/{script}"))[0] == "max-age=31536000, immutable"
    assert (await fetched("/console/another/main.js"))[0] == "no-cache"
