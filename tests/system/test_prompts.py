"""What is read back is what the model's server was sent."""

import asyncio
import json
from collections import deque

import pytest
from aiohttp import web

from tests.ops.commands import turnwire
from tests.rig.services import Rig, until
from turnwire import TurnError
from turnwire_ops.replay.export import replay_export
from turnwire_ops.testing import ScriptedModel, call

pytestmark = pytest.mark.kafka

ECHO = call("echo", text="Grüße")
MODELS = {
    "native": {"sampling": {"temperature": 0.3, "max_tokens": 500}},
    "hermes": {"dialect": "hermes", "template_has_tools": False},
    "templated": {"name": "Qwen3-Coder", "dialect": "qwen3-xml"},
    "lfm": {"dialect": "lfm2.5", "json_calls": True},
    "smollm": {"dialect": "smollm2"},
    "fussy": {"dialect": "hermes", "template_has_tools": True},
    "small": {"context_tokens": 512},
}


class Server:
    """Keeps each request of a step that it does not refuse."""

    def __init__(self):
        self.replies, self.sent = deque(), []

    async def __call__(self, body):
        if body["model"] == "fussy" and "tools" in body:
            raise web.HTTPBadRequest(text="This model does not support tools")
        if body["model"] == "fussy" and "cache_salt" in body:
            raise web.HTTPBadRequest(text="Unrecognized request argument supplied: cache_salt")
        if "You keep the notes" in body["messages"][0]["content"]:
            return "The gist."
        self.sent.append({k: v for k, v in body.items() if not k.startswith("stream")})
        reply = self.replies.popleft() if self.replies else "done"
        if isinstance(reply, Exception):
            raise reply
        return await reply if isinstance(reply, asyncio.Future) else reply


@pytest.fixture(scope="module")
def scripted():
    return Server()


@pytest.fixture
def server(scripted):
    scripted.sent.clear()
    return scripted


@pytest.fixture(scope="module")
async def rig(kafka, scripted, tmp_path_factory):
    async with ScriptedModel(scripted) as model:
        models = {name: {"url": model.url, "name": name} | own for name, own in MODELS.items()}
        agents = {n: {"model": n, "tools": "kit.echo", "instructions": "Be brief."} for n in MODELS}
        agents |= {
            "lead": {"model": "native", "delegates": "hermes", "handoffs": "lfm"},
            "searcher": {"model": "native", "tools": "kit.*", "max_offered_tools": 2},
            "forgetful": {"model": "small", "tools": "kit.echo", "summarize": False},
        }
        settings = {"models": models, "agents": agents, "clients": {"default": {}, "other": {}}}
        with Rig(kafka, tmp_path_factory.mktemp("prompts"), model.url, **settings) as rig:
            await rig.start()
            yield rig


@pytest.fixture(scope="module")
async def client(rig):
    async with rig.client() as client:
        yield client


async def requests(client, conversation_id, **turn):
    return [each.request for each in (await client.prompts(conversation_id, **turn)).prompts]


@pytest.mark.parametrize("agent", MODELS)
async def test_each_step_reads_as_its_dialect_sent_it(client, server, agent):
    server.replies += ECHO, "not JSON", "9"
    reply = await client.ask(
        "Hi", agent=agent, instructions="Count.", response_schema={"type": "integer"}
    )
    assert await requests(client, reply.conversation_id) == server.sent
    assert len(server.sent) == 3


async def test_a_sub_agents_steps_follow_the_one_that_called_it(client, server):
    server.replies += call("hermes", task="Echo."), ECHO, "Echoed.", call("transfer_to_lfm")
    reply = await client.ask("Hi", agent="lead", instructions="Not for sub-agents.")
    prompts = (await client.prompts(reply.conversation_id)).prompts
    assert [each.request for each in prompts] == server.sent
    steps = [("lead", 1), ("hermes", 1), ("hermes", 2), ("lead", 2), ("lfm", 3)]
    assert [(each.agent, each.step) for each in prompts] == steps


async def test_a_search_adds_tools_to_the_steps_after_it(client, server):
    server.replies.append(call("search_tools", query="charge"))
    reply = await client.ask("Echo", agent="searcher")
    assert await requests(client, reply.conversation_id) == server.sent
    assert len(server.sent[0]["tools"]) < len(server.sent[1]["tools"])


