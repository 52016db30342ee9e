"""What a partition's owner shows of its conversations, and when."""

import json
import time
from itertools import count

import pytest

from tests.simulation.generator import PARTITIONS, Simulation, after, simulated
from turnwire.runtime.kafka import partition_of
from turnwire_generator.reads.queue import ReadQueue

HOME = partition_of("c", PARTITIONS)
HISTORY = {"type": "history", "conversation_id": "c"}
_ids = count()


def put(sim, query, *, partition=HOME, client="default", **fields):
    record = {"type": "query", "id": f"q{next(_ids)}", "query": query, **fields}
    sim.append(sim.names.requests(client), partition, None, json.dumps(record).encode())
    return record["id"]


def answer(sim, query_id, client="default"):
    records = sim.logs[sim.names.answers(client), 0]
    found = b"".join(record.value for record in records if record.key == query_id.encode())
    return json.loads(found) if found else None


async def read(sim, query=HISTORY, *, client="default", **options):
    """The page, or the error."""
    query_id = put(sim, query, client=client, **options)
    await sim.wait(1)
    answered = answer(sim, query_id, client)
    return answered["page"] or answered["error"]


async def everywhere(sim, kind, client="default", **fields):
    query = {"type": kind, **fields}
    parts = [await read(sim, query, partition=n, client=client) for n in range(PARTITIONS)]
    return [item for part in parts for item in part[kind]]


async def names(sim, **fields):
    return sorted(c["conversation_id"] for c in await everywhere(sim, "conversations", **fields))


async def restart(sim):
    sim.crash()
    await sim.wait(0.1)
    sim.start()
    await sim.wait(1)


def said(page):
    return [entry["content"] for entry in page["entries"]]


def notes(*texts):
    return {"type": "append", "messages": [{"role": "user", "content": text} for text in texts]}


def team(**root):
    agent = {"model": "m", "tools": ["lib.*"], "delegates": ["b"]}
    return Simulation(agents={"a": agent | root, "b": agent})


@pytest.mark.parametrize("seed", range(12))
@simulated
async def test_a_read_shows_the_request_before_it_and_only_once_that_is_committed(seed):
    sim = Simulation(seed)
    await sim.wait(0.5)
    sim.send(**notes("one"))
    query_id = put(sim, HISTORY)
    while not answer(sim, query_id):
        await sim.wait(0.0005)
    assert said(answer(sim, query_id)["page"]) == ["one"]
    assert "message.0000000000/default/c" in sim.state()


@simulated
async def test_a_history_is_paged_from_either_end():
    sim = Simulation()
    sim.send(**notes(*"abcde"))
    for options, expected in [({}, "ab cd e"), ({"from_end": True}, "de bc a")]:
        pages = [await read(sim, HISTORY | options | {"limit": 2})]
        while (cursor := pages[-1]["next"]) is not None:
            pages.append(await read(sim, HISTORY | options | {"limit": 2, "cursor": cursor}))
        assert " ".join("".join(said(page)) for page in pages) == expected


@simulated
async def test_a_history_shows_what_waits_and_names_the_threads_of_sub_agents():
    sim = team()
    sim.send(content="b:renew")
    sim.send(content="And then?", request_id="queued")
    sim.send(content="Later.", request_id="held", not_before=after(500))
    await sim.wait(2)
    page = await read(sim)
    queued = [(each["request_id"], each["content"]) for each in page["head"]["queued"]]
    assert queued == [("queued", "And then?"), ("held", "Later.")]
    assert [call["tool"] for call in page["head"]["open_calls"]] == ["b", "renew"]
    [thread] = page["threads"]
    assert said(await read(sim, HISTORY | {"thread": thread})) == ["renew", ""]
    assert (await read(sim, HISTORY | {"thread": "other"}))["code"] == "not_found"


@simulated
async def test_a_message_that_has_a_hook_to_pass_shows_without_text():
    sim = team(hooks={"message": ["lib.redact"]})
    sim.send(content="A confidence.", not_before=after(500))
    sim.send(content="A confidence.")
    shown = [
        await read(sim),
        await read(sim, {"type": "standing", "conversation_id": "c"}),
        await everywhere(sim, "conversations"),
    ]
    assert shown[0]["head"]["queued"]
    assert [(each["hook"], each["holds"]) for each in shown[1]["hooks"]] == [
        ("lib.redact", "message")
    ]
    assert "confidence" not in json.dumps(shown)


