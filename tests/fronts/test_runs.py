"""AG-UI, through `@ag-ui/client`, which checks the shape and the order of every event."""

import asyncio
import json
from dataclasses import dataclass, field

import pytest
from aiohttp import web as server
from aiohttp.test_utils import TestServer

from tests.gateway.model import Halting
from tests.gateway.site import at
from tests.rig.pictures import BLUE, RED, urls_in
from tests.test_docs import BLOCKS
from turnwire.client import new_id
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

LOCATE = {
    "name": "locate",
    "description": "Say where the user is.",
    "parameters": {"type": "object"},
}


@pytest.fixture(scope="module")
async def browser(node):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *node("with_ag_ui.js"), stdin=pipe, stdout=pipe, limit=2**22
    )
    yield process
    process.stdin.close()
    await process.wait()


@dataclass
class Thread:
    """Its runs go to the two replicas in turn."""

    shop: object
    browser: asyncio.subprocess.Process
    agent: str = "clerk"
    id: str = field(default_factory=new_id)
    runs: int = 0
    proxy: str = ""

    async def run(self, *add, drop_after=None, **parameters):
        """Return the last event."""
        self.runs += 1
        gateway = self.shop.url if self.runs % 2 else self.shop.other_url
        said = [{"role": "user", "content": m} if isinstance(m, str) else m for m in add]
        order = {
            "url": self.proxy or f"{gateway}/v1/agents/{self.agent}/ag-ui",
            "token": "none" if self.proxy else self.shop.token(),
            "threadId": self.id,
            "add": [{"id": new_id()} | message for message in said],
            "parameters": parameters,
            "dropAfter": drop_after,
        }
        self.browser.stdin.write(json.dumps(order).encode() + b"\n")
        outcome = json.loads(await self.browser.stdout.readline())
        self.events, self.messages = outcome["events"], outcome["messages"]
        assert drop_after or (outcome["thrown"], outcome["warnings"]) == (None, [])
        return self.events[-1]

    @property
    def texts(self):
        return [message["content"] for message in self.messages if message.get("content")]

    @property
    def calls(self):
        made = [each["function"] for m in self.messages for each in m.get("toolCalls", [])]
        return [(each["name"], json.loads(each["arguments"])) for each in made]

    def of_type(self, prefix):
        return [event for event in self.events if event["type"].startswith(prefix)]


@pytest.fixture
def thread(shop, browser):
    return Thread(shop, browser)


def resolving(finished, **payload):
    interrupts = finished["outcome"]["interrupts"]
    return [{"interruptId": i["id"], "status": "resolved", "payload": payload} for i in interrupts]


def result_for(finished, content):
    [name] = finished["outcome"]["pendingToolCallIds"]
    return {"role": "tool", "toolCallId": name, "content": content}


async def test_a_thread_has_text_and_calls_and_remembers_them(shop, thread):
    shop.model.says(call("stock", item="tea"), "Seven of them.", "Quite.")
    assert (await thread.run("Any tea?"))["outcome"] == {"type": "success"}
    assert thread.calls == [("stock", {"item": "tea"})]
    await thread.run("Sure?")
    assert thread.texts == [*shop.prompt[1:], "Quite."]
    assert thread.texts == ["Any tea?", "7 of tea", "Seven of them.", "Sure?", "Quite."]


async def test_history_context_and_forwarded_values_reach_the_turn(shop, thread, web):
    shop.model.says(call("basket"), "Empty.")
    earlier = (
        {"role": "system", "content": "Be brief."},
        "Hi",
        {"role": "assistant", "content": "Hello"},
    )
    await thread.run(
        *earlier,
        "My basket?",
        context=[{"description": "The page", "value": "/tea"}],
        forwardedProps={"user": "u-1", "context": {"customer": "ann"}},
    )
    instructions = "Sell.\n\nBe brief.\n\nThe page:\n/tea"
    assert shop.prompt == [instructions, "Hi", "Hello", "My basket?", "The basket of ann"]
    assert (await web.events(thread.id, "turn.started"))[0]["user"] == "u-1"


