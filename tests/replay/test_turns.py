import pytest

from tests.conversation.driver import HOURS, READ_ONLY, Driver, ids, spec
from tests.conversation.driver import call as made
from tests.conversation.team import Team
from tests.replay.studio import turn
from turnwire_generator.conversation.inputs import ModelFailed
from turnwire_generator.values import replace
from turnwire_ops.testing import call
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.requests import Append

CENTRAL, WEST = call("hours", branch="central"), call("hours", branch="west")
NOTIFY, RENEW = call("notify", to="ann"), call("renew", loan="7")


def verdicts(turns):
    return [each.verdict for each in turns]


def differing(report):
    calls = report.difference.recorded, report.difference.replayed
    return tuple(each and call(each.tool, **each.arguments) for each in calls)


async def test_the_same_calls_get_their_recorded_results_under_the_new_instructions(studio):
    driver = turn(Driver(), [CENTRAL], reply="At nine.")
    (report,) = await studio.replay(driver, CENTRAL, "At 9.", a={"instructions": "Use digits."})
    assert studio.sent() == ["Use digits.", "hi", "", "result of {'branch': 'central'}"]
    assert (report.verdict, report.reply_changed, studio.totals.exit_code) == ("same", True, 0)
    assert (report.recorded.reply, report.replayed.reply) == ("At nine.", "At 9.")
    assert (report.recorded.cost.input_tokens, report.replayed.cost.steps) == (20, 2)
    assert studio.model.requests[-1]["messages"][-1]["tool_call_id"] == driver.calls[0].call_id


async def test_a_turn_that_differs_does_not_spoil_the_next(studio):
    driver = turn(turn(Driver(), [CENTRAL], reply="At nine."), [NOTIFY], content="Tell Ann.")
    first, second = await studio.replay(driver, WEST, NOTIFY, "done")
    assert differing(first) == (CENTRAL, WEST)
    assert (second.verdict, studio.totals.exit_code) == ("same", 1)
    assert studio.sent(1)[-3:] == ["result of {'branch': 'central'}", "At nine.", "Tell Ann."]


@pytest.mark.parametrize(
    ("recorded", "replayed", "difference"),
    [
        ([[CENTRAL, WEST]], [[WEST, CENTRAL]], None),
        ([[CENTRAL, WEST]], [[WEST], [CENTRAL]], None),
        ([[CENTRAL], [WEST]], [[WEST, CENTRAL]], None),
        ([[CENTRAL], [NOTIFY]], [[NOTIFY], [CENTRAL]], (CENTRAL, NOTIFY)),
        ([[NOTIFY, CENTRAL]], [[WEST, NOTIFY]], (CENTRAL, WEST)),
        ([[CENTRAL, WEST]], [[WEST]], (CENTRAL, None)),
        ([[NOTIFY]], [[NOTIFY, NOTIFY]], (None, NOTIFY)),
        ([], [[CENTRAL]], (None, CENTRAL)),
    ],
)
async def test_calls_may_be_grouped_anew_but_not_added_dropped_or_swapped(
    studio, recorded, replayed, difference
):
    (report,) = await studio.replay(turn(Driver(), *recorded), *replayed, "done")
    assert (report.difference and differing(report)) == difference


async def test_calls_in_another_order_each_get_their_own_result(studio):
    await studio.replay(turn(Driver(), [CENTRAL, WEST]), [WEST, CENTRAL], "done")
    assert studio.sent()[-2:] == [f"result of {each.arguments}" for each in (WEST, CENTRAL)]


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"account": "007", "amount": 5.0}, "same"),
        ({"amount": "5", "account": "007", "fast": False}, "same"),
        ({"amount": 5, "account": "007", "fast": True}, "different"),
        ({"amount": 5, "account": "7"}, "different"),
    ],
)
async def test_arguments_are_compared_by_value(studio, arguments, verdict):
    properties = {
        "amount": {"type": "number"},
        "account": {"type": "string"},
        "fast": {"type": "boolean", "default": False},
    }
    driver = Driver(tools=[spec("pay", properties, **READ_ONLY)])
    turn(driver, [call("pay", amount=5, account="007")])
    assert verdicts(await studio.replay(driver, call("pay", **arguments), "done")) == [verdict]


async def test_the_record_answers_for_approvers_and_pins(studio):
    driver = Driver(agent={"pin": {"lib.renew.loan": "loan"}})
    (call_id,) = driver.make(made("renew", loan="7"), context={"loan": "7"})
    driver.decide_on(call_id, "reject", reason="Overdue.")
    driver.reply()
    assert verdicts(await studio.replay(driver, RENEW, "done")) == ["same"]
    assert "Their reason: Overdue." in studio.sent()[-1]