@simulated
async def test_a_read_changes_nothing_and_keeps_no_conversation_alive():
    sim = Simulation()
    sim.send(content="Hi", ttl_s=10)
    await sim.wait(1)
    before = sim.state(), sim.events()
    for _ in range(8):
        assert said(await read(sim)) == ["Hi", "done"]
    assert (sim.state(), sim.events()) == before
    await sim.wait(5)
    assert ((await read(sim))["code"], await names(sim)) == ("not_found", [])


@simulated
async def test_a_client_reads_only_its_own():
    sim = Simulation()
    sim.send(content="renew", user="ada")
    await sim.wait(1)
    assert (await read(sim, client="other"))["code"] == "not_found"
    for fields in ({}, {"user": "ada"}, {"prefix": "c"}, {"by_id": True}):
        assert await names(sim, client="other", **fields) == []
    call_id = sim.events("approval.requested")[0]["call_id"]
    for fields in ({}, {"call_id": call_id}):
        assert await everywhere(sim, "approvals", client="other", **fields) == []


@simulated
async def test_a_query_that_has_waited_past_its_time_is_dropped():
    sim = Simulation()
    sim.held.add(sim.names.requests("default"))
    stale, fresh = put(sim, HISTORY, timeout_s=2), put(sim, HISTORY)
    await sim.wait(3)
    sim.held.clear()
    await sim.wait(1)
    assert (answer(sim, stale), answer(sim, fresh)["error"]["code"]) == (None, "not_found")


@pytest.mark.parametrize(
    ("query", "options", "words"),
    [
        ({"type": "histroy"}, {}, "Did you mean 'history'?"),
        (HISTORY | {"limit": 0}, {}, "limit: "),
        (HISTORY | {"conversation_id": ""}, {}, "conversation_id: "),
        (HISTORY | {"thread": "a/b"}, {}, "thread: "),
        (HISTORY, {"timeout_s": 1e9}, "timeout_s: "),
        (HISTORY, {"partition": 1 - HOME}, f"to partition {HOME}"),
        ("history", {}, "query: "),
    ],
)
@simulated
async def test_a_bad_query_is_answered_with_its_fault_and_causes_no_event(query, options, words):
    sim = Simulation()
    error = await read(sim, query, **options)
    assert (error["code"], words in error["message"], sim.events()) == ("invalid_request", True, [])


@simulated
async def test_lists_go_by_user_prefix_and_state_also_after_a_restore():
    sim = Simulation()
    sim.send("a/1", content="Hi", user="ada")
    sim.send("a/2", content="renew", user="ada")
    sim.send("a0", content="Hi", user="bob")
    sim.send("é", content="Later", not_before=after(500))
    sim.send("gone", content="Hi", user="ada")
    sim.send("gone", type="erase")
    await sim.wait(1)
    for _ in range(2):
        assert await names(sim) == await names(sim, by_id=True) == ["a/1", "a/2", "a0", "é"]
        assert await names(sim, user="ada") == ["a/1", "a/2"]
        await restart(sim)
    assert await names(sim, prefix="a/") == await names(sim, prefix="a", user="ada")
    assert await names(sim, state="waiting") == ["a/2"]
    [first] = await everywhere(sim, "conversations", prefix="a/1")
    assert [first[key] for key in ("state", "agent", "preview")] == ["completed", "a", "Hi"]


@simulated
async def test_a_list_says_how_each_latest_turn_ended():
    sim = Simulation()
    sim.send("failed", content="renew", deadline_s=1)
    sim.send("cancelled", content="renew")
    sim.send("cancelled", type="cancel")
    sim.send("completed", **notes("Hi"))
    await sim.wait(4)
    listed = await everywhere(sim, "conversations")
    assert [each["state"] == each["conversation_id"] for each in listed] == [True] * 3


@simulated
async def test_a_standing_has_the_task_of_a_sub_agent_and_what_it_waits_for():
    sim = team()
    sim.send(content="b:renew")
    await sim.wait(1)
    waits = (await read(sim, {"type": "standing", "conversation_id": "c"}))["waits"]
    assert [(each["type"], each["arguments"]) for each in waits] == [
        ("tool.called", {"task": "renew"}),
        ("approval.requested", {}),
    ]