async def test_a_front_end_tool_is_pending_until_the_next_run_brings_its_result(shop, thread):
    shop.model.says([call("locate"), call("stock", item="tea")], "Here.")
    paused = await thread.run("Near me?", tools=[LOCATE])
    await thread.run(result_for(paused, "Oslo"), tools=[LOCATE])
    assert shop.prompt[-2:] == ["Oslo", "7 of tea"]
    assert thread.texts == ["Near me?", "7 of tea", "Oslo", "Here."]
    assert thread.of_type("TOOL_CALL") == []


async def test_a_result_and_a_new_message_are_taken_in_order(shop, thread):
    shop.model.says(call("locate"), "Here.", "Bye.")
    await thread.run(result_for(await thread.run("Near me?", tools=[LOCATE]), "Oslo"), "Thanks.")
    assert shop.prompt[1:] == ["Near me?", "Oslo", "Here.", "Thanks."]
    assert thread.texts[-2:] == ["Here.", "Bye."]


async def test_a_new_message_ends_the_wait_for_a_front_end_tool(shop, thread):
    shop.model.says(call("locate"), "Fine.")
    await thread.run("Near me?", tools=[LOCATE])
    assert (await thread.run("Never mind."))["outcome"] == {"type": "success"}
    assert thread.texts[-1] == "Fine."


async def test_an_interrupt_is_edited_and_resumed_and_that_is_safe_to_repeat(shop, thread):
    shop.model.says(call("refund", amount=500), "Done.")
    paused = await thread.run("Refund me.")
    assert thread.events[-2]["type"] == "MESSAGES_SNAPSHOT"
    refused = await thread.run(resume=resolving(paused, approved=True, editedArgs={"amount": "x"}))
    assert refused["type"] == "RUN_ERROR" and "still waits" in refused["message"]
    for _ in range(2):
        resume = resolving(paused, approved=True, editedArgs={"amount": 5})
        assert (await thread.run(resume=resume))["outcome"] == {"type": "success"}
        assert thread.texts == ["Refund me.", "Refunded 5", "Done."]
        assert thread.calls == [("refund", {"amount": 5})]
    assert (await thread.run(resume=resolving(paused, approved=False)))["type"] == "RUN_ERROR"


async def test_a_resume_must_answer_every_interrupt_and_come_before_new_input(shop, thread, web):
    shop.model.says([call("refund", amount=1), call("refund", amount=2)])
    resume = resolving(await thread.run("Refund me."), approved=True)
    body = {"threadId": thread.id, "runId": "r", "messages": thread.messages}
    more = [*thread.messages, {"id": "more", "role": "user", "content": "Hello?"}]
    unclear = [entry | {"payload": {"approved": "no"}} for entry in resume]
    for change in ({"resume": resume[:1]}, {"messages": more}, {"resume": unclear}):
        async with web.session.post(
            web.address("/v1/agents/clerk/ag-ui"), json=body | change
        ) as response:
            assert "RUN_ERROR" in (await response.text()).split("data: ")[-1]
    assert await web.events(thread.id, "tool.called") == []


async def test_an_interrupt_that_expired_is_passed_by_cancelling_it(shop, thread, web):
    shop.model.says(call("refund", amount=5), "Too late.")
    thread.agent = "hasty"
    [interrupt] = (await thread.run("Refund me."))["outcome"]["interrupts"]
    await web.wait_for(thread.id, "turn.completed")
    await thread.run(resume=[{"interruptId": interrupt["id"], "status": "cancelled"}])
    assert thread.texts[-1] == "Too late."


async def test_a_sub_agent_is_suspended_by_its_interrupt_and_goes_on(shop, thread):
    shop.model.says(call("clerk", task="Refund 5."), call("refund", amount=5), "Paid.", "Done.")
    thread.agent = "host"
    paused = await thread.run("Refund me.")
    started, suspended = thread.of_type("SUBAGENT")
    [interrupt] = paused["outcome"]["interrupts"]
    assert suspended["outcome"] == {"type": "suspended", "interruptIds": [interrupt["id"]]}
    await thread.run(resume=resolving(paused, approved=True))
    assert [event.get("result") for event in thread.of_type("SUBAGENT")] == [None, "Paid."]
    own = [m["content"] for m in thread.messages if m.get("subagentRunId") and m.get("content")]
    assert (started["name"], own) == ("clerk", ["Refunded 5", "Paid."])


