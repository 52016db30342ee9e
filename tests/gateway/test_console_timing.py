"""What a turn waits for beside its steps, in a real browser: a summary, hooks, a slot, a queue."""

import re

import aiohttp
import pytest
from playwright.async_api import expect

from tests.gateway.browser import sign_in_with, watched_page
from tests.gateway.model import Halting, HaltingModel
from tests.gateway.site import Caller, at
from tests.rig.services import Rig, Service
from tests.system.guard import CARD
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

CLOCK = re.compile(r"\d:\d\d:\d\d")
LONG_HISTORY = [
    {"role": role, "content": "and so on " * 40} for _ in range(4) for role in ("user", "assistant")
]
_HOOKS = {"message": ["kit.redact"], "result": ["kit.redact"], "reply": ["kit.check"]}
_HELD = {"message": ["kit.hold"], "result": ["kit.hold"]}
_IS_CUT = """element => {
  const text = document.createRange();
  text.selectNodeContents(element);
  const [shown, all] = [element, text].map((each) => each.getBoundingClientRect());
  return all.right > Math.min(shown.right, innerWidth) + 1 || all.bottom > shown.bottom + 1;
}"""


@pytest.fixture(scope="module")
async def running_model():
    async with HaltingModel() as model:
        yield model


@pytest.fixture
def model(running_model):
    running_model.reset()
    return running_model


@pytest.fixture(scope="module")
async def web(kafka, running_model, tmp_path_factory):
    """Its model has one slot and a small window."""
    config = {
        "partitions": 1,
        "model": {"dialect": "native", "context_tokens": 1000, "max_concurrency": 1},
        "agents": {
            "basic": {"model": "m"},
            "guarded": {"model": "m", "tools": "kit.*", "hooks": _HOOKS},
            "host": {"model": "m", "delegates": ["guarded"]},
            "held": {"model": "m", "tools": "kit.*", "hooks": _HELD},
        },
    }
    with Rig(kafka, tmp_path_factory.mktemp("timing"), running_model.url, **config) as rig:
        gateway = Service(rig, "client.default", 0, ["gateway", "--credentials", "credentials"], {})
        for service in (
            gateway,
            rig.generator(),
            rig.executor(serves=("--module", "tests.system.guard")),
        ):
            await service.ready()
        token = rig.credentials["client.default"]["TURNWIRE_API_KEY"]
        async with aiohttp.ClientSession(headers={"authorization": f"Bearer {token}"}) as session:
            yield Caller(session, f"http://127.0.0.1:{gateway.port}")


@pytest.fixture
async def page(browser, web, name):
    """It shows the conversation `name`."""
    token = web.session.headers["authorization"].removeprefix("Bearer ")
    async with watched_page(browser, None, origin=web.url) as page:
        await sign_in_with(page, token, f"{web.url}/#/conversations/default/{name}")
        await expect(page.locator(".thread-head")).to_contain_text(name)
        yield page


def rows(page):
    """On a busy machine, any model call may have a wait before it."""
    return page.locator(".waterfall .label").filter(has_not_text="Wait for the model")


async def test_a_summary_is_a_line_that_unfolds_and_a_row(page, web, model, name):
    model.says(*["- Ann has a **red** bicycle."] * 8)
    await web.post(at(name, "append"), {"messages": LONG_HISTORY})
    await web.post(at(name, "messages"), {"content": "Well?"})
    lines = page.locator(".turn:has(.timing)").get_by_text(
        re.compile(r"The model sees a summary of the first \d messages.")
    )
    for _ in ("live", "reloaded"):
        await expect(page.locator(".timing .badge")).to_have_text("completed")
        summaries = ["Summary"] * await lines.count()
        await expect(rows(page)).to_have_text(["Turn", "Queued", *summaries, "Model, step 1"])
        await expect(page.locator(".folded .bubble")).to_have_count(0)
        await lines.last.click()
        await expect(page.locator(".folded li")).to_have_text("Ann has a red bicycle.")
        await page.reload()


async def test_a_summary_that_fails_is_explained_and_its_row_marked(page, web, model, name):
    model.says(call("summarise"), "From nine.")
    await web.post(at(name, "append"), {"messages": LONG_HISTORY})
    await web.post(at(name, "messages"), {"content": "Well?"})
    await expect(page.locator(".note")).to_contain_text("No summary was made")
    await expect(page.locator(".span:has(.bar.failed) .label")).to_have_text("Summary")


async def test_the_hooks_of_a_message_a_result_and_a_reply_each_have_a_row(page, web, model, name):
    model.says(call("pay", amount=5), "Paid.")
    await web.post(at(name, "messages"), {"content": f"Use {CARD}.", "agent": "guarded"})
    steps = ["Model, step 1", "pay", "Hooks", "Model, step 2"]
    await expect(rows(page)).to_have_text(["Turn", "Queued", "Hooks", *steps, "Hooks"])
    await expect(page.locator(".bubble")).to_have_text(["Use [card].", "Paid."])
    await expect(page.locator("main")).not_to_contain_text(CARD)


