"""Erases many conversations."""

from collections.abc import Sequence
from functools import partial

from turnwire.client import new_id
from turnwire.errors import TurnError
from turnwire_ops.transfer.progress import Counter
from turnwire_ops.transfer.sending import Requests
from turnwire_schemas.requests import Erase


async def start_erasing(requests: Requests, ids: Sequence[str], counter: Counter) -> None:
    for each in ids:
        await requests.start(partial(_erase, requests, each, counter))


async def _erase(requests: Requests, conversation_id: str, counter: Counter) -> None:
    request_id = new_id()
    request = Erase(conversation_id=conversation_id, request_id=request_id)
    if error := await requests.ask(conversation_id, request_id, [request.encode()]):
        raise TurnError(error)
    counter.add()
