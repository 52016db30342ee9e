"""Records as a release stored them. The samples never change: a new version gets a new file."""

import json
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from turnwire_generator.conversation import Address
from turnwire_generator.conversation.state import (
    FORMAT_VERSION,
    Conversation,
    Queued,
    Thread,
    UnknownOutcome,
)
from turnwire_generator.prompt import (
    AssistantMessage,
    Basis,
    Correction,
    Opening,
    StoredMessage,
    UserMessage,
)
from turnwire_generator.state import formats
from turnwire_generator.state.cache import Cache
from turnwire_generator.state.store import Store
from turnwire_schemas.calls import Call, Catalog, Claim, Result
from turnwire_schemas.events import EVENT_TYPES

ANN = Address("default", "ann")


def stored(topic):
    lines = (Path(__file__).parent / "stored/v1.jsonl").read_text().splitlines()
    return [(r["key"], r["value"]) for r in map(json.loads, lines) if r["topic"] == topic]


def test_a_version_1_conversation_opens_whole():
    state = {key: json.dumps(value).encode() for key, value in stored("state")}
    checkpoint = msgspec.json.decode(state.pop("checkpoint"), type=formats.Checkpoint)
    with closing(Cache(None)) as cache:
        for key, value in state.items():
            slot, _, conversation = key.partition("/")
            cache.write([formats.row(conversation.encode(), slot, value, 0)])
        store = Store(cache)
        conversation = store.conversation(ANN)
        assert list(store.open_conversations()) == [ANN]
        assert [type(message).__name__ for message in store.messages(ANN, "", 0, 8)] == [
            "SystemMessage",
            "UserMessage",
            "AssistantMessage",
            "ToolMessage",
            "AssistantMessage",
            "UserMessage",
            "AssistantMessage",
        ]
        assert store.seen(ANN, "first").outcome.type == "turn.completed"
        assert store.queued(ANN, conversation.queue[0].number).request.content == "And then?"
        upgrade = dict(store.begin_commit(save=True))
        assert (upgrade[b"doubts/default/ann"], len(upgrade)) == (None, 3)
        assert Store(cache).conversation(ANN) == conversation
    head = json.loads(formats.encode(replace(conversation, queue=(), unknown_outcomes=())))
    released = json.loads(state["head/default/ann"])
    (call,), (released_call,) = head["turn"].pop("calls"), released["turn"].pop("calls")
    wait = call.pop("wait")
    assert (wait.pop("type"), released_call.pop("awaits_approval")) == ("approval", True)
    assert (head, call | wait) == (released | {"version": 2}, released_call)
    assert (conversation.unknown_outcomes[0].tool, checkpoint.partitions) == ("charge_slowly", 2)


def test_a_field_that_this_release_does_not_know_is_never_dropped():
    with closing(Cache(None)) as cache:
        cache.write([formats.row(b"default/ann", "head", b'{"version":2,"seq":1,"colour":"u"}', 0)])
        with pytest.raises(msgspec.ValidationError, match="unknown field `colour`"):
            Store(cache).conversation(ANN)


@pytest.mark.parametrize(
    ("message", "value"),
    [
        (UserMessage("Hi", Opening("r", 0)), '{"type":"user","content":"Hi","t":["r",0]}'),
        (AssistantMessage("", step=Basis("a", 9, 0, 2)), '{"type":"assistant","s":["a",9,0,2]}'),
        (
            Correction("No", turn=Opening("r", 1, ""), step=Basis("a", tools=())),
            '{"type":"correction","content":"No","t":["r",1,""],"s":["a",0,0,0,[]]}',
        ),
    ],
)
def test_a_message_is_stored_up_to_its_last_field_that_is_set(message, value):
    assert formats.encode_message(message).decode() == value
    assert msgspec.json.decode(value, type=StoredMessage) == message


def test_a_longer_array_than_this_release_knows_is_never_cut():
    step = [*msgspec.structs.astuple(Basis("a")), "more"]
    with pytest.raises(msgspec.ValidationError, match="at most length"):
        msgspec.json.decode(json.dumps({"type": "assistant", "s": step}), type=StoredMessage)


def test_a_version_1_forwarded_request_opens():
    ((_, value),) = stored("forwarded")
    address, arrival = formats.decode_arrival(json.dumps(value).encode())
    assert (address, arrival.ticket.request_id) == (ANN, "third")


def test_a_stored_request_that_this_release_would_refuse_opens_as_a_refusal():
    ((_, value),) = stored("forwarded")
    value["request"]["response_schema"] = {"type": 5}
    _, arrival = formats.decode_arrival(json.dumps(value).encode())
    assert (arrival.request.error.code, arrival.request.is_message) == ("invalid_request", True)


def test_version_1_public_records_lose_no_field():
    kinds = EVENT_TYPES | {"call": Call, "result": Result, "claim": Claim, "catalog": Catalog}
    for topic in ("events", "calls", "results", "claims", "catalog"):
        assert stored(topic)
        for _, value in stored(topic):
            record = kinds[value["type"]].model_validate(value)
            assert record.model_dump(mode="json", exclude_unset=True) == value


def test_a_change_to_what_is_stored_comes_with_a_new_format_version():
    """Once a version is released, its file stays as it is."""
    kinds = Conversation, Queued, Thread, UnknownOutcome, StoredMessage, formats.Checkpoint
    _, schemas = msgspec.json.schema_components(kinds)
    fields = {name: sorted(schema.get("properties", ())) for name, schema in schemas.items()}
    fields |= {array.__name__: list(array.__struct_fields__) for array in (Basis, Opening)}
    known = Path(__file__).parent / f"stored/v{FORMAT_VERSION}-fields.json"
    assert fields == json.loads(known.read_text())
