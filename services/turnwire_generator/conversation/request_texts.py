"""The texts that a request writes into the history, and the hooks that they must pass."""

from collections.abc import Sequence

from turnwire_generator.conversation import handoffs, hooks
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
    if not isinstance(request, Message):
        return hooks.on_messages(t, hooks.any_agent(t))
    every = hooks.on_messages(t, [handoffs.agent_for(t, ticket, request)])
    return [hook for hook in every if request.history or not hook.only_results]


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
