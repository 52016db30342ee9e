"""`turnwire export`, `import` and `erase` on a real broker."""

import asyncio
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.ops.commands import turnwire
from tests.rig.script import plan, questions
from tests.system.turns import upto
from tests.transfer.files import conversation, export_of
from turnwire import TurnError
from turnwire.runtime.kafka import partition_of
from turnwire_generator.state.cache import Cache
from turnwire_ops import cli
from turnwire_ops.testing import call
from turnwire_schemas.exports import read_export
from turnwire_schemas.queries import HistoryQuery
from turnwire_schemas.requests import Fork, Message

pytestmark = pytest.mark.kafka

TOMORROW = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a command in this process, which is quicker. With `text`, on a file that holds it."""

    def exit_code():
        with pytest.raises(SystemExit) as exited:
            cli.main()
        return exited.value.code

    async def run(rig, *words, text=None, code=0, client="default"):
        if text is not None:
            (file := rig.folder / "file.jsonl").write_text(text)
            words = *words, str(file)
        options = "--dir", str(rig.folder), "--client", client
        monkeypatch.setattr(sys, "argv", ["turnwire", *words, *options])
        found, printed = await asyncio.to_thread(exit_code), capsys.readouterr()
        assert found == code, printed.err
        return printed

    return run


def conversations_in(text):
    """With no checksums, so that their structure is checked."""
    lines = [json.dumps(json.loads(line) | {"checksum": None}) for line in text.splitlines()]
    found = read_export(map(str.encode, lines))
    return {each.conversation.conversation_id: each.conversation for each in found}


async def state_of(rig):
    records = sorted(await rig.records(rig.names.state), key=lambda r: (r.partition, r.offset))
    return [(r.key, r.value) for r in records if r.key != b"checkpoint"]


async def tell_at_length(client, name, turns, **options):
    for number in range(turns):
        await client.ask(f"{name} {number} " + "and so on " * 60, conversation_id=name, **options)


async def test_a_move_from_4_to_16_partitions_gives_the_model_the_same_prompts(rigs, run, model):
    old, new = rigs
    agents = {"team": None, "summary": "brief", "window": "forgetful", "large": None}
    deep = json.loads('{"a":' * 61 + "1.0" + "}" * 61)
    async with old.client("other") as client:
        scouting = call("scout", task=plan(call("echo", text="Grüß dich ☕")))
        await client.ask(plan([scouting, call("echo", text=deep)]), conversation_id="team")
        paying = plan(call("transfer_to_billing"), call("charge", label="moved"))
        await client.ask(paying, conversation_id="team", user="ann", instructions="Be brief.")
        await tell_at_length(client, "summary", 8, agent="brief")
        await tell_at_length(client, "window", 8, agent="forgetful")
        for _ in range(8):
            await client.ask("write 90000", conversation_id="large")
    exported = (await run(old, "export", client="other")).out
    found = conversations_in(exported)
    assert found["summary"].head.window.summarized and found["window"].head.window.start
    assert found["team"].head.agent == "billing"
    assert found["team"].entries[-1].thread
    assert "Imported 4 conv" in (await run(new, "import", text=exported, client="other")).err
    assert (await run(new, "export", client="other")).out == exported
    assert not await new.records(new.names.calls("kit"))
    prompts = []
    for rig in rigs:
        model.reset()
        async with rig.client("other") as client:
            for name, agent in agents.items():
                await client.ask("And now?", conversation_id=name, agent=agent)
        prompts.append([json.dumps(body) for body in model.requests])
    assert prompts[0] == prompts[1]


async def test_a_backup_brings_back_what_was_erased_and_changes_nothing_else(rigs, run, model):
    old, _ = rigs
    async with old.client() as client:
        for name in ("lost", "same", "later"):
            await client.ask(f"I am {name}.", conversation_id=name, user="bo")
        backup = (await run(old, "export", "--user", "bo")).out
        await client.ask("More.", conversation_id="later")
        erased = await run(old, "erase", "lost", "never")
        assert "There is no conversation 'never'.\nErased 1 conversation.\n" in erased.err
        piped = {"cwd": old.folder, "env": old.credentials["client.default"], "stdin": backup * 2}
        restored = await asyncio.to_thread(turnwire, "import", "-", **piped)
        assert restored.stderr.endswith("Imported 1 conversation. 2 were there already.\n")
        await client.ask("Back.", conversation_id="lost")
        assert questions(model.requests[-1]) == ["I am lost.", "Back."]
    before = await state_of(old)
    await run(old, "import", text=backup)
    assert await state_of(old) == before


async def test_a_cut_or_a_taken_id_is_refused_before_anything_is_stored(rigs, run):
    _, new = rigs
    async with new.client() as client:
        await client.ask("Mine.", conversation_id="taken")
    before, lines = await state_of(new), export_of(conversation("free"), conversation("taken"))
    huge = export_of(conversation("free"), conversation("huge", "x" * 100_000))
    for file, words in [
        (lines[:-1], "line 4: The export is cut off"),
        (lines, "line 4: The id 'taken' holds something else"),
        (lines + export_of(conversation("free", "Other.")), "line 8: Line 3 has the id 'free'"),
        (huge, "line 4: Conversation 'huge' needs a record"),
    ]:
        assert words in (await run(new, "import", text=b"".join(file).decode(), code=1)).err
    assert await state_of(new) == before


async def test_an_import_runs_nothing_and_a_repeat_of_an_open_call_needs_approval(rigs, run, model):
    old, new = rigs
    charge = call("charge", label="open", seconds=60)
    async with old.client() as client:
        events = client.stream(plan(charge), conversation_id="open", tokens=False)
        await upto(events, "tool.called")
        await events.aclose()
        await client.send(Message(conversation_id="open", content="Next.", request_id="q"))
        await client.send(Message(conversation_id="only", content="Wake.", not_before=TOMORROW))
    exported = await run(old, "export", "open", "only")
    assert [*conversations_in(exported.out)] == ["open", "only"]
    model.reset()
    report = (await run(new, "import", text=exported.out)).err
    assert "Now outcome_unknown: 'open'" in report
    assert "Not run: 'open', the message q, queued: Next." in report
    assert "Not run: 'only'" in report
    assert not model.requests
    async with new.client() as client:
        events = client.stream(plan(charge), conversation_id="open", tokens=False)
        assert (await upto(events, "approval.requested")).reason == "outcome_unknown"
        await events.aclose()
    assert "It is not known whether this call took effect" in json.dumps(model.requests[0])
    assert new.effects() == []


async def test_a_fork_on_another_partition_gets_the_turns_that_it_asks_for(rigs, model):
    old, _ = rigs
    assert partition_of("trunk", 4) != partition_of("twig", 4)
    async with old.client() as client:
        for name in ("write 60000", "write 60001", "write 3"):
            await client.ask(name, conversation_id="trunk", request_id=name)
        await client.send(Fork(conversation_id="twig", source="trunk", through="write 60001"))
        await client.ask("Instead.", conversation_id="twig")
    assert questions(model.requests[-1]) == ["write 60000", "write 60001", "Instead."]


async def test_erasing_a_user_leaves_nothing_of_them_or_their_forks(rigs, run):
    old, _ = rigs
    async with old.client() as client:
        await tell_at_length(client, "a-secret", 8, agent="brief", user="cy", instructions="secret")
        await client.ask(plan(call("scout", task="a secret")), conversation_id="cy-2", user="cy")
        await client.send(Fork(conversation_id="cy-3", source="cy-2"))
        await client.ask("Go on.", conversation_id="cy-3")
        later = Message(conversation_id="cy-4", content="secret", user="cy", not_before=TOMORROW)
        await client.send(later)
        await client.ask("I stay.", conversation_id="di", user="di")
        assert "Erased 4 conversations." in (await run(old, "erase", "--user", "cy")).err
        for thread in ("", "summary"):
            with pytest.raises(TurnError, match="not_found"):
                query = HistoryQuery(conversation_id="a-secret", thread=thread)
                await client._connection.query(query)
    exported = (await run(old, "export")).out
    assert "I stay." in exported and "secret" not in exported
    assert b"secret" not in b"".join(filter(None, dict(await state_of(old)).values()))
    assert b"I stay." in (cached := cache_of(old)) and b"secret" not in cached


def cache_of(rig):
    """All that can be decrypted from copies of a generator's files."""
    values = []
    for file in rig.services[0].cache.glob("*.state-*.sqlite"):
        copy = shutil.copytree(file.parent, rig.folder / file.stem) / file.name
        with closing(sqlite3.connect(copy)) as db:
            keys = [key for (key,) in db.execute("SELECT conversation FROM conversations")]
        with closing(Cache(copy)) as cache:
            values += [value for key in keys for value in cache.read(key, "", "~").values()]
    return b"".join(values)


async def test_erasing_all_reaches_what_only_waits_and_spares_other_clients(rigs, run):
    _, new = rigs
    async with new.client() as client, new.client("other") as other:
        await client.send(Message(conversation_id="waits", content="Wake.", not_before=TOMORROW))
        await other.ask("Spare me.", conversation_id="waits")
    await run(new, "erase", "--all")
    assert conversations_in((await run(new, "export")).out) == {}
    assert b"Spare me." in (left := b"".join(filter(None, dict(await state_of(new)).values())))
    assert b"Wake." not in left


@pytest.mark.parametrize("words", [(), ("a", "--all"), ("--user", "")])
async def test_erase_refuses_to_guess(rigs, run, words):
    assert "Erased" not in (await run(rigs[0], "erase", *words, code=1)).err
