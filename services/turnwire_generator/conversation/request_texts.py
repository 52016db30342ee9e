"""The texts that a request writes into the history, and the hooks that they must pass."""

from collections.abc import Sequence

from turnwire_generator.conversation import handoffs, hooks, images
from turnwire_generator.conversation.screening import Hook, Text
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.transition import Transition
from turnwire_schemas.history import Entry
from turnwire_schemas.requests import Append, Import, Message, PastMessage

Written = Message | Append | Import


def hooks_for(t: Transition, ticket: Ticket, request: Written) -> list[Hook]:
    """A background call's turn has none: the result that it tells of has passed its own."""
    if not t.world.catalogs.hooks or ticket.ended_call_id:
        return []
    every = hooks.on_messages(t, _agents(t, ticket, request))
    has_earlier = not isinstance(request, Message) or request.history
    return [hook for hook in every if has_earlier or not hook.only_results]


def lets_images_in(t: Transition, ticket: Ticket, request: Written, role: str) -> bool:
    kinds = ("message", "result") if role == "tool" else ("message",)
    return images.may_pass(t, _agents(t, ticket, request), *kinds)


def has_barred_image(t: Transition, ticket: Ticket, request: Written) -> bool:
    """Those of a `history` do not count: they are left out instead."""
    if isinstance(request, Message):
        roles = {"user"} if request.images else set()
    else:
        roles = {each.role for each in _earlier(request)[1] if each.images}
    return not all(lets_images_in(t, ticket, request, role) for role in roles)


def _agents(t: Transition, ticket: Ticket, request: Written) -> list[str]:
    if isinstance(request, Message):
        return hooks.with_handoffs(t, [handoffs.agent_for(t, ticket, request)])
    return hooks.with_handoffs(t, hooks.any_agent(t))


def texts_of(request: Written) -> list[Text]:
    texts = [
        Text("result" if each.role == "tool" else "history", each.content or "")
        for each in _earlier(request)[1]
    ]
    return [*texts, Text("message", request.content)] if isinstance(request, Message) else texts


def with_texts(request: Written, texts: Sequence[Text]) -> Written:
    field, earlier = _earlier(request)
    changes: dict[str, object] = {}
    if earlier:
        changes[field] = [
            each.model_copy(update={"content": text.content}) if each.content else each
            for each, text in zip(earlier, texts, strict=False)
        ]
    if isinstance(request, Message):
        changes["content"] = texts[-1].content
    return request.model_copy(update=changes)


def _earlier(request: Written) -> tuple[str, Sequence[PastMessage | Entry]]:
    if isinstance(request, Message):
        return "history", request.history or []
    if isinstance(request, Append):
        return "messages", request.messages
    return "entries", request.entries