async def test_the_configuration_narrows_the_recorded_tools(studio):
    changes = {"tools": ["lib.hours", "lib.new"], "hooks": {"reply": "lib.check"}}
    (report,) = await studio.replay(turn(Driver(), [NOTIFY]), NOTIFY, a=changes)
    assert studio.offered() == ["hours"]
    assert "Unknown tool 'notify'" in report.difference.problem
    assert studio.totals.notes == [
        "a was not offered lib.new: the export has no such tool.",
        "The hooks of a did not run, so its replies are unhooked.",
    ]


async def test_a_turn_keeps_its_own_instructions_tools_and_schema(studio):
    driver = Driver()
    driver.say(instructions="Be curt.", tools=["lib.h*"], response_schema={"type": "integer"})
    driver.reply("nine")
    driver.reply("9")
    (report,) = await studio.replay(driver, "ten", "10")
    assert (report.verdict, report.recorded.reply, report.replayed.reply) == ("same", "9", "10")
    assert studio.offered() == ["hours"]
    assert studio.sent(0)[0].startswith("Be curt.\n\nWrite your final reply as JSON")
    assert studio.sent(0)[1:] == ["hi"]


async def test_a_search_for_tools_is_not_compared(studio):
    many = [HOURS, *[spec(f"tool_{n}", **READ_ONLY) for n in range(5)]]
    driver = Driver(tools=many, agent={"max_offered_tools": 2, "keywords": {"lib.hours": "open"}})
    turn(driver, [CENTRAL])
    search = call("search_tools", query="open")
    assert verdicts(await studio.replay(driver, search, CENTRAL, "done")) == ["same"]
    assert "You can now call: hours." in studio.sent()


async def test_a_client_tool_gets_its_recorded_result(studio):
    driver, declared = Driver(), {"name": "locate", "parameters": {"type": "object"}}
    (call_id,) = driver.make(made("locate"), client_tools=[declared], tool_choice="required")
    driver.respond(call_id, "Leeds")
    driver.reply()
    assert verdicts(await studio.replay(driver, call("locate"), "done")) == ["same"]
    assert studio.sent()[-1] == "Leeds"


def with_two_sub_agents():
    team = Team()
    threads = team.make(made("research", task="west hours"), made("research", task="central hours"))
    for thread, branch in zip(threads, ("west", "central"), strict=True):
        (call_id,) = team.call_in(thread, made("hours", branch=branch))
        team.result(call_id, f"{branch} opens at nine")
        team.reply("nine", thread=thread)
    team.reply()
    return team


async def test_sub_agents_run_again_though_their_tasks_are_worded_anew(studio):
    tasks = [call("research", task=f"{branch} hours, please") for branch in ("central", "west")]
    replies = tasks, CENTRAL, WEST, "central: 9", "west: 9", "done"
    (report,) = await studio.replay(with_two_sub_agents(), *replies)
    assert report.verdict == "same"
    assert [task.recorded for task in report.changed_tasks] == ["central hours", "west hours"]
    assert studio.sent()[-2:] == ["central: 9", "west: 9"]
    assert report.recorded.cost.steps == report.replayed.cost.steps == 6


async def test_a_sub_agents_call_can_be_the_first_that_differs(studio):
    tasks = [call("research", task=f"{branch} hours") for branch in ("west", "central")]
    (report,) = await studio.replay(with_two_sub_agents(), tasks, WEST, "I do not know.")
    assert (report.difference.agent, differing(report)) == ("research", (CENTRAL, None))


async def test_a_handoff_holds_in_its_turn_and_the_next(studio):
    team = Team()
    team.make(made("transfer_to_billing"))
    team.reply()
    turn(team)
    replies = call("transfer_to_billing"), "done", "done"
    turns = await studio.replay(team, *replies, billing={"instructions": "Bill."})
    assert [(each.agent, each.verdict) for each in turns] == [("a", "same"), ("billing", "same")]
    assert studio.sent(1)[0] == studio.sent(2)[0] == "Bill."
    assert studio.offered() == ["notify", "transfer_to_a"]


