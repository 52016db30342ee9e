"""Deciding on calls at a terminal, while other things happen around them."""

import asyncio
import os
import pty
import sys
from contextlib import asynccontextmanager, suppress

import pytest

from tests.gateway.model import Halting
from tests.gateway.test_terminal import run
from tests.rig.services import until
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

QUESTION = "[a]pprove"


class Screen:
    def __init__(self, terminal, process):
        self.process = process
        self._terminal = terminal
        self._unread = b""

    def type(self, text):
        os.write(self._terminal, text.encode())

    async def until(self, text):
        """What was printed since the last time, up to and with `text`."""

        def has_come():
            with suppress(OSError):
                self._unread += os.read(self._terminal, 65536)
            return text.encode() in self._unread

        try:
            await until(has_come, timeout_s=20)
        except AssertionError:
            pytest.fail(f"{text!r} is not in {self._unread.decode()!r}")
        shown, _, self._unread = self._unread.partition(text.encode())
        return shown.decode() + text


@asynccontextmanager
async def terminal(bank, *arguments):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    command = [sys.executable, "-m", "turnwire_ops", *arguments]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    folder = str(bank.site.stack.folder.root)
    process = await asyncio.create_subprocess_exec(*command, "--dir", folder, **streams)
    os.close(theirs)
    try:
        yield Screen(ours, process)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        os.close(ours)


async def test_approve_takes_nothing_that_was_typed_ahead_for_an_answer(bank):
    first, second = await bank.ask(), await bank.ask()
    async with terminal(bank, "approve") as screen:
        screen.type("a\n")
        await screen.until(QUESTION)
        screen.type("s\na\nye")
        assert "is ignored" in await screen.until(QUESTION)
        screen.type("s\n")
        assert await screen.process.wait() == 0
    assert [each["call_id"] for each in await bank.inbox()] == [first["call_id"], second["call_id"]]


async def test_chat_takes_nothing_typed_ahead_and_says_who_won_a_race(bank):
    name, slow = bank.new_name(), Halting("Let me see.", "")
    bank.site.model.says(slow, call("close_account"), "Done.")
    options = ["--conversation", name, "--context", '{"account": "A-17"}']
    async with terminal(bank, "chat", *options) as screen:
        screen.type("Hello\nClose it.\nyes\n")
        slow.go_on.set()
        assert '{"account": "A-17"}' in await screen.until(QUESTION)
        [waiting] = await bank.inbox()
        await bank.decide(waiting)
        screen.type("r\nNo.\n")
        await screen.until("Your decision did not apply. The call was approved by bob.")
        await screen.until("Done.")


async def test_approve_says_how_a_call_that_no_longer_waits_has_ended(bank):
    waiting = await bank.ask(agent="hasty")
    await bank.wait_for(waiting, "tool.finished")
    code, text = await run(bank.site, "approve", waiting["call_id"])
    assert (code, "ended as expired" in text) == (1, True)


async def test_with_no_generator_approve_says_so_and_then_gives_the_outcome(bank):
    waiting = await bank.ask()
    async with terminal(bank, "approve", "--by", "ada") as screen:
        await screen.until(QUESTION)
        async with bank.stopped("generator"):
            screen.type("a\n")
            await screen.until("not confirmed yet")
        await screen.until("approved by ada")
    assert await bank.events(waiting, "tool.called")


async def test_approve_asks_again_if_an_earlier_call_became_unknown_during_its_question(bank):
    name = bank.new_name()
    first = await bank.ask([call("pay", to=name), call("pay", to="again")], name=name)
    async with terminal(bank, "approve") as screen:
        await screen.until(QUESTION)
        screen.type("s\n")
        assert "earlier call" not in await screen.until(QUESTION)
        await bank.decide(first)
        await bank.wait_for(first, "tool.finished")
        [(_, listed), (_, inspected)] = await asyncio.gather(
            run(bank.site, "approve", "--list"), run(bank.site, "inspect", name)
        )
        screen.type("a\n")
        asked_again = await screen.until(QUESTION)
    bank.raise_flag(name)
    warning = f'An earlier call of this tool, with {{"to": "{name}"}}, may have gone through.'
    assert [warning in text for text in (listed, inspected, asked_again)] == [True] * 3
    assert len(await bank.inbox()) == 1


async def test_a_call_is_listed_with_its_context_and_an_edit_is_sent_exactly(bank):
    closing = await bank.ask(call("close_account"), context={"account": "A\u200b\u3164-17"})
    booking = await bank.ask(call("book", entry={"id": 2**53 + 1, "on": 1}))
    edit = '{"entry": {"id": 9007199254740993, "on": true, "rate": 1.0}}'
    (_, listed), (_, inspected), (code, _) = await asyncio.gather(
        run(bank.site, "approve", "--list"),
        run(bank.site, "inspect", closing["conversation_id"]),
        run(bank.site, "approve", booking["call_id"], "--arguments", edit),
    )
    shown = r'close_account({}) with context {"account": "A\u200b\u3164-17"}'
    assert (shown in listed, shown in inspected, code) == (True, True, 0)
    [finished] = await bank.wait_for(booking, "tool.finished")
    assert finished["content"] == "Booked {'id': 9007199254740993, 'on': True, 'rate': 1.0}"
