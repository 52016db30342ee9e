from functools import partial

import pytest

from tests.conversation.driver import ADDRESS, brief, call, comparable, ids
from tests.conversation.team import Team
from tests.conversation.test_summaries import Chat
from turnwire_generator.conversation import portable
from turnwire_generator.conversation.inputs import ApplyFailed
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.history import Entry, Head
from turnwire_schemas.requests import Append, Erase, Fork, Import

NOTIFY = call("notify", to="ann")
BROKEN = Error.of(ErrorCode.INTERNAL, "It broke.")


def ask_for_copy(source, fork, **fields):
    """Return the parts that the source sends back."""
    fork.send(Fork(conversation_id="c", source="s", **fields))
    state, before = source.state, len(source.forwarded)
    assert source.feed(fork.forwarded[-1]) == [] and source.state is state
    return source.forwarded[before:]


def forked(source, fork=None, **fields):
    fork = fork or Team(a={"tools": ["lib.*"]})
    for part in ask_for_copy(source, fork, **fields):
        fork.feed(part)
    return fork


def exported(source):
    load = partial(source.image, ADDRESS)
    entries = [portable.entry_of(*each, load) for each in source.everything(ADDRESS)]
    head, setups = portable.head_of(source.state), [*map(dict, source.setups.values())]
    record = Import(conversation_id="c", digest="d", setups=setups, entries=entries, head=head)
    return Import.model_validate_json(record.encode())


def part(number, *, is_last=False, digest="d"):
    entries = [Entry(index=number, role="user", content=f"SECRET {number}")]
    head = Head(length=number + 1) if is_last else None
    return Import(conversation_id="c", digest=digest, part=number, entries=entries, head=head)


def eventful():
    team = Team(a={"tools": ["lib.*"]})
    past = [{"role": "system", "content": "Be brief."}]
    team.delegate(request_id="first", user="ann", history=past, client_tools=[{"name": "locate"}])
    team.reply("found"), team.reply(""), team.reply("one")
    team.send(Append(conversation_id="c", messages=[{"role": "assistant", "content": "added"}]))
    team.say(request_id="second", tools=["transfer_to_billing"])
    team.answer(call("transfer_to_billing")), team.reply("two")
    return team


def test_a_fork_and_an_import_go_on_with_the_sources_very_prompts_and_run_nothing():
    source, imported = eventful(), Team(a={"tools": ["lib.*"]})
    fork = forked(source)
    assert brief(imported.send(exported(source))) == ["conversation.imported"]
    assert (brief(fork.events), fork.events[0].user) == (["conversation.forked"], "ann")
    for each in (source, fork, imported):
        each.say(request_id="next")
    for copy in (fork, imported):
        assert comparable(copy.prompt()) == comparable(source.prompt())
        assert [*map(comparable, copy.rebuilt())] == [*map(comparable, source.rebuilt())]
        assert copy.dispatched == []


def test_a_fork_through_a_turn_ends_with_it_and_has_the_agent_of_that_time():
    fork = forked(eventful(), through="first")
    assert fork.say()[0].agent == "a"
    assert [message.content for message in fork.prompt().messages[-2:]] == ["one", "hi"]
    assert len(fork.histories) == 1


def test_a_fork_has_the_summaries_that_cover_only_its_own_turns():
    chat = Chat()
    chat.open(request_id="first"), chat.reply(), chat.fill(), chat.reply("notes"), chat.reply()
    assert forked(chat).state.summarized == chat.state.summarized > 0
    assert forked(chat, through="first").state.summarized == 0


def test_a_fork_leaves_the_open_turn_behind_and_takes_unknown_outcomes_along():
    source = Team(a={"tools": ["lib.*"], "background_after_s": 0})
    source.make(NOTIFY), source.wait(13), source.reply()
    source.make(call("renew", loan="L-1")), source.reply()
    source.make(call("hours"), context={"member": 1})
    fork = forked(source)
    fork.say()
    assert "No result will come for renew" in fork.prompt().messages[-2].content
    events = fork.answer(NOTIFY, call("renew", loan="L-1"))
    assert [event.reason for event in events[1:]] == ["outcome_unknown"] * 2
    assert fork.result(source.calls[0].call_id) == []


def test_messages_wait_for_a_fork_that_comes_in_several_parts():
    source, fork = Team(), Team()
    for _ in range(4):
        source.say("x" * 300_000), source.reply()
    *first, last = ask_for_copy(source, fork, request_id="f")
    assert len(first) > 3
    assert brief(fork.say()) == ["message.queued"]
    assert [event for each in first for event in fork.feed(each)] == []
    repeat = Fork(conversation_id="c", source="s", request_id="f")
    assert fork.send(repeat)[0].ended is False
    assert brief(fork.feed(last)) == ["conversation.forked", "turn.started"]
    assert (fork.send(repeat)[0].ended, fork.feed(last)) == (True, [])