async def test_a_background_call_is_pending_and_its_end_is_a_turn(studio):
    driver = Driver(agent={"background_after_s": 0})
    (call_id,) = driver.make(made("renew", loan="7"))
    driver.reply("I have asked.")
    driver.decide_on(call_id)
    driver.result(call_id, "Renewed.")
    driver.reply("It is renewed.")
    assert verdicts(await studio.replay(driver, RENEW, "Asked.", "Renewed.")) == ["same", "same"]
    assert "waits for a person's approval" in studio.sent(1)[-1]
    assert 'its result is "Renewed."' in studio.sent(2)[-1]


def long_talk(**agent):
    small = {"m": {"url": "http://127.0.0.1/v1", "name": "m", "context_tokens": 512}}
    driver = Driver(tools=None)
    driver.configure(agent={"tools": [], **agent}, models=small)
    for number in range(8):
        driver.say(f"{number} {'words ' * 30}")
        while driver.state.turn:
            driver.grant_slot()
            driver.reply("The gist." if driver.state.turn.summarizing else "done")
    return driver


async def test_a_turn_starts_with_the_summary_that_it_had(studio):
    driver = long_talk()
    assert verdicts(await studio.replay(driver, *["done"] * 8)) == ["same"] * 8
    assert any("The gist." in text for text in studio.sent())


async def test_a_summary_that_the_replay_needs_is_made_once(studio):
    turns = await studio.replay(long_talk(summarize=False), *["done"] * 20, a={"summarize": True})
    assert [each.replayed.cost.steps for each in turns] == [1] * 8
    summarized = [event for event in long_talk().events if event.type == "conversation.summarized"]
    assert len(studio.model.requests) == 8 + len(summarized) > 8


async def test_a_turn_that_had_failed_is_compared_as_far_as_it_got(studio):
    driver = Driver()
    driver.result(*driver.make(made("hours", branch="central"), request_id="r"))
    driver.grant_slot()
    driver.feed(ModelFailed("r", 2, Error.of(ErrorCode.MODEL_ERROR, "No.")))
    (report,) = await studio.replay(driver, CENTRAL, NOTIFY)
    assert (report.verdict, report.reason) == (
        "same",
        "Its record ends early, and the replay goes on to notify.",
    )
    assert "model_error" in report.recorded.failure


async def test_a_turn_that_now_fails_differs(studio):
    (report,) = await studio.replay(turn(Driver(), [CENTRAL]), CENTRAL, a={"max_steps": 1})
    assert report.verdict == "different"
    assert report.reason.startswith("It had replied, and now fails with step_limit")


async def test_an_open_turn_is_replayed_up_to_its_open_call(studio):
    driver = Driver()
    assert ids(driver.say() + driver.answer(made("renew", loan="7")))
    (report,) = await studio.replay(driver, RENEW)
    assert report.reason == "Its call of renew was open when it was exported."


async def test_an_agent_that_the_configuration_lacks_is_an_error_unless_another_is_named(studio):
    driver, renamed = turn(Driver(), [CENTRAL]), {"a": None, "b": {"tools": "lib.hours"}}
    (report,) = await studio.replay(driver, **renamed)
    assert (report.verdict, studio.totals.exit_code) == ("error", 2)
    assert "Unknown agent 'a'" in report.reason
    assert verdicts(await studio.replay(driver, CENTRAL, "ok", agent="b", **renamed)) == ["same"]


def as_in_version_1(driver):
    for index, message in driver.stored[""].items():
        lacking = {name: None for name in ("turn", "step") if hasattr(message, name)}
        driver.stored[""][index] = replace(message, **lacking)
    return driver


async def test_a_version_1_turn_says_what_it_lacks_and_alone_does_not_pass(studio):
    driver = as_in_version_1(turn(Driver(), [CENTRAL]))
    (report,) = await studio.replay(driver)
    assert "format version 1" in report.reason
    assert studio.totals.exit_code == 2
    (report,) = await studio.replay(driver, agent="a")
    assert report.reason == "No turn of the export has the schemas of a's tools."


async def test_a_version_1_turn_can_borrow_a_later_turns_tools(studio):
    driver = turn(as_in_version_1(turn(Driver(), [CENTRAL])))
    assert verdicts(await studio.replay(driver, CENTRAL, "ok", "ok", agent="a")) == ["same"] * 2


async def test_appended_messages_are_history_for_the_turns_after_them(studio):
    driver = turn(Driver())
    past = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]
    driver.send(Append(conversation_id="c", messages=past))
    turns = await studio.replay(turn(driver), "done", "done")
    assert (verdicts(turns), studio.totals.exit_code) == (["same", "skipped", "same"], 0)
    assert studio.sent() == ["hi", "done", "Q", "A", "hi"]