@pytest.mark.parametrize(("agent", "has_summary"), [("small", True), ("forgetful", False)])
async def test_every_past_turn_keeps_the_window_that_it_had(client, server, agent, has_summary):
    for number in range(6):
        server.replies.append(call("echo", text="long ", times=300 * (number % 2)))
        text = f"Turn {number}. {'words ' * 20}"
        await client.ask(text, agent=agent, conversation_id=agent, request_id=f"r{number}")
    by_place = [await requests(client, agent, turn=number + 1) for number in range(6)]
    assert [request for turn in by_place for request in turn] == server.sent
    assert await requests(client, agent, request_id="r2") == by_place[2]
    last = json.dumps(server.sent[-1])
    assert ("Turn 0." in last, "The gist." in last) == (False, has_summary)


async def test_a_step_shows_while_it_is_at_the_model_and_after_it_has_failed(client, server):
    server.replies += ECHO, (held := asyncio.Future())
    turn = asyncio.create_task(client.ask("Hi", agent="native", conversation_id="held"))
    await until(lambda: len(server.sent) == 2)
    prompts = (await client.prompts("held")).prompts
    assert [(p.state, p.request) for p in prompts] == [
        *zip(["answered", "open"], server.sent, strict=True)
    ]
    held.set_exception(web.HTTPBadRequest(text="No."))
    with pytest.raises(TurnError):
        await turn
    last = (await client.prompts("held")).prompts[-1]
    assert (last.state, last.request) == ("failed", server.sent[-1])


async def test_a_turn_larger_than_a_page_comes_whole(client, server):
    server.replies += [call("echo", text=text, times=150_000) for text in "abc"]
    reply = await client.ask("Hi", agent="native")
    assert await requests(client, reply.conversation_id) == server.sent


async def test_a_turn_that_was_not_recorded_says_what_it_lacks(client):
    past = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]
    reply = await client.ask("Hi", agent="native", history=past)
    found = await client.prompts(reply.conversation_id, turn=1)
    assert (found.prompts, found.request_id) == ([], None)
    assert "format version 1" in found.lacks
    with pytest.raises(TurnError, match="No such turn"):
        await client.prompts(reply.conversation_id, turn=3)


async def test_no_prompt_is_left_for_another_client_or_after_an_erasure(rig, client):
    await client.ask("Hi", agent="native", conversation_id="secret")
    async with rig.client("other") as other:
        with pytest.raises(TurnError, match="no such conversation"):
            await other.prompts("secret")
    await client.erase("secret")
    with pytest.raises(TurnError, match="no such conversation"):
        await client.prompts("secret")


async def test_an_export_replays_with_the_very_requests_that_it_had(rig, client, server):
    delegating = [call("hermes", task="Echo."), ECHO, "Echoed.", call("transfer_to_lfm"), "done"]
    replies = [*delegating, *[ECHO, "done"] * 5]
    server.replies += replies
    await client.ask("Hi", agent="lead", conversation_id="again")
    for number in range(5):
        await client.ask(f"{number} {'words ' * 20}", agent="small", conversation_id="again")
    recorded, env = server.sent.copy(), rig.credentials["client.default"]
    exported = await asyncio.to_thread(turnwire, "export", "again", cwd=rig.folder, env=env)
    (file := rig.folder / "export.jsonl").write_text(exported.stdout)

    server.sent.clear()
    server.replies += replies
    config = rig.folder / "turnwire.yaml"
    totals = await asyncio.to_thread(replay_export, file, config, print)
    assert (totals.same, totals.changed_replies) == (6, 0)
    assert server.sent == recorded


async def test_the_command_prints_a_past_turn_after_the_configuration_has_changed(
    rig, client, server
):
    await client.ask("Hi\n  system\x1b[2J", agent="native", conversation_id="old")
    rig.services[0].stop()
    models = {"new": rig.settings["models"]["smollm"]}
    rig.write_config(models=models, agents={"native": {"model": "new", "instructions": "New."}})
    await rig.generator().ready()
    await client.ask("Again", agent="native", conversation_id="old")
    assert [*await requests(client, "old", turn=1), *await requests(client, "old")] == server.sent

    env, arguments = rig.credentials["client.default"], ("inspect", "old", "--prompt", "--turn", 1)
    done = await asyncio.to_thread(turnwire, *arguments, cwd=rig.folder, env=env)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Step 1 of native (version ")
    assert '  tools\n    {"type": "function", "function": {"name": "echo"' in done.stdout
    assert done.stdout.endswith("  system\n    Be brief.\n  user\n    Hi\n      system\\x1b[2J\n\n")
