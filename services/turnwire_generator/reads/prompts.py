"""The prompts of one turn, rebuilt from what its steps stored. Today's configuration has no say."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

from turnwire_generator.conversation import Address, Conversation
from turnwire_generator.conversation.fitting import opens_turn
from turnwire_generator.conversation.prompts import rebuild
from turnwire_generator.conversation.state import MAIN
from turnwire_generator.models.requests import as_sent
from turnwire_generator.pictures import loaded
from turnwire_generator.prompt import (
    AssistantMessage,
    Basis,
    Correction,
    Opening,
    StoredMessage,
    UserMessage,
)
from turnwire_generator.reads.view import PAGE_BYTES, QueryError, View
from turnwire_generator.state.store import Store
from turnwire_generator.values import replace
from turnwire_schemas.prompts import Prompts, PromptsQuery, SentPrompt
from turnwire_schemas.queries import NOT_FOUND

_NO_OPENING = (
    "This turn was stored in format version 1, or given as history or by `append`. Its agent, "
    "instructions, tools, model and window are not kept, so its prompts cannot be rebuilt."
)
_NO_SETUP = "A step's instructions and tools are not stored: its import came without them."


class _Step(NamedTuple):
    thread: str
    place: int
    number: int
    basis: Basis
    state: Literal["answered", "open", "failed"]


def page(view: View, query: PromptsQuery) -> Prompts:
    conversation = view.conversation(query.conversation_id)
    address, store = view.address(query.conversation_id), view.store
    if conversation.incoming:
        raise QueryError(NOT_FOUND, "This conversation is still being copied.")
    index, opening = _turn(store, address, query)
    prompts: list[SentPrompt] = []
    size, following, lacks = 0, None, None if opening else _NO_OPENING
    steps = enumerate(_steps(store, address, conversation, MAIN, index))
    for position, step in islice(steps if opening else (), query.cursor, None):
        if size > PAGE_BYTES:
            following = position
            break
        if prompt := _sent(store, address, step, opening):
            prompts.append(prompt)
            size += len(prompt.encode())
        else:
            lacks = _NO_SETUP
    return Prompts(
        conversation_id=query.conversation_id,
        request_id=opening.request_id if opening else None,
        prompts=prompts,
        lacks=lacks,
        next=following,
        index=index,
    )


def _turn(store: Store, address: Address, query: PromptsQuery) -> tuple[int, Opening | None]:
    """The index of its first message, and what that keeps of its request."""
    is_counted = query.turn is not None and query.index is None
    stored = store.walk(address, MAIN, query.index, backwards=not is_counted)
    turns = ((index, _opening(message)) for index, message, _ in stored if opens_turn(message))
    for number, (index, opening) in enumerate(turns, 1):
        is_named = query.request_id in (None, opening and opening.request_id)
        if number == query.turn if is_counted else is_named:
            return index, opening
    hint = " One stored in format version 1 has no request id." if query.request_id else ""
    raise QueryError(NOT_FOUND, f"No such turn has begun in this conversation.{hint}")


def _opening(message: StoredMessage) -> Opening | None:
    return message.turn if isinstance(message, UserMessage | Correction) else None


def _steps(
    store: Store, address: Address, conversation: Conversation, thread: str, start: int
) -> Iterator[_Step]:
    """Those of the turn that the message at `start` opens."""
    number = 1
    for index, message, _ in store.walk(address, thread, start + 1):
        if opens_turn(message):
            return
        if isinstance(message, AssistantMessage | Correction) and message.step:
            has_failed = isinstance(message, AssistantMessage) and message.failed
            yield _Step(thread, index, number, message.step, "failed" if has_failed else "answered")
            number += 1
        for call in message.calls if isinstance(message, AssistantMessage) else ():
            yield from _steps(store, address, conversation, call.id, 0)
    if (turn := conversation.turns.get(thread)) and turn.basis:
        yield _Step(thread, turn.basis.end, number, turn.basis, "open")


def _sent(
    store: Store, address: Address, step: _Step, opening: Opening | None
) -> SentPrompt | None:
    setup = store.setup(address.client, step.basis.setup)
    if setup is None:
        return None
    read, at = partial(store.messages, address), (step.thread, step.place)
    prompt = rebuild(address, read, at, step.basis, None if step.thread else opening, setup)
    load = partial(store.image, address)
    prompt = replace(prompt, messages=[loaded(each, load) for each in prompt.messages])
    return SentPrompt(
        parent_call_id=step.thread or None,
        step=step.number,
        agent=setup.agent,
        agent_version=setup.agent_version,
        model=setup.model,
        state=step.state,
        request=as_sent(prompt, setup.settings),
    )
