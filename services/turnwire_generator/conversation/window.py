"""The part of the history that the model is shown.

Messages that did not fit are not read again, so a step costs no more as the history grows.
That holds only while the room stays the same: a larger model gets them back.
"""

from itertools import takewhile

from turnwire_generator.conversation.transition import Transition
from turnwire_generator.prompt import StoredMessage, SystemMessage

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
    model = t.world.config.models[t.agent.model]
    instructions = (len(t.agent.instructions) + len(t.turn.instructions or "")) // _ALIKE_CHARS
    return f"{t.turn.ticket.agent} {model.name} {model.context_tokens} {instructions}"
