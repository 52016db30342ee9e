"""`turnwire conversations` and `turnwire history`"""

from collections.abc import Iterator
from typing import Annotated

from cyclopts import Parameter

from turnwire import Client, Entry, History, StoredConversation
from turnwire_ops.access import DEFAULT_ACCESS, AccessOptions
from turnwire_ops.talk.reading import read
from turnwire_ops.talk.wording import clock, exact
from turnwire_ops.terminal import line, out, plain, spelled
from turnwire_schemas.base import Record

AsJson = Annotated[bool, Parameter(name="--json")]
_PAGE = 200


def conversations(
    *,
    user: str | None = None,
    prefix: str = "",
    as_json: AsJson = False,
    client: str | None = None,
    access: AccessOptions = DEFAULT_ACCESS,
) -> None:
    """List a client's stored conversations, the most recently active first.

    Args:
        user: Only this end user's.
        prefix: Only those whose id starts with this.
        as_json: Print each as a line of JSON.
        client: The client that they belong to.
    """

    async def show(reader: Client) -> None:
        cursor = None
        while True:
            page = await reader.conversations(user=user, prefix=prefix, limit=_PAGE, cursor=cursor)
            for each in page.conversations:
                if as_json:
                    _print_json(each)
                else:
                    out.print(line(_summary(each)))
            if (cursor := page.next) is None:
                return

    read(access.client(client), show)


def history(
    conversation_id: str,
    /,
    *,
    thread: str = "",
    as_json: AsJson = False,
    client: str | None = None,
    access: AccessOptions = DEFAULT_ACCESS,
) -> None:
    """Print a conversation's stored messages, however old. The exit code is 1 if it has none.

    Args:
        conversation_id: The conversation.
        thread: A sub-agent's history, by its call's id, or `summary` for the summaries.
        as_json: Print it as one JSON object.
        client: The client that it belongs to.
    """
    found = read(access.client(client), lambda each: each.history(conversation_id, thread=thread))
    if as_json:
        _print_json(found)
        return
    for label, text in _rows(found):
        out.print(plain(f"{label:<11}" + text.replace("\n", "\n" + " " * 11)))


def _summary(each: StoredConversation) -> str:
    facts = [spelled(each.conversation_id), clock(each.updated_at), each.state]
    return "  ".join(filter(None, [*facts, each.user and spelled(each.user), each.preview]))


def _rows(found: History) -> Iterator[tuple[str, str]]:
    for entry in found.entries:
        yield from _said(entry)
    for call in found.head.open_calls:
        yield "open", f"{spelled(call.tool)} {call.id}"
    for each in found.head.queued:
        text = f"({each.type})" if each.content is None else each.content
        if each.not_before:
            yield "scheduled", f"for {clock(each.not_before)}: {text}"
        else:
            yield "queued", text
    for thread in found.threads:
        yield "see also", f"--thread {thread}"


def _said(entry: Entry) -> Iterator[tuple[str, str]]:
    if entry.content or not entry.calls:
        yield entry.role, f"{spelled(entry.tool)}: {entry.content}" if entry.tool else entry.content
    for call in entry.calls:
        yield "call", f"{spelled(call.name)}({exact(call.arguments)}) {spelled(call.id)}"


def _print_json(record: Record) -> None:
    print(spelled(record.encode().decode()))
