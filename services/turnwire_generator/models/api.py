"""What the two server APIs have in common: a request goes out, and deltas come back."""

import json
from collections.abc import Sequence
from typing import Protocol, TypeVar

import msgspec
from yarl import URL

from turnwire_generator.dialects import Chat
from turnwire_generator.models.errors import ModelError
from turnwire_generator.models.needs import Needs
from turnwire_generator.prompt import Prompt, TokenCounts
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import ErrorCode

T = TypeVar("T")


class CallPart(msgspec.Struct):
    """A call that the server's own parser read, or a fragment of one."""

    name: str
    arguments: str
    index: int | None = None
    """Fragments with one index belong together."""
    id: str | None = None
    extras: JsonObject | None = None


class Delta(msgspec.Struct):
    """A piece of a response, or all of it."""

    text: str = ""
    reasoning: str = ""
    """What the server's own parser took out of the text."""
    calls: Sequence[CallPart] = ()
    extras: JsonObject | None = None
    """The message's other fields."""
    finish_reason: str | None = None
    tokens: TokenCounts | None = None
    is_last: bool = False
    """The stream says that it is complete, even if it gave no reason."""
    may_hold_reasoning: bool = False
    """It comes from a server that leaves reasoning in the text, unless a flag says otherwise."""
    cuts_silently: bool = False
    """It comes from a server that would not have refused a prompt that is too long."""


class Api(Protocol):
    """One server API's requests and responses. It does no I/O."""

    def endpoint(self, base: URL) -> URL: ...

    def request(
        self, prompt: Prompt, chat: Chat, needs: Needs, *, limit: int | None, stream: bool
    ) -> JsonObject:
        """Build a request's body. `limit` is the most tokens that the model may write."""
        ...

    def read_body(self, body: bytes) -> Delta:
        """Read a response that was not streamed."""
        ...

    def read_line(self, line: bytes) -> Delta | None:
        """Read one line of a stream, which may hold nothing of interest."""
        ...


def with_sampling(own: JsonObject, asked: JsonObject | None) -> JsonObject:
    """Put a request's settings over the model's. Its stops add to those that end a turn."""
    if not asked:
        return own
    merged, kept = own | asked, own.get("stop") or []
    if "stop" in asked:
        stops = [*([kept] if isinstance(kept, str) else kept), *asked["stop"]]
        merged["stop"] = [*dict.fromkeys(stops)]
        if not stops:  # On Ollama, an empty list would replace the Modelfile's.
            del merged["stop"]
    return merged


def decode(decoder: msgspec.json.Decoder[T], data: bytes) -> T:
    try:
        try:
            return decoder.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # A token can end inside a character. Only the slower decoder lets that through.
            loose: T = msgspec.convert(json.loads(data.decode(errors="replace")), decoder.type)
            return loose
    except msgspec.ValidationError as error:
        raise wrong_shape(error) from None
    except (ValueError, RecursionError):
        message = "The model server's answer is not valid JSON."
        raise ModelError(ErrorCode.MODEL_UNAVAILABLE, message) from None


def wrong_shape(error: msgspec.ValidationError) -> ModelError:
    message = f"The model server's answer has the wrong shape ({error}). Check `api` and `url`."
    return ModelError(ErrorCode.MODEL_ERROR, message)


def arguments_text(arguments: object) -> str:
    """Servers send a call's arguments as JSON text or as an object."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments)