@pytest.mark.parametrize(
    ("through", "cause"),
    [(None, "holds nothing"), ("other", "no such turn"), ("open", "not ended")],
)
def test_a_fork_that_cannot_be_made_fails_with_the_messages_that_waited_for_it(through, cause):
    source, fork = Team(), Team()
    if through:
        source.make(call("hours"), request_id="open")
    (refusal,) = ask_for_copy(source, fork, through=through)
    fork.say()
    events = fork.feed(refusal)
    assert brief(events) == ["request.rejected not_applicable", "turn.failed not_applicable"]
    assert cause in events[0].error.message and fork.state.is_idle


def test_a_part_that_cannot_be_stored_fails_its_fork():
    fork = Team()
    (whole,) = ask_for_copy(eventful(), fork)
    assert brief(fork.feed(whole.refused(BROKEN))) == ["request.rejected internal"]


def test_a_conversation_that_holds_something_is_not_overwritten():
    team = eventful()
    for request in (Fork(conversation_id="c", source="s"), part(0, is_last=True)):
        assert "something else" in team.send(request)[0].error.message


def test_an_import_makes_open_calls_unknown_outcomes_and_ends_their_turn():
    source, copy = Team(a={"tools": ["lib.*"]}), Team(a={"tools": ["lib.*"]})
    *_, child = source.make(call("hours"), call("renew"), call("research", task="Tell Ann."))
    source.call_in(child, NOTIFY), source.say("queued")
    copy.send(exported(source))
    assert copy.state.is_idle and copy.dispatched == []
    copy.say()
    results = copy.prompt().messages[2:5]
    assert all("not known whether" in result.content for result in results)
    assert brief(copy.answer(NOTIFY, call("hours")))[1:] == ["approval.requested", "tool.called"]


def test_an_import_can_be_sent_again_from_its_start_and_then_changes_nothing():
    team = Team()
    assert brief(team.send(part(1))) == ["request.rejected not_applicable"]
    assert team.send(part(0)) == team.send(part(0)) == []
    assert "part 1 is missing" in team.send(part(2))[0].error.message
    assert "something else" in team.send(part(0, digest="other"))[0].error.message
    assert brief(team.send(part(1, is_last=True))) == ["conversation.imported"]
    assert team.send(part(0)) == []
    assert brief(team.send(part(1, is_last=True))) == ["request.repeated"]


@pytest.mark.parametrize(
    "end",
    [
        lambda team: team.wait(601),
        lambda team: team.send(Erase(conversation_id="c")),
        lambda team: team.feed(ApplyFailed(BROKEN)),
    ],
)
def test_nothing_stays_of_an_import_that_never_became_whole(end):
    team = Team()
    team.send(part(0))
    assert end(team)[0].type == "request.rejected"
    assert team.state.is_idle and not team.leaks()


def test_an_import_passes_the_message_hooks_ahead_of_a_message_that_waits_for_it():
    team = Team(billing={"hooks": {"message": "other.mask"}})
    (
        team.send(part(0)),
        team.say(),
        team.send(part(1, is_last=True)),
        team.send(part(1, is_last=True)),
    )
    assert brief(team.pass_hooks()) == ["conversation.imported", "turn.started"]
    team.reply()
    assert brief(team.pass_hooks()) == ["request.repeated"]
    assert team.history[1].content == "*** 1" and not team.leaks()


def test_an_import_that_a_hook_refuses_is_not_stored():
    team = Team(a={"hooks": {"message": "other.mask"}})
    team.send(part(0)), team.send(part(1, is_last=True)), team.verdict()
    assert ids(events := team.verdict(refusal="No.")) == []
    assert (brief(events), team.history) == (["request.rejected blocked"], {})


def test_a_copy_and_a_scheduled_message_never_lose_each_other():
    team = Team()
    team.send(part(0)), team.say(not_before=team.in_seconds(9999), user="ann")
    assert team.state.user == "ann"
    assert brief(team.wait(601))[-1] == "turn.failed not_applicable"
    team.say(not_before=team.in_seconds(9999))
    assert "something else" in team.send(part(0))[0].error.message


def test_a_conversation_whose_only_turn_is_open_cannot_be_forked():
    source = Team()
    source.say()
    assert "only turn" in forked(source).events[0].error.message
