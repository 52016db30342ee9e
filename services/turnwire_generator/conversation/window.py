"""The part of the history that the model is shown.

Messages that did not fit are not read again, so a step costs no more as the history grows.
That holds only while the room stays the same: a larger model gets them back. Where the room is
not configured, the server may have gained some, so each day and each new owner tries again.
"""

from itertools import takewhile

from turnwire_generator.conversation.transition import Transition
from turnwire_generator.prompt import StoredMessage, SystemMessage
from turnwire_schemas.config import DAY_S

_ALIKE_CHARS = 1024
"""Instructions that differ in length by less than about this leave the same room."""


def read(t: Transition) -> list[StoredMessage]:
    archive, conversation = t.world.archive, t.conversation
    if conversation.window_start and conversation.window_for == _room(t):
        latest = archive.messages(t.address, conversation.window_start, conversation.length)
        return archive.messages(t.address, 0, conversation.preamble) + latest
    history = archive.messages(t.address, 0, conversation.length)
    count = len([*takewhile(lambda message: type(message) is SystemMessage, history)])
    if conversation.window_start or conversation.preamble != count:
        t.update(window_start=0, window_for="", preamble=count)
    return history


def move(t: Transition, omitted: int) -> int:
    """Leave `omitted` more messages out from now on. Return how many are left out in all."""
    preamble = t.conversation.preamble
    start = (t.conversation.window_start or preamble) + omitted
    if omitted:
        t.update(window_start=start, window_for=_room(t))
    return start - preamble


def _room(t: Transition) -> str:
    model, turn = t.world.config.models[t.agent.model], t.turn
    window = model.context_tokens or f"{t.now // DAY_S} {t.world.owned_since}"
    instructions = f"{t.agent.instructions}{turn.instructions}{turn.response_schema}"
    output = model.sampling.get("max_tokens")
    return f"{turn.ticket.agent} {model.name} {window} {output} {len(instructions) // _ALIKE_CHARS}"