@simulated
async def test_an_erased_user_is_not_in_the_cache_file(tmp_path):
    sim = Simulation(0, tmp_path)
    sim.send(content="renew", user="ada@example.com")
    await sim.wait(1)
    assert await names(sim, user="ada@example.com") == ["c"]
    sim.send(type="erase")
    assert (await names(sim, user="ada@example.com"), await everywhere(sim, "approvals")) == (
        [],
        [],
    )
    assert not any(b"ada@" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("content", ["renew", "b:renew"])
@pytest.mark.parametrize("background_after_s", [None, 0])
@simulated
async def test_a_waiting_approval_has_what_its_event_had(content, background_after_s):
    rule = {"tool": "lib.renew", "approvers": "desk", "editable": False}
    sim = team(background_after_s=background_after_s, require_approval=[rule])
    sim.send(content=content, deadline_s=5000 if background_after_s is None else None)
    await sim.wait(2)
    await restart(sim)
    [asked], [waiting] = sim.events("approval.requested"), await everywhere(sim, "approvals")
    assert waiting["in_background"] == (background_after_s == 0)
    assert {key: waiting[key] for key in asked} == asked | {k: waiting[k] for k in ("seq", "time")}
    sim.approve(asked, groups=["desk"])
    assert await everywhere(sim, "approvals") == []


@simulated
async def test_a_waiting_approval_tells_what_became_of_the_call_that_it_may_repeat():
    sim = Simulation(agents={"a": {"model": "m", "tools": ["lib.*"]}})
    sim.send(content="notify")
    await sim.wait(100)
    assert sim.statuses() == ["outcome_unknown"]
    sim.send(content="notify")
    await sim.wait(1)
    [first], [waiting] = sim.calls(), await everywhere(sim, "approvals")
    earlier = {"call_id": first["call_id"], "arguments": {}, "in_background": False}
    assert waiting["earlier_call"] == earlier | {"status": "outcome_unknown", "content": None}
    sim.answer(first, 'It "went".')
    await sim.wait(1)
    [waiting] = await everywhere(sim, "approvals")
    assert waiting["earlier_call"] == earlier | {"status": "ok", "content": 'It "went".'}


@simulated
async def test_a_waiting_approval_tells_what_became_of_a_background_call():
    sim = team(background_after_s=0)
    for _ in range(2):
        sim.send(content="renew")
        await sim.wait(1)
    first, second = await everywhere(sim, "approvals")
    assert second["earlier_call"]["status"] == "pending"
    sim.approve(first)
    await sim.wait(1)
    sim.answer(*sim.calls(), "Renewed.")
    await sim.wait(1)
    [waiting] = await everywhere(sim, "approvals")
    earlier = waiting["earlier_call"]
    assert (earlier["status"], earlier["content"]) == ("ok", "Renewed.")


@simulated
async def test_reads_go_round_by_client_and_take_a_tenth_of_a_busy_replica(monkeypatch):
    sim, queue, order, cpu_s = Simulation(), ReadQueue(), [], [0.0]
    monkeypatch.setattr(time, "thread_time", lambda: cpu_s[0])

    def read_for(client):
        order.append(client)
        cpu_s[0] += 0.01

    for number in range(500):
        queue.pages.put("bulk", number, lambda: read_for("bulk"))
    queue.pages.put("other", 0, lambda: read_for("other"))
    for _ in range(100):
        queue.note_work()
        await sim.wait(0.1)
    assert (order.index("other"), 100 < len(order) < 115) == (1, True)
    await sim.wait(1)
    assert len(order) == 501


@simulated
async def test_an_export_takes_less_of_a_busy_replica_and_holds_up_no_page(monkeypatch):
    sim, queue, done, cpu_s = Simulation(), ReadQueue(), [], [0.0]
    monkeypatch.setattr(time, "thread_time", lambda: cpu_s[0])

    def export():
        done.append("export")
        cpu_s[0] += 0.005

    for number in range(500):
        queue.exports.put("web", number, export)
    for number in range(100):
        queue.note_work()
        queue.pages.put("web", number, lambda: done.append("page"))
        await sim.wait(0.1)
        assert done.count("page") == number + 1
    assert 60 < done.count("export") < 75