async def test_a_run_after_a_dropped_connection_gets_the_text_so_far_and_the_rest(shop, thread):
    shop.model.says(call("stock", item="tea"), reply := Halting("We have", " seven."))
    await thread.run("Any tea?", drop_after="TOOL_CALL_START")
    await reply.began.wait()
    if "We have" not in thread.texts:
        await thread.run(drop_after="TEXT_MESSAGE_CONTENT")
    assert thread.texts[-1] == "We have"
    reply.go_on.set()
    await thread.run()
    assert thread.texts == ["Any tea?", "7 of tea", "We have seven."]
    assert thread.calls == [("stock", {"item": "tea"})]


async def test_a_new_message_after_a_dropped_connection_first_gets_what_was_missed(shop, thread):
    shop.model.says(reply := Halting("We have", " seven."), "Bye.")
    await thread.run("Any tea?", drop_after="TEXT_MESSAGE_CONTENT")
    reply.go_on.set()
    await thread.run("Thanks.")
    assert thread.texts == ["Any tea?", "We have seven.", "Thanks.", "Bye."]


async def test_text_that_the_model_wrote_anew_is_replaced(shop, thread):
    shop.model.says(broken := Halting("We have"), "Sold out.")
    await thread.run("Any tea?", drop_after="TEXT_MESSAGE_CONTENT")
    broken.go_on.set()
    await thread.run()
    assert thread.texts == ["Any tea?", "Sold out."]


async def test_a_handoff_lasts(shop, thread):
    shop.model.says(call("transfer_to_clerk"), "A", "B", "C")
    thread.agent = "host"
    for said in "123":
        await thread.run(said)
        assert (shop.prompt[0], thread.messages[-1]["name"]) == ("Sell.", "clerk")


async def test_a_turn_that_failed_for_a_passing_cause_can_be_run_again(shop, thread):
    shop.model.says(" ", " ", " ", "Seven.")
    assert (await thread.run("Any tea?"))["code"] == "bad_model_output"
    for _ in range(2):
        await thread.run()
        assert thread.texts == ["Any tea?", "Seven."]


async def test_a_turn_that_is_cancelled_finishes_its_run_as_cancelled(shop, thread, web):
    shop.model.says(reply := Halting("We have"))
    running = asyncio.create_task(thread.run("Any tea?"))
    await reply.began.wait()
    await web.post(at(thread.id, "cancel"))
    assert (await running)["outcome"] == {"type": "cancelled"}


@pytest.mark.parametrize(
    "change", [{"state": {"count": 1}}, {"parentRunId": "r0"}, {"messages": []}, {"threadId": ""}]
)
async def test_what_a_run_cannot_have_is_named(web, change):
    body = {
        "threadId": "t",
        "runId": "r",
        "messages": [{"id": "m", "role": "user", "content": "Hi"}],
    }
    status, problem = await web.post("/v1/agents/clerk/ag-ui", body | change)
    assert (status, problem["error"]["message"].split(":")[0]) == (400, *change)


async def test_a_run_with_no_new_message_starts_no_turn_in_a_fork(shop, thread, web):
    shop.model.says(call("locate"), "Here.", "Unasked.")
    await thread.run(result_for(await thread.run("Near me?", tools=[LOCATE]), "Oslo"))
    fork = Thread(shop, thread.browser)
    status, _ = await web.post(at(fork.id, "fork"), {"source": thread.id})
    assert (status, (await fork.run(*thread.messages))["outcome"]) == (200, {"type": "success"})
    late = {"threadId": fork.id, "runId": "r", "messages": thread.messages[:-1]}
    assert (await web.post("/v1/agents/clerk/ag-ui", late))[0] == 404
    assert not await web.events(fork.id, "turn.started")


