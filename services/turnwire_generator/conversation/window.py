"""The part of the history that the model is shown.

`fitting` cuts a history down to a size, and `room` searches for the size, one refusal at a time.

`summaries` keeps the gist of what makes way. Messages that did not fit are not read again,
so a step costs no more as the history grows.
That holds only while the room stays the same: a larger model gets them back. Where the room is
not configured, the server may have gained some, so each day and each new owner tries again.
"""

from functools import partial

from turnwire_generator.conversation.fitting import preamble_of
from turnwire_generator.conversation.room import Search, crowded_out
from turnwire_generator.conversation.state import Finding, Fitted
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.prompt import Answer, Prompt, StoredMessage, TokenCounts
from turnwire_generator.values import replace
from turnwire_schemas.config import DAY_S
from turnwire_schemas.history import SUMMARIES

_MAX_REPEATS = 2
"""How often an answer that had too little room is asked for again: each is paid for."""
_WHOLE = Fitted()
_ALIKE_CHARS = 1024
"""Instructions that differ in length by less than about this leave the same room."""


def read(t: Transition) -> list[StoredMessage]:
    thread, stored = t.thread, partial(t.world.archive.messages, t.address)
    if thread.window_start and thread.window_for != _room(t):
        t.thread = thread = replace(thread, window_start=0, window_for="")
    if start := thread.window_start or thread.summarized:
        at = thread.summarized
        summary = stored(SUMMARIES, at, at + 1) if at else []
        return stored(t.focus, 0, thread.preamble) + summary + stored(t.focus, start, thread.length)
    history = stored(t.focus, 0, thread.length)
    if thread.preamble != (count := len(preamble_of(history))):
        t.thread = replace(thread, preamble=count)
    return history


def search(t: Transition, prompt: Prompt) -> Search | None:
    """Work out what should fit of `prompt`. Return None if there is no sign of a limit."""
    if not (t.model.context_tokens or t.thread.finding or t.turn.fitted):
        return None
    found = _search(t, prompt)
    _keep(t, found)
    return found


def shrink(t: Transition, prompt: Prompt, stated: int | None = None) -> bool:
    """Have `search` give less of `prompt` than it last did, if there is less to give."""
    search = _search(t, prompt)
    can_shrink = search.shrink(stated)
    if can_shrink:
        _keep(t, search)
    return can_shrink


def had_too_little_room(t: Transition, answer: Answer) -> bool:
    return (
        answer.finish_reason == "length"
        and crowded_out(answer.tokens, t.model.output_limit(t.tokens_left))
        and len((t.turn.fitted or _WHOLE).cramped) < _MAX_REPEATS
    )


def discard(t: Transition, answer: Answer) -> None:
    fitted = t.turn.fitted or _WHOLE
    t.turn = replace(t.turn, fitted=replace(fitted, cramped=(*fitted.cramped, answer.tokens)))


def end_step(t: Transition, answer: Answer) -> tuple[int, TokenCounts]:
    """Move the window on. Return how many messages the step left out, and what it cost in all."""
    thread, fitted = t.thread, t.turn.fitted or _WHOLE
    start = thread.first_shown + fitted.omitted
    if fitted.omitted:
        t.thread = replace(t.thread, window_start=start, window_for=_room(t))
    if t.turn.fitted:
        t.turn = replace(t.turn, fitted=None)
    # Where less of the prompt did not help, the window was not what cut the answer.
    if fitted.finding != thread.finding and len(fitted.cramped) < _MAX_REPEATS:
        t.thread = replace(t.thread, finding=fitted.finding)
    omitted = start - (thread.summarized or thread.preamble) + fitted.set_aside
    return omitted, sum(fitted.cramped, answer.tokens)


def _search(t: Transition, prompt: Prompt) -> Search:
    fitted, earlier = t.turn.fitted or _WHOLE, t.thread.finding
    return Search(
        prompt,
        t.model.context_tokens,
        t.model.output_limit(),
        earlier if _holds(t, earlier) else None,
        fitted if _holds(t, fitted.finding) else _WHOLE,
    )


def _keep(t: Transition, search: Search) -> None:
    finding, cramped = search.finding(), (t.turn.fitted or _WHOLE).cramped
    finding = finding and replace(finding, found_for=_searcher(t))
    fitted = Fitted(search.fit.omitted, search.fit.set_aside, finding, search.refusals, cramped)
    if fitted != (t.turn.fitted or _WHOLE):
        t.turn = replace(t.turn, fitted=fitted)


def _holds(t: Transition, finding: Finding | None) -> bool:
    return finding is not None and finding.found_for == _searcher(t)


def _searcher(t: Transition) -> str:
    return f"{t.model_name} {t.world.owned_since}"


def _room(t: Transition) -> str:
    model, turn = t.model, t.turn
    window = model.context_tokens or f"{t.now // DAY_S} {t.world.owned_since}"
    instructions = f"{t.agent.instructions}{turn.instructions}{turn.response_schema}"
    output = model.sampling.get("max_tokens")
    return f"{turn.ticket.agent} {model.name} {window} {output} {len(instructions) // _ALIKE_CHARS}"
