"""A page of a conversation's history."""

from functools import partial

from turnwire_generator.conversation import Conversation, portable
from turnwire_generator.conversation.hooks import may_show
from turnwire_generator.conversation.state import MAIN, Queued
from turnwire_generator.conversation.transition import moment
from turnwire_generator.reads.view import PAGE_BYTES, QueryError, View
from turnwire_schemas.history import SUMMARIES, Entry, Head, QueuedRequest
from turnwire_schemas.queries import NOT_FOUND, History, HistoryQuery, ImageQuery, StoredImage
from turnwire_schemas.requests import Message


def page(view: View, query: HistoryQuery) -> History:
    conversation = view.conversation(query.conversation_id)
    address, thread = view.address(query.conversation_id), query.thread
    if thread not in (MAIN, SUMMARIES) and not view.store.has_thread(address, thread):
        raise QueryError(NOT_FOUND, "thread: no sub-agent of this conversation took that call.")
    entries: list[Entry] = []
    size, following = 0, None
    # The parts of a copy that is not whole may yet be deleted.
    stored = view.store.walk(address, thread, query.cursor, backwards=query.from_end)
    for index, message, stored_bytes in () if conversation.incoming else stored:
        if len(entries) == query.limit or size > PAGE_BYTES:
            following = index
            break
        entries.append(
            portable.entry_of(thread, index, message, partial(view.store.image, address))
        )
        size += stored_bytes
    entries.sort(key=lambda entry: entry.index)
    others = [call.id for entry in entries for call in entry.calls]
    others += [SUMMARIES] if thread == MAIN else []
    return History(
        conversation_id=query.conversation_id,
        seq=conversation.seq,
        head=head_of(view, query.conversation_id, conversation),
        entries=entries,
        threads=[other for other in others if other and view.store.has_thread(address, other)],
        next=following,
    )


def image(view: View, query: ImageQuery) -> StoredImage:
    if url := view.store.image(view.address(query.conversation_id), query.image):
        return StoredImage(url=url)
    raise QueryError(NOT_FOUND, "This conversation has no such image, or was erased.")


def head_of(view: View, conversation_id: str, conversation: Conversation) -> Head:
    """With its queued and scheduled requests."""
    waiting = [each for each in (*conversation.queue, *conversation.scheduled) if not each.is_part]
    queued = [_queued(view, conversation_id, conversation, each) for each in waiting]
    return portable.head_of(conversation).model_copy(update={"queued": queued})


def _queued(view: View, name: str, conversation: Conversation, queued: Queued) -> QueuedRequest:
    ticket, request = queued.ticket, view.store.queued(view.address(name), queued.number).request
    content = None
    if isinstance(request, Message) and may_show(view.config, conversation, ticket):
        content = request.content
    return QueuedRequest(
        request_id=ticket.request_id,
        type="note" if ticket.ended_call_id else request.type,
        content=content,
        not_before=moment(ticket.not_before) if ticket.not_before else None,
    )
