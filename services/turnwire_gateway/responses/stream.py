"""A response as server-sent events.

A piece of text takes one sequence number for each of its characters. So the numbers do not depend
on how the text was cut into pieces, and any replica can carry on after any of them.
"""

from collections.abc import Iterator

from pydantic_core import to_json

from turnwire.errors import TurnError
from turnwire_gateway import sse
from turnwire_gateway.fronts.leg import Leg
from turnwire_gateway.responses import answers
from turnwire_gateway.responses.answers import ResponseObject
from turnwire_schemas.base import JsonObject


class Stream:
    def __init__(self, leg: Leg, head: ResponseObject, *, after: int = -1) -> None:
        self._leg, self._head, self._after = leg, head, after
        self._number = -1
        self._part = {"item_id": leg.place.id("msg"), "output_index": 0, "content_index": 0}

    async def frames(self) -> sse.Frames:
        yield self._event("created", response=self._head) + self._event(
            "in_progress", response=self._head
        )
        pieces = list[str]()
        try:
            async for piece in self._leg.text():
                yield (b"" if pieces else self._open_message()) + self._delta(piece)
                pieces.append(piece)
        except TurnError as failure:
            failed = self._head.model_copy(update={"status": "failed", "error": failure.error})
            yield self._failed(failed)
        else:
            yield b"".join(self._end(answers.standing(self._head, self._leg, "".join(pieces))))

    def _open_message(self) -> bytes:
        item = answers.message_item(self._leg, "", "in_progress")
        added = self._event("output_item.added", output_index=0, item=item)
        return added + self._event("content_part.added", **self._part, part=answers.text_part(""))

    def _delta(self, piece: str) -> bytes:
        unread = piece[max(self._after - self._number, 0) :]
        self._number += len(piece) - 1
        return self._event("output_text.delta", **self._part, delta=unread, logprobs=[])

    def _end(self, response: ResponseObject) -> Iterator[bytes]:
        for index, item in enumerate(response.output):
            if item["type"] == "message":
                [part] = item["content"]
                yield self._event("output_text.done", **self._part, text=part["text"], logprobs=[])
                yield self._event("content_part.done", **self._part, part=part)
            else:
                yield from self._call(index, item)
            yield self._event("output_item.done", output_index=index, item=item)
        if response.status in ("failed", "cancelled"):  # The protocol has no event for the latter.
            yield self._failed(response)
        else:
            yield self._event(response.status, response=response)

    def _failed(self, response: ResponseObject) -> bytes:
        """Text that was cut short is not stored, so the reader may be past this event's number."""
        self._number = max(self._number, self._after)
        return self._event("failed", response=response)

    def _call(self, index: int, item: JsonObject) -> Iterator[bytes]:
        if item["type"] != "function_call":
            yield self._event("output_item.added", output_index=index, item=item)
            return
        empty = item | {"arguments": "", "status": "in_progress"}
        where, arguments = {"item_id": item["id"], "output_index": index}, item["arguments"]
        yield self._event("output_item.added", output_index=index, item=empty)
        yield self._event("function_call_arguments.delta", **where, delta=arguments)
        done = {"name": item["name"], "arguments": arguments}
        yield self._event("function_call_arguments.done", **where, **done)

    def _event(self, kind: str, /, **fields: object) -> bytes:
        self._number += 1
        if self._number <= self._after:
            return b""
        head = {"type": (name := f"response.{kind}"), "sequence_number": self._number}
        return sse.frame(to_json(head | fields), name=name)
