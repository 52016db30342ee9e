"""The fixture and the terminal's commands, on agents that delegate, hand over and wait."""

import os
import pty
import re
import select
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.ops.commands import TURNWIRE, changed, environment, write_config
from tests.ops.commands import turnwire as command
from turnwire import Message, SyncClient, ToolError
from turnwire.runtime.config import load_config
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.testing import System, call

pytestmark = pytest.mark.kafka

EXAMPLE = Path(__file__).parents[2] / "examples" / "support"
REFUND, LOCATE = call("refund", order_id="A-17"), [{"name": "locate"}]


@pytest.fixture(scope="module")
def turnwire_system(tmp_path_factory):
    """The example, with a manager who delegates two deep, and a clerk who waits in his turn."""
    config, project = load_config(EXAMPLE / "turnwire.yaml"), tmp_path_factory.mktemp("waits")
    agents = config.model_dump()["agents"] | {
        "manager": {"model": "main", "delegates": ["triage", "clerk"]},
        "clerk": {"model": "main", "tools": ["shop.refund"]},
        "teller": {
            "model": "main",
            "tools": ["shop.refund"],
            "require_approval": {"tool": "shop.refund", "approvers": "finance"},
        },
    }
    executors = {"shop": {"module": str(EXAMPLE / "shop.py")}}
    file = write_config(project, changed(config, agents=agents, executors=executors))
    with System.running(file, project / ".turnwire") as system:
        yield system


@pytest.fixture
def backend(turnwire):
    with SyncClient(KafkaSettings.of(turnwire.stack.credentials["client.default"])) as client:
        yield client


def run(turnwire, *arguments, stdin=""):
    return command(*arguments, cwd=turnwire.stack.folder.root.parent, stdin=stdin)


