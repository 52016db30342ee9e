"""Finds, in what is stored, the earlier call that a waiting one may repeat."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from turnwire_generator.conversation import Address, Conversation
from turnwire_generator.conversation.state import MAIN, Turn
from turnwire_generator.conversation.waits import ForApproval, OpenCall
from turnwire_generator.prompt import AssistantMessage, Correction, StoredMessage
from turnwire_generator.state.store import Store
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import AFTER_PREFIX
from turnwire_schemas.repeats import EarlierCall, likeliest
from turnwire_schemas.requests import Message

_MAX_LOOKED_BACK = 200
"""In messages."""
_OUTCOME = re.compile(
    r"(?:The outcome of the earlier call to (?P<tool>\S+) \((?P<id>\S+)\) is now known"
    r"|The background call (?P<moved>\S+) .*? has ended\. Let the user know)"
    r'\. Its status is (?P<status>\w+), and its result \w+ (?P<result>".*)',
    re.DOTALL,
)
"""A note to the model is all that is stored of a late result, or of a background call's."""


def earlier_call(
    store: Store, address: Address, conversation: Conversation, turn: Turn, call: OpenCall
) -> EarlierCall | None:
    """The one that it names, one of its tool that is unknown, or one that has ended meanwhile."""
    wait = call.wait
    assert isinstance(wait, ForApproval)
    unknown = [u for u in conversation.unknown_outcomes if u.tool == call.tool and u.fingerprint]
    found = {each.call_id: EarlierCall(call_id=each.call_id) for each in unknown}
    if named := wait.earlier_call_id:
        status = "pending" if wait.reason == "pending" else "outcome_unknown"
        found[named] = EarlierCall(call_id=named, status=status, in_background=status == "pending")
    stored = islice(store.walk(address, MAIN, None, backwards=True), _MAX_LOOKED_BACK)
    messages = (message for _, message, _ in stored)
    since = [*_back_to(messages, {call.id, turn.ticket.parent_call_id})]
    ended = [*_outcomes([*_queued_notes(store, address, conversation), *_notes(since)], call.tool)]
    if not (found or ended):
        return None
    arguments = _arguments([*since, *messages])
    arguments |= {c.id: c.arguments for each in conversation.turns.values() for c in each.calls}
    for each in ended:
        did_the_same = each.status == "ok" and arguments.get(each.call_id) == call.arguments
        if not each.in_background or did_the_same or each.call_id == named:
            found[each.call_id] = each
    likely = likeliest(found.values())
    return likely and likely.model_copy(update={"arguments": arguments.get(likely.call_id)})


def _back_to(messages: Iterator[StoredMessage], call_ids: set[str]) -> Iterator[StoredMessage]:
    for message in messages:
        yield message
        if not call_ids.isdisjoint(_arguments([message])):
            return


def _arguments(messages: list[StoredMessage]) -> dict[str, JsonObject]:
    calls = (call for each in messages if isinstance(each, AssistantMessage) for call in each.calls)
    return {call.id: call.arguments for call in calls}


def _notes(messages: list[StoredMessage]) -> Iterator[tuple[str, str]]:
    """Each with the id of the turn that it opens, if any."""
    for message in messages:
        if isinstance(message, Correction):
            yield message.turn.request_id if message.turn else "", message.content


def _queued_notes(
    store: Store, address: Address, conversation: Conversation
) -> Iterator[tuple[str, str]]:
    for queued in conversation.queue:
        request = queued.ticket.ended_call_id and store.queued(address, queued.number).request
        if isinstance(request, Message):
            yield queued.ticket.request_id, request.content


def _outcomes(notes: Iterable[tuple[str, str]], tool: str) -> Iterator[EarlierCall]:
    for request_id, note in notes:
        told = _OUTCOME.match(note)
        if told and tool in (told["tool"], told["moved"]) and (told["id"] or request_id):
            yield EarlierCall(
                call_id=told["id"] or request_id.removeprefix(AFTER_PREFIX),
                status=told["status"],
                content=None if told["status"] == "outcome_unknown" else _unquoted(told["result"]),
                in_background=bool(told["moved"]),
            )


def _unquoted(result: str) -> str:
    try:
        return str(json.loads(result))
    except ValueError:  # It was cut short.
        return result[1:]