async def test_new_messages_are_joined_and_those_that_had_a_turn_are_not(shop, thread, web):
    shop.model.says("A", "B")
    await thread.run("1")
    broken = {"type": "image", "source": {"type": "data", "mimeType": "image/png", "value": "AA=="}}
    refused = {"id": "refused", "role": "user", "content": [broken]}
    body = {"threadId": thread.id, "runId": "r", "messages": [*thread.messages, refused]}
    assert (await web.post("/v1/agents/clerk/ag-ui", body))[0] == 400
    link = {"type": "image", "source": {"type": "url", "value": "https://images.invalid/a.png"}}
    await thread.run(refused, "2", {"role": "user", "content": [link]}, "3")
    first, note, last = shop.prompt[-1].split("\n\n")
    assert (first, note.startswith("[An image is not shown"), last) == ("2", True, "3")


async def test_a_result_that_cannot_count_is_refused(shop, thread, web):
    async def post(*more):
        messages = paused + [{"id": new_id()} | message for message in more]
        body = {"threadId": thread.id, "runId": "r", "messages": messages}
        async with web.session.post(web.address("/v1/agents/clerk/ag-ui"), json=body) as response:
            return await response.text()

    shop.model.says(call("locate"), "Here.")
    oslo = result_for(await thread.run("Near me?", tools=[LOCATE]), "Oslo")
    assert [event["delta"] for event in thread.of_type("TOOL_CALL_ARGS")] == ["{}"]
    paused, rome = thread.messages, oslo | {"content": "Rome"}
    assert "there is no call 'typo'" in await post(oslo | {"toolCallId": "typo"})
    assert "two different results" in await post(oslo, rome)
    assert all(["Here." in await post(oslo) for _ in range(2)])
    assert "has another result already" in await post(rome)
    assert "it takes a string" in await post({"role": "user", "content": [{"type": "image_url"}]})


async def test_a_front_end_that_has_lost_its_messages_keeps_the_handoff_and_the_interrupt(
    shop, thread, web
):
    async def post(name):
        said = {"id": name, "role": "user", "content": name}
        body = {"threadId": thread.id, "runId": "r", "messages": [said]}
        await web.get(at(thread.id, "transcript"))
        async with web.session.post(web.address("/v1/agents/host/ag-ui"), json=body) as response:
            return json.loads((await response.text()).split("data: ")[-1])["outcome"]

    shop.model.says(call("transfer_to_clerk"), "Hello.", call("refund", amount=5))
    await post("1")
    paused = await post("2")
    assert paused["type"] == "interrupt" and await post("3") == paused


@pytest.mark.filterwarnings("ignore::aiohttp.web.NotAppKeyWarning")
async def test_the_manuals_proxy_keeps_the_token_and_the_context_from_the_browser(
    shop, thread, web, monkeypatch
):
    @server.middleware
    async def sign_in(request, handler):
        request["user"] = "ann"
        return await handler(request)

    proxy = {}
    exec(next(text for _, _, title, text in BLOCKS if title == "proxy.py"), proxy)
    monkeypatch.setenv("GATEWAY_URL", shop.url)
    monkeypatch.setenv("TURNWIRE_API_KEY", shop.token())
    app = server.Application(middlewares=[sign_in])
    app.router.add_post("/chat", proxy["chat"])
    shop.model.says(call("basket"), "Empty.")
    async with TestServer(app) as running:
        thread.proxy = str(running.make_url("/chat"))
        await thread.run("My basket?", forwardedProps={"context": {"customer": "bob"}})
    assert thread.texts == ["My basket?", "The basket of ann", "Empty."]
    assert await web.events(f"ann/{thread.id}", "turn.completed")


async def test_images_reach_the_model_from_a_message_and_a_result(shop, thread):
    shop.model.says(call("locate"), "Here.")
    sources = (
        {"type": "data", "mimeType": "image/png", "value": u.split(",")[1]} for u in (RED, BLUE)
    )
    red, blue = ([{"type": "image", "source": source}] for source in sources)
    await thread.run(
        result_for(await thread.run({"role": "user", "content": red}, tools=[LOCATE]), blue)
    )
    assert urls_in(shop.model.requests[-1]) == [RED, BLUE]
