import pytest

from tests.conversation.driver import Driver, brief, call, ids, spec
from turnwire_generator.conversation.approval_rules import BadRuleError

REFUND = spec("refund", {"amount": {}}, needs_approval=False)
LARGE = {"tool": "lib.refund", "when": "args.amount > 100"}
HUGE = {"tool": "lib.*", "when": "args.amount > 1000", "approvers": "finance"}
EARLIER = "calls.filter(c, c.tool == 'refund' && c.args.amount > 0).map(c, c.args.amount)"
TOTAL = f"sum({EARLIER} + [args.amount]) > 100"


def shop(*rules, tool=REFUND, **agent):
    return Driver(tools=[tool], agent={"require_approval": list(rules), **agent})


def refund(amount):
    return call("refund", amount=amount)


def fate(events):
    return [kind for kind in brief(events) if kind != "step.finished"]


@pytest.mark.parametrize(
    ("amount", "asks"),
    [(100, False), (99.5, False), (100.01, True), ("5", True), (None, True), (10**30, True)],
)
def test_a_rule_asks_for_approval_if_it_holds_or_cannot_be_evaluated(amount, asks):
    driver = shop(LARGE)
    driver.say()
    assert fate(driver.answer(refund(amount))) == ["approval.requested" if asks else "tool.called"]


def test_a_rule_sees_the_whole_context():
    driver = shop({"tool": "lib.refund", "when": "context.tier != 'gold'"})
    driver.make(refund(1), context={"tier": "gold"})
    assert len(driver.calls) == 1


@pytest.mark.parametrize(
    "when", ["args.amount >", "arg.amount > 1", "1 + 1", TOTAL.replace("refund", "lib.refund")]
)
def test_a_rule_that_cannot_be_compiled_is_refused_with_its_key(when):
    with pytest.raises(BadRuleError, match=r"^agents\.a\.require_approval\.1\.when: "):
        shop(LARGE, {"tool": "lib.refund", "when": when})


def test_a_rule_that_does_not_hold_takes_nothing_from_what_a_tool_declares():
    driver = shop(HUGE, tool=spec("refund", {"amount": {}}))
    driver.make(refund(1))
    assert (driver.events[-1].reason, driver.events[-1].approvers) == ("declared", None)


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_only_a_member_of_a_group_of_each_rule_decides(decision):
    driver = shop(LARGE | {"approvers": ["desk", "leads"]}, HUGE)
    (call_id,) = driver.make(refund(5000))
    assert driver.events[-1].approvers == ["desk", "leads", "finance"]
    for groups in ([], ["desk"], ["finance"]):
        refused = driver.decide_on(call_id, decision, groups=groups)
        assert brief(refused) == ["request.rejected forbidden"]
    assert driver.decide_on(call_id, decision, groups=["leads", "finance"])[0].type.startswith(
        "tool."
    )


def test_an_edit_is_judged_by_the_rules_again():
    driver = shop(LARGE, HUGE)
    (call_id,) = driver.make(refund(450))
    assert "finance" in driver.decide_on(call_id, arguments={"amount": 4999})[0].error.message
    driver.decide_on(call_id)
    assert [each.arguments for each in driver.calls] == [{"amount": 450}]


def test_a_rule_can_forbid_edits_of_the_calls_that_it_holds_for_and_into_them():
    driver = shop(LARGE, HUGE | {"editable": False})
    large, huge = driver.make(refund(450), refund(5000))
    assert [event.editable for event in driver.events[-2:]] == [True, False]
    for call_id, amount in ((huge, 1), (large, 2000)):
        refused = driver.decide_on(call_id, arguments={"amount": amount}, groups=["finance"])
        assert "forbids editing" in refused[0].error.message
    driver.decide_on(huge, arguments={"amount": 5000.0}, groups=["finance"])
    assert len(driver.calls) == 1


def test_a_rule_that_was_added_during_the_wait_holds():
    driver = shop(LARGE)
    (call_id,) = driver.make(refund(5000))
    driver.configure(agent={"require_approval": [LARGE, HUGE]})
    driver.announce(REFUND)
    assert brief(driver.decide_on(call_id)) == ["request.rejected forbidden"]


def test_many_small_calls_do_not_slip_under_a_limit():
    driver = shop({"tool": "lib.refund", "when": TOTAL})
    driver.say()
    events = driver.answer(refund(60), refund(60), refund(30))
    assert fate(events) == ["tool.called", "approval.requested", "approval.requested"]
    first, second, third = ids(events)
    driver.result(first), driver.decide_on(second, "reject")
    driver.decide_on(third, arguments={"amount": 10}), driver.result(third)
    assert fate(driver.answer(refund(30), refund(1))) == ["tool.called", "approval.requested"]


def test_a_later_call_raises_what_an_edit_needs_but_not_what_an_approval_does():
    driver = shop("lib.refund", {"tool": "lib.refund", "when": TOTAL, "approvers": "finance"})
    first, _ = driver.make(refund(60), refund(60))
    assert brief(driver.decide_on(first, arguments={"amount": 90})) == [
        "request.rejected forbidden"
    ]
    assert brief(driver.decide_on(first)) == ["tool.called"]


def test_rules_count_the_calls_of_the_whole_tree():
    driver, rules = Driver(), [{"tool": "lib.refund", "when": TOTAL}]
    agent = {"model": "m", "tools": ["lib.*"], "require_approval": rules}
    driver.configure(agents={"a": agent | {"delegates": ["b"]}, "b": agent})
    driver.announce(REFUND)
    driver.make(refund(60), call("b", task="Refund."))
    assert fate(driver.answer(refund(60))) == ["approval.requested"]


def test_a_negative_amount_does_not_make_room_under_the_documented_limit():
    driver = shop({"tool": "lib.refund", "when": TOTAL})
    driver.say()
    assert fate(driver.answer(refund(-5000), refund(5000)))[1] == "approval.requested"


def test_a_call_that_has_left_its_turn_cannot_be_edited_past_a_rule_on_the_turns_calls():
    driver = shop("lib.refund", {"tool": "lib.refund", "when": TOTAL}, background_after_s=0)
    (call_id,) = driver.make(refund(10))
    assert brief(driver.decide_on(call_id, arguments={"amount": 90})) == [
        "request.rejected forbidden"
    ]
    assert brief(driver.decide_on(call_id)) == ["tool.called"]