async def test_the_hook_on_a_sub_agents_task_has_a_row(page, web, model, name):
    model.says(call("guarded", task="Look."), "Found.", "Done.")
    await web.post(at(name, "messages"), {"content": "Well?", "agent": "host"})
    steps = ["Model, step 1", "Hooks", "guarded", "Model, step 1", "Hooks", "Model, step 2"]
    await expect(rows(page)).to_have_text(["Turn", "Queued", *steps])


async def test_a_slow_hook_is_named_while_a_message_or_a_result_waits_for_it(
    page, web, model, name, tmp_path
):
    model.says(call("echo", text=str(tmp_path / "result")), "Done.")
    message = {"content": str(tmp_path / "message"), "agent": "held", "request_id": name}
    await web.post(at(name, "messages"), message, wait_s=0)
    shown = ["Turn"]
    for holds, more in {"message": ["Queued"], "result": ["Model, step 1", "echo"]}.items():
        await expect(page.locator(".facts")).to_contain_text(f"{holds} waits for the hook kit.hold")
        await expect(rows(page)).to_have_text(shown := [*shown, *more, "Hooks"])
        await expect(page.locator(".span:has(.open) .label")).to_have_text(["Turn", "Hooks"])
        _, found = await web.get("/v1/turns", waiting_for="executor", executor="kit")
        assert [turn["request_id"] for turn in found["turns"]] == [name]
        (tmp_path / holds).touch()
    await expect(rows(page)).to_have_text([*shown, "Model, step 2"])
    await expect(page.locator("main")).not_to_contain_text("waits for")


async def test_a_reply_that_a_hook_refuses_has_the_model_and_the_hook_as_rows(
    page, web, model, name
):
    model.says("Sure profits.")
    await web.post(at(name, "messages"), {"content": "Well?", "agent": "guarded"})
    await expect(page.locator(".turn-body .problem")).to_contain_text("blocked")
    await expect(rows(page)).to_contain_text(["Queued", "Hooks", "Model, step 1", "Hooks"])
    await expect(page.locator("main")).not_to_contain_text("profits")


async def test_a_wait_for_a_slot_has_a_row_also_if_none_comes(page, web, model, name):
    model.says(other := Halting("Another", " reply."), "At last.")
    await web.post(at(f"{name}-other", "messages"), {"content": "First."}, wait_s=0)
    await other.began.wait()
    await web.post(at(name, "messages"), {"content": "Soon?", "deadline_s": 1})
    await web.post(at(name, "messages"), {"content": "Later?"}, wait_s=0.5)
    await expect(page.locator(".timing .badge")).to_have_text(["failed", "open"])
    other.go_on.set()
    failed, served = (turn.locator(".label") for turn in await page.locator(".waterfall").all())
    await expect(failed).to_have_text(["Turn", "Queued", "Wait for the model"])
    await expect(served).to_have_text(["Turn", "Queued", "Wait for the model", "Model, step 1"])


async def test_each_turn_shows_its_message_time_and_ids_also_if_it_ends_in_the_queue(
    page, web, model, name
):
    model.says(reply := Halting("We open", " at ten."))
    await web.post(at(name, "messages"), {"content": "When?", "request_id": "r1"}, wait_s=0)
    await reply.began.wait()
    await web.post(at(name, "messages"), {"content": "Now?", "request_id": "r2", "deadline_s": 0.5})
    reply.go_on.set()
    await expect(page.locator(".timing .badge")).to_have_text(["completed", "failed"])
    for _ in ("live", "reloaded"):
        await expect(page.locator(".bubble.user")).to_have_text(["When?", "Now?"])
        await expect(page.locator(".facts")).to_have_text([CLOCK] * 2)
        await expect(page.locator(".request code")).to_have_text(["r1", "r2"])
        await expect(page.locator(".trace code")).to_have_text([re.compile("^[0-9a-f]{32}$")] * 2)
        await page.reload()


async def test_long_tool_names_are_shown_whole_also_on_a_phone(page, web, model, name):
    tools = [f"{'look_up_the_customers_record_' * 3}by_{key}" for key in ("email", "phone")]
    model.says([*map(call, tools)])
    offered = [{"name": tool} for tool in tools]
    await web.post(at(name, "messages"), {"content": "Who?", "client_tools": offered})
    names = page.locator(".call .tool, .waterfall .label").filter(has_text="look_up")
    await expect(names).to_contain_text(tools * 2)
    for width in (1280, 390):
        await page.set_viewport_size({"width": width, "height": 900})
        assert await names.evaluate_all(f"names => names.map({_IS_CUT})") == [False] * 4
