"""What a request to one of OpenAI's APIs says, whichever shape it came in."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from turnwire_gateway.errors import RefusalError
from turnwire_gateway.fronts.ids import Place, Terms
from turnwire_gateway.fronts.run import digest
from turnwire_schemas.base import JsonObject
from turnwire_schemas.messages import PastMessage
from turnwire_schemas.requests import Message

_GO_ON = PastMessage(role="user", content="Go on.")
"""Starts a turn where the caller has only results to add, and no open turn can take them."""
_NO_RESULT = "[No result was given.]"
_DIGEST_CHARS = 6


@dataclass(frozen=True)
class Dialogue:
    messages: list[PastMessage]
    fields: JsonObject
    """Those of a `Message` that the request's options give."""
    one_call: bool
    bars_tools: bool
    """The caller will run no more tools, which leaving them out does not say."""
    previous: Place | None = None
    """The response that `messages` follow."""
    decisions: dict[Place, JsonObject] = field(default_factory=dict)

    @cached_property
    def said(self) -> list[PastMessage]:
        return [message for message in self.messages if message.role != "system"]

    @cached_property
    def news(self) -> list[PastMessage]:
        """What follows the agent's last message."""
        return [*takewhile(lambda message: message.role != "assistant", self.said[::-1])][::-1]

    @cached_property
    def results(self) -> dict[Place, PastMessage]:
        places = [(Place.named_by(m.tool_call_id), m) for m in self.news if m.role == "tool"]
        return {place: message for place, message in places if place}

    @cached_property
    def questions(self) -> list[PastMessage]:
        return [message for message in self.news if message.role == "user"]

    @cached_property
    def call(self) -> Place | None:
        """A call of the pause that the request comes back to, whether or not it answers it."""
        last = self.said[: len(self.said) - len(self.news)][-1:]
        made = [Place.named_by(call.id) for message in last for call in message.tool_calls or []]
        places = filter(None, [*self.results, *self.decisions, *made])
        return next((place for place in places if place.is_a_call), None)

    @cached_property
    def instructions(self) -> str | None:
        return instructions_in(self.messages)

    @cached_property
    def terms(self) -> Terms:
        agent, tools, schema = map(self.fields.get, ("agent", "client_tools", "response_schema"))
        parts = agent, self.instructions, tools, schema
        digests = ["" if part is None else digest(part, _DIGEST_CHARS) for part in parts]
        return Terms(*digests, *["1"] * self.one_call)

    @cached_property
    def digest(self) -> str:
        return digest([self.messages, self.fields, self.one_call])

    def check(self) -> None:
        last = self.news[-1] if self.news else None
        if not (self.decisions or (last and (last.role == "tool" or last.content))):
            problem = "The last message must be a user's, and not be empty, or a call's result."
            raise RefusalError("invalid_request", problem)
        for message in self.news:
            if (place := Place.named_by(message.tool_call_id)) and message != self.results.get(
                place, message
            ):
                problem = f"The call {message.tool_call_id!r} has two different results."
                raise RefusalError("invalid_request", problem)
        if self.decisions and self.questions:
            problem = "Send `mcp_approval_response` with no new message, and that one afterwards."
            raise RefusalError("invalid_request", problem)

    def message(
        self, conversation_id: str, unique: str, question: PastMessage, **fields: object
    ) -> Message:
        own: JsonObject = {
            "conversation_id": conversation_id,
            "request_id": self.terms.request_id(unique),
            "instructions": self.instructions,
        }
        return Message.model_validate(self.fields | own | content_of(question) | fields)


def split(said: list[PastMessage]) -> tuple[list[PastMessage], PastMessage]:
    """The messages that go before a turn, and the one that starts it."""
    *earlier, last = said if said and said[-1].role == "user" else [*said, _GO_ON]
    return _with_every_result(earlier), last


def as_one(said: list[PastMessage]) -> list[PastMessage]:
    """Several messages of the user's become one, which a conversation takes whole or not at all."""
    if len(said) < 2 or any(message.role != "user" for message in said):
        return said
    content = "\n\n".join(message.content for message in said if message.content)
    images = dict.fromkeys(image for message in said for image in message.images)
    return [PastMessage(role="user", content=content, images=[*images])]


def instructions_in(messages: list[PastMessage]) -> str | None:
    return "\n\n".join(m.content for m in messages if m.role == "system" and m.content) or None


def content_of(message: PastMessage) -> JsonObject:
    return {"content": message.content or "", "images": message.images}


def _with_every_result(messages: list[PastMessage]) -> list[PastMessage]:
    """A caller may have left calls unanswered and gone on, which no history can hold."""
    answered, whole = {message.tool_call_id for message in messages}, []
    for message in messages:
        left = [call.id for call in message.tool_calls or [] if call.id not in answered]
        results = [
            PastMessage(role="tool", tool_call_id=call_id, content=_NO_RESULT)
            for call_id in filter(Place.named_by, left)
        ]
        whole += [message, *results]
    return whole
