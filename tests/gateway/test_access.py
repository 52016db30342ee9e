"""What each token reaches."""

import pytest

from tests.gateway.site import at
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

HELLO = {"content": "Hello"}


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", "Bearer é", "Basic d2ViOg=="])
async def test_a_missing_or_wrong_token_gets_401_on_every_route(site, header):
    headers = {"authorization": header} if header else {}
    async with site.caller(None) as stranger:
        _, document = await stranger.get("/openapi.json")
        answers = set()
        for path, methods in document["paths"].items():
            url = stranger.address(path.replace("{", "").replace("}", ""))
            for method in methods:
                async with stranger.session.request(method, url, headers=headers) as response:
                    answers.add((response.status, response.headers["www-authenticate"]))
    assert answers == {(401, "Bearer")}


async def test_another_clients_conversation_gets_404_and_is_left_alone(site, web, name):
    site.model.says(call("renew_loan", loan_id="L-1001"))
    _, accepted = await web.post(at(name, "messages"), HELLO)
    decision = {"call_id": accepted["waiting_for"]["call_id"], "decision": "approve"}
    async with site.caller("client.kiosk") as kiosk:
        answers = [
            await kiosk.post(at(name, "approvals"), decision),
            await kiosk.post(at(name, "cancel")),
            await kiosk.post(at(name, "erase")),
            await kiosk.get(at(name, "transcript")),
            await kiosk.get(at(name, "events")),
            await kiosk.get(at(name, "transcript"), client="web"),
        ]
        assert (await kiosk.get("/v1/conversations", prefix=name))[1]["conversations"] == []
        assert (await kiosk.get("/v1/approvals"))[1]["total"] == 0
        assert (await kiosk.get("/v1/tools"))[1]["tools"] == []
        assert (await kiosk.get("/v1/turns", request_id=accepted["request_id"]))[1]["turns"] == []
        _, overview = await kiosk.get("/v1/overview")
        assert {each["name"] for each in overview["clients"]} <= {"kiosk"}
        assert (overview["approvals"]["calls"], overview["executors"]) == (0, [])
        answers += [await kiosk.get(f"/v1/{each}", client="web") for each in ("overview", "turns")]
    assert {status for status, _ in answers} == {404}
    assert (await web.get(at(name, "transcript")))[1]["conversation"]["state"] == "waiting"
    await web.post(at(name, "cancel"))


async def test_a_viewer_reads_and_cannot_decide_or_chat(site, web, name):
    await web.post(at(name, "append"), {"messages": [{"role": "user", "content": "Hi"}]})
    decision = {"call_id": "any", "decision": "approve"}
    async with site.caller("operator.vic") as vic:
        answers = [
            await vic.get(at(name, "transcript"), client="web"),
            await vic.post(at(name, "approvals"), decision, client="web"),
            await vic.post(at("console-1", "messages"), HELLO, client="web"),
        ]
    assert [status for status, _ in answers] == [200, 403, 403]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (at("a-members-own", "messages"), HELLO),
        (at("a-members-own", "cancel"), {}),
        (at("console-1", "messages"), HELLO | {"context": {"member": "m-1"}}),
        (at("console-1", "messages"), HELLO | {"user": "m-1"}),
        (at("console-1", "append"), {"messages": []}),
        (at("console-1", "erase"), {}),
        ("/v1/chat/completions", {}),
    ],
)
async def test_an_approver_cannot_act_as_a_client(ada, path, body):
    status, _ = await ada.post(path, body, client="web")
    assert status == 403
