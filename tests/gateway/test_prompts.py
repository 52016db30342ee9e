import pytest

from tests.gateway.site import at

pytestmark = pytest.mark.kafka


async def test_a_past_turns_prompt_is_read_over_http(site, web, name):
    site.model.says("One.", "Two.")
    for text in ("First", "Second"):
        await web.post(at(name, "messages"), {"content": text, "request_id": text})
    status, page = await web.get(at(name, "prompts"), request_id="First")
    assert status == 200
    assert page["prompts"][0]["request"]["messages"][-1] == {"role": "user", "content": "First"}
    assert (await web.get(at(name, "prompts"), turn=3))[0] == 404
    assert (await web.get(at(name, "prompts"), turn=0))[0] == 400
