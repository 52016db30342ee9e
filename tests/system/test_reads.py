"""Reads of what is stored, forks and settlements, through a real broker."""

import asyncio

import pytest

from tests.rig.script import plan
from tests.system.turns import of_type, report, run, upto
from turnwire import SyncClient, TurnError
from turnwire.client import new_id
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka


@pytest.fixture
def name():
    return new_id()


def said(history):
    return [entry.content for entry in history.entries]


async def test_a_history_is_read_whole_however_large_its_messages_are(client, name):
    texts = ["é" * 900_000, "Hi", "x" * 300_000, "Bye"]
    await client.append(name, [{"role": "user", "content": text} for text in texts])
    assert said(await client.history(name)) == said(await client.history(name, from_end=True))
    assert said(await client.history(name)) == texts
    last = await client.history(name, limit=1, from_end=True)
    assert (said(last), last.next) == (["Bye"], 2)
    await client.erase(name)
    with pytest.raises(TurnError, match="not_found"):
        await client.history(name)


async def test_a_list_is_paged_across_partitions_with_the_latest_first(client, name):
    names = [f"{name},{number}" for number in range(7)]
    for each in names:
        await client.ask("Hi", conversation_id=each, user=name)
    pages = [await client.conversations(user=name, limit=3)]
    while pages[-1].next:
        pages.append(await client.conversations(user=name, limit=3, cursor=pages[-1].next))
    assert [len(page.conversations) for page in pages] == [3, 3, 1]
    listed = [each for page in pages for each in page.conversations]
    assert [each.conversation_id for each in listed] == names[::-1]
    assert (await client.conversations(prefix=name)).conversations == listed
    with pytest.raises(ValueError, match="cursor"):
        await client.conversations(cursor="nonsense")


async def test_approvals_are_paged_and_can_be_decided(client, name):
    events = client.stream(plan([call("refund", label=x) for x in "abc"]), conversation_id=name)
    await upto(events, "approval.requested")
    await events.aclose()
    first = await client.approvals(name, limit=2)
    rest = await client.approvals(name, cursor=first.next)
    assert (len(first.approvals), len(rest.approvals), first.total, rest.next) == (2, 1, 3, None)
    for each in (await client.approvals()).approvals:
        if each.conversation_id == name:
            await client.reject(name, each.call_id, groups=["desk"])
    assert (await client.approvals(name)).approvals == []


async def test_a_fork_has_the_turns_up_to_the_one_that_it_names(client, name):
    first = await client.ask("One", conversation_id=name, user=name)
    await client.ask("Two", conversation_id=name)
    forked = await client.fork(name, through=first.request_id)
    copy = await client.history(forked.conversation_id)
    assert (said(copy), copy.head.user) == (["One", "You said: One"], name)
    assert report(await client.ask(plan(), conversation_id=forked.conversation_id))["turns"] == 2
    with pytest.raises(TurnError, match="holds nothing"):
        await client.fork("no such conversation")
    twice = [client.fork(name, f"{name}-copy", request_id="once") for _ in range(2)]
    assert {each.conversation_id for each in await asyncio.gather(*twice)} == {f"{name}-copy"}


async def test_an_unknown_outcome_is_listed_until_it_is_settled(client, name):
    events = await run(client, plan(call("charge_and_crash", label=name)), conversation_id=name)
    [unknown] = (await client.history(name)).head.unknown_outcomes
    assert unknown.id == of_type(events, "tool.finished")[0].call_id
    settled = await client.settle(name, unknown.id, happened=True, by="ada")
    assert (settled.status, settled.decided_by) == ("ok", "ada")
    assert (await client.history(name)).head.unknown_outcomes == []
    with pytest.raises(TurnError, match="not unknown"):
        await client.settle(name, unknown.id, happened=False)


async def test_a_blocking_client_reads_with_its_first_call(shared, client, name):
    await client.ask("Hi", conversation_id=name, user=name)

    def read():
        blocking = SyncClient(shared.kafka_settings("client.default"))
        try:
            [listed] = blocking.conversations(user=name).conversations
            return said(blocking.history(blocking.fork(listed.conversation_id).conversation_id))
        finally:
            blocking.close()

    assert await asyncio.to_thread(read) == ["Hi", "You said: Hi"]
