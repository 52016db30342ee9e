"""`turnwire approve`"""

import asyncio
import getpass
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from cyclopts import Parameter

from turnwire import Approval, KafkaSettings, SetupError, TurnError
from turnwire.client import reading
from turnwire.client.connection import Connection
from turnwire.client.feed import Feed, read_event
from turnwire.runtime import kafka
from turnwire_ops.access import DEFAULT_ACCESS, AccessOptions
from turnwire_ops.records import partitions_of
from turnwire_ops.talk import decisions
from turnwire_ops.talk.calls import Calls, PendingApproval
from turnwire_ops.talk.reading import PATIENCE_S, go_by_events
from turnwire_ops.talk.view import describe
from turnwire_ops.talk.wording import all_of, asker, clock, fate
from turnwire_ops.terminal import err, line, out, spelled
from turnwire_schemas.base import JsonObject
from turnwire_schemas.queries import MAX_LIMIT, ApprovalsQuery

CONFIRM_TIMEOUT_S = 30
_RECENT_EVENTS = 1000
"""How many of each partition are read, to say what became of a call that no longer waits."""


def approve(
    call_id: str | None = None,
    /,
    *,
    only_list: Annotated[bool, Parameter(name="--list")] = False,
    reject: bool = False,
    reason: str | None = None,
    arguments: str | None = None,
    by: str | None = None,
    group: Annotated[list[str] | None, Parameter(consume_multiple=False)] = None,
    client: str | None = None,
    access: AccessOptions = DEFAULT_ACCESS,
) -> None:
    """Decide on the calls that wait for a person. The exit code is 1 if a decision did not apply.

    It is also 1 if no generator confirmed one within 30 s. At a terminal, whatever was typed before
    a question appeared is dropped. Piped lines answer the questions in order, so a script should
    name the call instead.

    Args:
        call_id: Approve this call. Without it, you are asked about each one.
        only_list: Only list them.
        reject: Reject the call instead.
        reason: Why it is rejected. The model reads this.
        arguments: A JSON object to run the call with, in place of the model's arguments.
        by: Who decided. By default, your login name.
        group: A group that you belong to, for a rule that names `approvers`. It can be repeated.
        client: The client whose calls to decide on.
    """
    if (reject or arguments) and (only_list or not call_id):
        raise SetupError("--reject and --arguments need a call's id, and no --list.")
    if (reason and not reject) or (arguments and reject):
        raise SetupError("--reason goes with --reject, and --arguments without it.")
    by, groups = by or getpass.getuser(), group or []
    decision: JsonObject = {
        "decision": "reject" if reject else "approve",
        "reason": reason,
        "by": by,
        "groups": groups,
    }
    if arguments is not None:
        decision["arguments"] = decisions.json_object(arguments, what="--arguments")
    settings = access.client(client)
    if only_list:
        asyncio.run(_list(settings))
        return
    if call_id:
        work = _decide_one(settings, call_id, decision)
    else:
        work = _ask_about_each(settings, by, groups)
    sys.exit(0 if asyncio.run(work) else 1)


@asynccontextmanager
async def _following(
    settings: KafkaSettings, calls: Calls, call_id: str | None = None
) -> AsyncIterator[Connection]:
    """Give `calls` the waiting calls, or that one, and then new events until the block ends."""

    async def read(batches: AsyncIterator[list[kafka.KafkaRecord]]) -> None:
        async for records in batches:
            for event in filter(None, map(read_event, records)):
                calls.apply(event)

    async def read_the_last(count: int) -> None:
        for partition, end in reader.ends.items():
            reader.consumer.seek(partition, max(0, end - count))
        await read(reader.catch_up())

    query = ApprovalsQuery(call_id=call_id, limit=MAX_LIMIT)
    partitions = await partitions_of(settings, settings.names.events(settings.client))
    async with (
        Connection(settings, Feed()) as client,
        kafka.Reader.open(settings, partitions, from_end=True) as reader,
    ):
        try:
            stored = await reading.approvals(client, query, whole=True, timeout_s=PATIENCE_S)
        except (SetupError, TurnError) as failure:
            go_by_events(failure)
            await read_the_last(sys.maxsize)
        else:
            for each in stored.approvals:
                calls.recall(each)
            if call_id and not stored.approvals:
                await read_the_last(_RECENT_EVENTS)
        following = asyncio.create_task(read(reader.follow()))
        try:
            yield client
        finally:
            following.cancel()


async def _list(settings: KafkaSettings) -> None:
    async with _following(settings, calls := Calls()):
        for call in calls.waiting.values():
            notes = [
                _origin(call),
                asker(call.request) + all_of(call.request),
                calls.warning(call.request),
            ]
            out.print(line("  ".join(filter(None, notes))))


async def _decide_one(settings: KafkaSettings, call_id: str, decision: JsonObject) -> bool:
    calls = Calls(keep=call_id)
    async with _following(settings, calls, call_id) as client:
        if (call := calls.kept) is None:
            raise SetupError(f"No call {call_id!r} is waiting. See `turnwire approve --list`.")
        if call.ending:
            err.print(line(f"No call {call_id!r} is waiting. {fate(call.request, call.ending)}"))
            return False
        decisions.show(calls, call)
        return await _submit(
            client,
            calls,
            call,
            Approval(conversation_id=call.request.conversation_id, call_id=call_id, **decision),
        )


async def _ask_about_each(settings: KafkaSettings, by: str, groups: list[str]) -> bool:
    async with _following(settings, calls := Calls()) as client:
        if not calls.waiting:
            err.print("No call is waiting.")
        applied = True
        for call in list(calls.waiting.values()):
            err.print(line(_origin(call), "dim"))
            if approval := await decisions.ask(calls, call, by=by):
                vouched = approval.model_copy(update={"groups": groups})
                applied &= await _submit(client, calls, call, vouched)
        return applied


async def _submit(
    client: Connection, calls: Calls, call: PendingApproval, approval: Approval
) -> bool:
    try:
        async with asyncio.timeout(CONFIRM_TIMEOUT_S):
            applied = await decisions.submit(client, calls, call, approval)
    except TimeoutError:
        err.print(
            "Still not confirmed. If Kafka has the decision, it counts once a generator runs, "
            "unless the call has ended first. `turnwire tail --from-start` shows what became of it."
        )
        return False
    if applied and call.ending:
        out.print(describe(call.ending))
    return applied


def _origin(call: PendingApproval) -> str:
    request = call.request
    until = f"until {clock(request.expires_at)}"
    until += ", in the background" if call.is_in_background else ""
    until += f", for {spelled(', '.join(request.approvers))}" if request.approvers else ""
    return f"{request.call_id}  {spelled(request.conversation_id)}  {until}"
