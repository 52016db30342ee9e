"""Which images enter a history, and which of them a prompt shows.

- A bad image fails the message or the append that brings it. In a result it leaves a note, as the
  call has happened. So it does in a `history`, which chat clients send again with each message.
- A hook cannot see an image, so none passes where one is set, unless the agent says so.
- The images of a turn that failed are not shown again, as they may be why it did.
"""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile

from turnwire_generator import pictures
from turnwire_generator.conversation.fitting import turns_of
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.pictures import UnusableImageError, images_of
from turnwire_generator.prompt import AssistantMessage, Picture, StoredMessage
from turnwire_generator.values import replace
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.images import withheld, within
from turnwire_schemas.limits import MAX_IMAGES, MIB
from turnwire_schemas.requests import Append, Message

TURN_FAILED = "[No reply was given: the turn failed"
"""How the last message of such a turn starts."""
UNSCREENED = "the agent has hooks, which see only text (`hooks.allow_images`)"

_MAX_PROMPT_BYTES = 20 * MIB
"""Of images. Hosted APIs refuse a request that is much larger."""
_TILED = re.compile(r"smolvlm", re.IGNORECASE)
_FIXED = re.compile(r"gemma-?3", re.IGNORECASE)
_LEAST_TOKENS, _MOST_TOKENS = 256, 2800


def problem_in(request: Message | Append) -> Error | None:
    if isinstance(request, Message):
        if not (request.images or request.history):
            return None
        checked, others = {"content": request.images}, request.history or []
    else:
        checked = {f"messages.{at}": each.images for at, each in enumerate(request.messages)}
        others = []
    if sum(map(len, [*checked.values(), *[each.images for each in others]])) > MAX_IMAGES:
        return Error.of(ErrorCode.TOO_LARGE, f"A request may hold {MAX_IMAGES} images.")
    for field, urls in checked.items():
        for position, url in enumerate(urls):
            try:
                pictures.measure(url)
            except UnusableImageError as flaw:
                code = ErrorCode.TOO_LARGE if flaw.is_too_large else ErrorCode.INVALID_REQUEST
                return Error.of(code, f"{field}: image {position} cannot be used: {flaw}.")
    return None


def may_pass(t: Transition, agents: Iterable[str], *kinds: str) -> bool:
    """Whether images may go past these agents' hooks of these kinds."""
    every = [agent.hooks for agent in map(t.world.config.agents.get, agents) if agent]
    return all(h.allow_images for h in every if h and any(getattr(h, kind) for kind in kinds))


def of_result(
    t: Transition, text: str, urls: Sequence[str], *, has_hooks: bool
) -> tuple[str, tuple[Picture, ...]]:
    """For a call of the thread in focus. Its agent's hooks apply, and those of the agents above."""
    text, urls = within(text, urls, t.world.config.kafka.limits.request)
    if has_hooks:
        turns = t.conversation.turns
        agents = [turns[name].ticket.agent for name in (t.focus, *t.ancestors())]
        agents += filter(None, [t.turn.next_agent])
        # Hooks may also come with the ticket, from an agent that is no longer at hand.
        if not (_has_result_hooks(t, agents) and may_pass(t, agents, "result")):
            return withheld(text, urls, UNSCREENED), ()
    return pictures.usable(text, urls)


def _has_result_hooks(t: Transition, agents: list[str]) -> bool:
    known = [*map(t.world.config.agents.get, agents)]
    return all(known) and any(agent and agent.hooks and agent.hooks.result for agent in known)


def for_model(history: list[StoredMessage], settings: JsonObject) -> list[StoredMessage]:
    """The history with the images that may be shown, each with its cost to this model."""
    shown: list[StoredMessage] = []
    for turn in turns_of(history):
        if any(type(m) is AssistantMessage and _tells_of_failure(m) for m in turn):
            turn = pictures.only_latest(turn, 0, "its turn failed")
        shown += turn
    sizes = [each.size for message in shown for each in images_of(message)][::-1]
    fitting = [*takewhile(lambda total: total <= _MAX_PROMPT_BYTES, accumulate(sizes[:MAX_IMAGES]))]
    return [
        pictures.changed(message, lambda each: replace(each, tokens=_tokens(each, settings)))
        for message in pictures.only_latest(shown, len(fitting), "there are too many later ones")
    ]


def _tells_of_failure(message: AssistantMessage) -> bool:
    return message.failed and message.content.startswith(TURN_FAILED)


def _tokens(image: Picture, settings: JsonObject) -> int:
    """An estimate, as for text. It never takes the whole window: that is for the server to say."""
    if not settings.get("vision", True):
        return 0
    name = f"{settings.get('name')} {settings.get('local')}"
    short, long = sorted((image.width, image.height))
    if _TILED.search(name):  # Four tiles along the longer side, whatever its size, and a thumbnail.
        tokens = 67 * (4 * math.ceil(4 * short / long) + 1)
    elif _FIXED.search(name):
        tokens = _LEAST_TOKENS
    else:  # One for each square of 32 pixels, as LFM2.5-VL has it.
        tokens = min(max(short * long // 32**2, _LEAST_TOKENS), _MOST_TOKENS)
    return min(tokens, (settings.get("context_tokens") or 2 * tokens) // 2)
