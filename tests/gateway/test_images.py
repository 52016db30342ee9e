"""Images through a whole stack."""

import pytest

from tests.gateway.site import at
from tests.rig.pictures import GREEN, RED, part, picture, text, urls_in
from turnwire_ops.testing import call
from turnwire_schemas.images import image_id

pytestmark = pytest.mark.kafka

LOOK = {"content": [text("What is this?"), part(RED)]}


async def fetch(caller, name, url):
    async with caller.session.get(caller.address(at(name, f"images/{image_id(url)}"))) as answer:
        return answer.status, answer.content_type, await answer.read()


async def test_an_image_is_seen_read_rebuilt_forked_and_erased(site, web, name):
    site.model.says("Red.", "Still red.", "Red here too.")
    for message in (LOOK, {"content": "Sure?"}):
        await web.post(at(name, "messages"), message)
    sent = site.model.requests[-1]
    assert urls_in(sent) == [RED]
    assert await fetch(web, name, RED) == (200, "image/png", picture())
    assert (await web.get(at(name, "history")))[1]["entries"][0]["images"] == [RED]
    [rebuilt] = (await web.get(at(name, "prompts")))[1]["prompts"]
    assert rebuilt["request"]["messages"] == sent["messages"]
    assert "base64" not in str(await web.get(at(name, "transcript")))
    async with site.caller("client.kiosk") as other:
        assert (await fetch(other, name, RED))[0] == 404

    assert (await web.post(at(f"{name}-2", "fork"), {"source": name}))[0] == 200
    await web.post(at(name, "erase"))
    await web.post(at(f"{name}-2", "messages"), {"content": "And here?"})
    assert ((await fetch(web, name, RED))[0], urls_in(site.model.requests[-1])) == (404, [RED])


async def test_a_client_tool_answers_with_an_image(site, web, name):
    site.model.says(call("snap"), "Green.")
    message = {"content": "Look.", "client_tools": [{"name": "snap"}], "stream": True}
    async with web.stream(at(name, "messages"), message) as turn:
        call_id = (await turn.until("tool.requested"))[-1]["call_id"]
        await web.post(at(name, "results"), {"call_id": call_id, "content": [part(GREEN)]})
        await turn.until("turn.completed")
    assert urls_in(site.model.requests[-1]) == [GREEN]