@contextmanager
def terminal(turnwire, *arguments):
    """Yield a function that types, and returns what is shown from then up to a text."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    project, env = turnwire.stack.folder.root.parent, environment({"NO_COLOR": "1"})
    process = subprocess.Popen([*TURNWIRE, *arguments], cwd=project, env=env, **streams)
    os.close(theirs)
    unread = b""

    def type_until(typed, text):
        nonlocal unread
        os.write(ours, typed.encode())
        deadline = time.monotonic() + 60
        while text.encode() not in unread:
            assert select.select([ours], [], [], max(0, deadline - time.monotonic()))[0], unread
            unread += os.read(ours, 4096)
        shown, _, unread = unread.partition(text.encode())
        return shown.decode() + text

    try:
        yield type_until
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def test_the_fixture_answers_client_tools_and_deferred_calls_within_a_turn(turnwire):
    turnwire.model.says(call("locate"), REFUND, "Sorry.")
    answers = {"locate": {"city": "Oslo"}, "refund": lambda order_id: ToolError(f"No {order_id}.")}
    turn = turnwire.ask("Hi", agent="clerk", client_tools=LOCATE, approve=True, answers=answers)
    outcomes = [(each.status, each.content) for each in turn.results]
    assert outcomes == [("ok", '{"city":"Oslo"}'), ("error", "No A-17.")]


def test_the_fixture_names_what_a_test_forgot_or_misspelt(turnwire):
    with pytest.raises(ValueError, match="Did you mean 'billing'"):
        turnwire.model.says("Hi", agent="biling")
    turnwire.model.says(call("locate"))
    with pytest.raises(AssertionError, match="Add it to `answers`"):
        turnwire.ask("Hi", client_tools=LOCATE)


def test_the_fixture_answers_a_call_that_is_approved_into_the_background(turnwire):
    turnwire.model.says(REFUND, "Soon.", "Done.")
    turn = turnwire.ask("Hi", agent="billing", approve=True, answers={"refund": "Paid."})
    assert turnwire.turn_after(turn.background[0]).reply == "Done."


def test_the_fixture_says_why_a_call_cannot_be_finished(turnwire):
    turnwire.model.says(REFUND, "Soon.", "Sorry.")
    [refund] = turnwire.ask("Hi", agent="billing").background
    with pytest.raises(AssertionError, match="It ended as rejected"):
        turnwire.finish(refund, "Paid.")


def test_the_fixture_leaves_no_background_call_to_the_next_test(turnwire):
    turnwire.model.says(REFUND, "Soon.")
    turn = turnwire.ask("Hi", agent="billing", approve=None)
    turnwire.erase_unfinished()
    assert "erased" in run(turnwire, "inspect", turn.conversation_id).stdout


def test_chat_and_tail_indent_and_name_sub_agents_and_keep_them_out_of_the_reply(turnwire):
    says = turnwire.model.says
    says(call("triage", task="Ask."), "Four days.", agent="manager")
    says(call("research", task="\x1b[2J"), "[red]Four.", agent="triage")
    says(call("read_policy", topic="shipping"), "4", agent="research")
    chat = run(turnwire, "chat", "When?", "--agent", "manager", "--conversation", "nested")
    assert chat.stdout == "Four days.\n"
    assert chat.stderr.splitlines() == [
        '  → triage({"task": "Ask."})',
        '    [triage]  → research({"task": "\\u001b[2J"})',
        '      [research]  → read_policy({"topic": "shipping"})',
        "      [research]  ← read_policy ok: Orders arrive within 4 working days.",
        "    [triage]  ← research ok: 4",
        "  ← triage ok: [red]Four.",
    ]
    tail = run(turnwire, "tail", "nested", "--no-follow").stdout
    assert "nested      [research]  · step 2" in tail


def test_in_chat_a_handoff_outlasts_the_agent_that_was_named(turnwire):
    turnwire.model.says("Hello.", call("transfer_to_billing"), agent="triage")
    turnwire.model.says("Billing here.", "Still billing.", agent="billing")
    chat = run(turnwire, "chat", "--agent", "triage", stdin="Hi\nA refund\nWell?\n")
    assert chat.stdout == "Hello.\nBilling here.\nStill billing.\n"
    assert "billing takes over from triage" in chat.stderr


def test_at_the_prompt_a_background_call_is_decided_and_the_agent_speaks_up(turnwire):
    turnwire.model.says(REFUND, "Soon.", "Patience.", "It is paid.", "Bye.")
    turn = turnwire.ask("Refund it.", agent="billing", approve=None)
    [refund] = turn.background
    options = ["--conversation", turn.conversation_id, "--agent", "billing"]
    with terminal(turnwire, "chat", *options) as type_until:
        type_until("", "An empty line asks again.")
        type_until("Well?\n", "Patience.")
        type_until("\n", "[a]pprove")
        type_until("a\n", "The bank has been asked.")
        type_until("Than", "Than")
        turnwire.finish(refund, "Paid.")
        assert "refund ok: Paid." in type_until("", "It is paid.")
        type_until("ks\n", "Bye.")
    assert turnwire.model.requests[-1]["messages"][-1]["content"] == "Thanks"


def test_inspect_and_approve_show_background_calls_and_scheduled_messages(turnwire, backend):
    turnwire.model.says(call("transfer_to_billing"), REFUND, "Soon.", REFUND, "Again.")
    turn = turnwire.ask("Refund it.", approve=True)
    name = turn.conversation_id
    turnwire.handle(turn.background[0])
    later = datetime.now(UTC) + timedelta(days=1)
    backend.send(Message(conversation_id=name, content="Any\nnews?", not_before=later))
    turnwire.ask("Refund it again.", conversation_id=name, approve=None)

    facts = run(turnwire, "inspect", name).stdout
    for expected in [
        r'background +the deferred result of refund\({"order_id": "A-17"}\).*has been asked\.',
        r"background +approval of refund.*turnwire approve",
        r"warning +.*still pending in the background",
        r"scheduled +.*Any\\nnews\?",
        r"ended +.*completed",
        r"agent +billing, who took over from triage",
    ]:
        assert re.search(f"^{expected}", facts, re.MULTILINE), facts
    assert ", in the background  refund(" in run(turnwire, "approve", "--list").stdout


def test_inspect_shows_what_a_sub_agent_and_the_client_are_waited_for(turnwire, backend):
    turnwire.model.says([call("clerk", task="Refund."), call("locate")], REFUND)
    turn = backend.stream("Hi", conversation_id="tree", agent="manager", client_tools=LOCATE)
    next(event for event in turn if event.type == "approval.requested")
    turn.close()
    facts = run(turnwire, "inspect", "tree").stdout
    backend.cancel("tree")
    assert re.findall(r"^waiting for   (.*?), for", facts, re.MULTILINE) == [
        'the sub-agent clerk({"task": "Refund."})',
        '  [clerk] approval of refund({"order_id": "A-17"})',
        "the client to run locate({})",
    ]


def test_doctor_finds_a_delegate_that_has_a_tools_name(turnwire, tmp_path):
    config = load_config(turnwire.stack.folder.config)
    agents = config.model_dump()["agents"]
    agents["refund"], agents["clerk"]["delegates"] = {"model": "clerk"}, ["refund"]
    write_config(tmp_path, changed(config, agents=agents))
    doctor = command("doctor", cwd=tmp_path, env=turnwire.stack.credentials["generator"])
    assert "agent clerk: 'refund' is both a tool and a delegate" in doctor.stdout


def test_a_delegate_cannot_have_a_handoffs_name():
    agents = {name: {"model": "main"} for name in ("b", "transfer_to_b")}
    agents["a"] = {"model": "main", "handoffs": ["b"], "delegates": ["transfer_to_b"]}
    with pytest.raises(ValueError, match="both a delegate and a handoff"):
        changed(load_config(EXAMPLE / "turnwire.yaml"), agents=agents)


def test_the_fixture_decides_for_any_group_that_a_rule_names(turnwire):
    turnwire.model.says(REFUND, "Done.")
    turn = turnwire.ask("Hi", agent="teller", approve=True, answers={"refund": "Paid."})
    assert [each.status for each in turn.events if each.type == "tool.finished"] == ["ok"]
