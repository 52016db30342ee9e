"""Keeps a consumer's cost from growing with its quiet partitions.

aiokafka names every partition in every fetch, and the broker answers for each. In a fetch session
the broker remembers them, so both sides name only what has changed. After anything but a clean
answer, the next fetch names them all again and starts a new session.

An answer then says nothing of a quiet partition, so the consumer's `highwater` and
`last_stable_offset` can stay unset.
"""

import asyncio
import time
from collections import defaultdict
from typing import Any

from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest

Wanted = tuple[int, int, int]
"""A partition's number, the offset to read from, and the most bytes to return."""

_PAUSE_A_PARTITION_S = 20e-6
"""aiokafka and the broker still look at each partition for each fetch, so wide ones are paced."""
_SHORTEST_PAUSE_S = 0.001
_LAST_EPOCH = 2**31 - 1


def use_sessions(client: AIOKafkaClient) -> None:
    send, sessions = client.send, defaultdict[int, FetchSession](FetchSession)

    async def send_in_session(node: int, request: object, **options: object) -> object:
        if not isinstance(request, FetchRequest):
            return await send(node, request, **options)
        count = sum([len(partitions) for _, partitions in request.topics])
        if count == 1:  # There is nothing to gain, and a broker has room for few sessions.
            return await send(node, request, **options)
        session = sessions[node]
        pause_s = session.answered_at + count * _PAUSE_A_PARTITION_S - time.monotonic()
        if pause_s > _SHORTEST_PAUSE_S:
            await asyncio.sleep(pause_s)
        shortened = session.shorten(request)
        response = await send(node, shortened, **options)
        session.note_answer(shortened, response)
        return response

    client.send = send_in_session


class _SessionFetch(FetchRequest):  # type: ignore[misc]
    def __init__(self, whole: FetchRequest, held: dict[str, set[Wanted]], **session: int) -> None:
        self.wanted = {topic: set(partitions) for topic, partitions in whole.topics}
        changed, forgotten = [], []
        for topic, partitions in whole.topics:
            if self.wanted[topic] != (known := held.get(topic, set())):
                changed.append((topic, [each for each in partitions if each not in known]))
        for topic, known in held.items():
            if known != (wanted := self.wanted.get(topic, set())):
                forgotten.append((topic, [*_numbers(known) - _numbers(wanted)]))
        self.__dict__.update(whole.__dict__, _topics=_without_empty(changed))
        self._session = {**session, "forgotten_topics_data": _without_empty(forgotten)}

    def build(self, request_struct_class: Any) -> Any:
        """A version from before sessions leaves these fields out."""
        fields = super().build(request_struct_class)
        fields.__dict__.update(self._session)
        return fields


class FetchSession:
    """With one broker. It is valid only from a clean answer until the next request is made."""

    def __init__(self) -> None:
        self.answered_at = 0.0
        self._id = self._epoch = 0
        self._held: dict[str, set[Wanted]] = {}

    def shorten(self, whole: FetchRequest) -> _SessionFetch:
        """Epoch 0 closes the session that it names, and asks for a new one."""
        held, self._held = self._held, {}
        self._epoch = self._epoch % _LAST_EPOCH + 1 if held else 0
        return _SessionFetch(whole, held, session_id=self._id, session_epoch=self._epoch)

    def note_answer(self, request: _SessionFetch, response: Any) -> None:
        self.answered_at = time.monotonic()
        if getattr(response, "session_id", 0) and not response.error_code:
            self._id, self._held = response.session_id, request.wanted


def _numbers(partitions: set[Wanted]) -> set[int]:
    return {number for number, _, _ in partitions}


def _without_empty(topics: list[tuple[str, list[Any]]]) -> list[tuple[str, list[Any]]]:
    return [(topic, partitions) for topic, partitions in topics if partitions]
