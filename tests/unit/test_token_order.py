from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from turnwire import TokensDiscarded
from turnwire.client.streaming import TokenOrder
from turnwire_schemas.events import StepFinished, Token, ToolCalled, ToolFinished, Usage

IDS = {"conversation_id": "c", "request_id": "r"}


def tokens(step, attempt, *texts):
    return [Token(**IDS, step=step, attempt=attempt, index=n, text=t) for n, t in enumerate(texts)]


def finished(step, content):
    now = datetime.now(UTC)
    fields = {"time": now, "started_at": now, "seq": step, "usage": Usage()}
    return StepFinished(**IDS, **fields, step=step, content=content)


def shown(arrivals):
    order, items, text = TokenOrder(), [], {1: "", 2: ""}
    for item in arrivals:
        items += [each for each in order.around(item) if type(each) is not StepFinished]
    for item in items:
        text[item.step] = "" if type(item) is TokensDiscarded else text[item.step] + item.text
    return text


def test_a_new_attempt_discards_the_old_one_at_once():
    old, new = tokens(1, "old", "Bad", " start"), tokens(1, "new", "Good")
    assert shown([old[0], new[0], old[1]]) == {1: "Good", 2: ""}


def test_a_late_reader_gets_the_last_attempt_once_whatever_else_has_arrived_or_will():
    old, new = tokens(2, "old", "Bad", " start"), tokens(2, "new", "We", " open", " at")
    order = TokenOrder()
    items = order.on_token(new[1])
    items += order.catch_up([*tokens(1, "first", "Let me look."), *old, *new[:2]], step=2)
    items += [item for token in (*old, *new) for item in order.on_token(token)]
    assert items == new


@given(st.data())
def test_tokens_add_up_to_each_steps_content_however_they_are_lost_or_delayed(data):
    sent = tokens(1, "a", "Le", "t's") + tokens(1, "b", "Let", " me") + tokens(2, "c", "Ni", "ne")
    arrivals = data.draw(st.lists(st.sampled_from(sent), unique_by=id))
    first, second = sorted(data.draw(st.integers(0, len(arrivals))) for _ in range(2))
    arrivals.insert(second, finished(2, "Nine"))
    arrivals.insert(first, finished(1, "Let me"))
    assert shown(arrivals) == {1: "Let me", 2: "Nine"}


@given(st.data())
def test_each_sub_agents_tokens_add_up_apart_from_the_reply_and_stay_within_its_call(data):
    stamp, sent, calls, steps, ends = IDS | {"time": datetime.now(UTC), "seq": 1}, [], [], [], []
    for name in ("a", "b"):
        mark, call = {"parent_call_id": name, "agent": "sub"}, {"call_id": name, "tool": "sub"}
        pieces = tokens(1, f"old {name}", "Oops") + tokens(1, name, "From ", name)
        sent += [token.model_copy(update=mark) for token in pieces]
        calls.append(ToolCalled(**stamp, **call, arguments={}, executor=""))
        steps.append(finished(1, f"From {name}").model_copy(update=mark))
        ends.append(ToolFinished(**stamp, **call, status="ok", content="", original_bytes=0))
    arrivals = [finished(1, ""), *calls, *steps, *ends, finished(2, "Nine")]
    sent += tokens(2, "c", "Ni", "ne")
    for token in data.draw(st.lists(st.sampled_from(sent), unique_by=id)):
        arrivals.insert(data.draw(st.integers(0, len(arrivals))), token)

    order, texts, at_work = TokenOrder(), {None: "", "a": "", "b": ""}, {None}
    for item in (each for arrival in arrivals for each in order.around(arrival)):
        if item.type in ("tool.called", "tool.finished"):
            at_work ^= {item.call_id}
        elif item.type != "step.finished":
            assert item.parent_call_id in at_work
            before = texts[item.parent_call_id]
            texts[item.parent_call_id] = before + item.text if item.type == "token" else ""
    assert texts == {None: "Nine", "a": "From a", "b": "From b"}
