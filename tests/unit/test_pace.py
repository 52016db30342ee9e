import asyncio

import pytest

from turnwire_generator.partition import pace as pacing
from turnwire_generator.partition.pace import Pace


async def after_a_commit_of(*conversations):
    pace = Pace()
    for conversation in conversations:
        pace.hurry(conversation)
    await pace.next_commit()
    return pace


async def is_ready_at_once(pace):
    committing = asyncio.create_task(pace.next_commit())
    await asyncio.sleep(0)
    return not committing.cancel()


@pytest.mark.parametrize(("last", "at_once"), [(["ann"], True), (["ann", "bob"], False)])
async def test_an_awaited_record_waits_for_company_only_after_a_shared_commit(last, at_once):
    pace = await after_a_commit_of(*last)
    pace.hurry("cy")
    assert await is_ready_at_once(pace) is at_once


async def test_a_backlog_commits_at_once_and_is_then_clear():
    pace = await after_a_commit_of("ann", "bob")
    pace.hold(2 * 1024 * 1024)
    assert pace.is_backed_up
    assert await is_ready_at_once(pace)
    assert not pace.is_backed_up


async def test_input_with_no_lull_cannot_put_a_commit_off_for_ever(monkeypatch):
    monkeypatch.setattr(pacing, "_BACKED_UP_BYTES", float("inf"))
    pace = await after_a_commit_of("ann", "bob")
    pace.hurry("cy")
    committing = asyncio.create_task(pace.next_commit())
    for _ in range(1_000_000):
        pace.hold(1)
        await asyncio.sleep(0)
        if committing.done():
            break
    assert committing.done()
