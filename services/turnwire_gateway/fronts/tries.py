"""Finds the turn that an earlier try of a request began, so that its tools do not run twice."""

import time
from sqlite3 import Connection

from turnwire.client import new_id
from turnwire_gateway.fronts.dialogue import Dialogue
from turnwire_gateway.fronts.ids import Place
from turnwire_gateway.fronts.run import digest
from turnwire_gateway.index import turns

_RETRIED_WITHIN_S = 660
"""OpenAI's clients give a try 10 minutes."""
_HINT_CHARS = 6
_ENDINGS = {"turn.completed", "turn.failed", "turn.cancelled"}


def new_key(dialogue: Dialogue) -> str:
    """Two callers may begin alike, so it is random, but for a hint by which a retry finds it."""
    return dialogue.digest[:_HINT_CHARS] + new_id()[_HINT_CHARS:]


def first_key(db: Connection, client: str, prefix: str, dialogue: Dialogue) -> str | None:
    """That of the latest conversation that this request began, if it must not run again."""
    hint, since = prefix + dialogue.digest[:_HINT_CHARS], time.time() - _RETRIED_WITHIN_S
    for name in turns.begun_with(db, client, hint, since):
        if story := turns.story(db, client, name, dialogue.terms.request_id(dialogue.digest)):
            is_open = not story & _ENDINGS
            return name.removeprefix(prefix) if is_open or "tool.called" in story else None
    return None


def unique_after(previous: Place, dialogue: Dialogue, number: int = 0) -> str:
    """Names a turn that follows a response. Asking anew for the same thing takes a new number."""
    return digest([previous, dialogue.digest, number])


def fork_key(source: str, unique: str) -> str:
    return digest([source, unique])


def current_unique(
    db: Connection, client: str, prefix: str, previous: Place, dialogue: Dialogue, is_retry: bool
) -> str:
    """That of the latest turn for this request, or the next if it asks for a new one."""
    source, number, latest = prefix + previous.key, 0, set[str]()
    while True:
        unique = unique_after(previous, dialogue, number)
        request_id, fork = dialogue.terms.request_id(unique), prefix + fork_key(source, unique)
        story = turns.story(db, client, fork, request_id)
        if not (story := story or turns.story(db, client, source, request_id)):
            break
        number, latest = number + 1, story
    came_to_something = bool(latest & {"turn.completed", "tool.called"})
    if latest and (not latest & _ENDINGS or (is_retry and came_to_something)):
        return unique_after(previous, dialogue, number - 1)
    return unique
