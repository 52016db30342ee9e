"""The ids that OpenAI's clients hand back. They say all that the next request needs to know."""

import re
from typing import NamedTuple, Self

_PLACE = re.compile(r"(call|fc|mcpr|msg|resp)_tw([0-9a-f]{24})_([1-9][0-9]{0,14})")


class Place(NamedTuple):
    """An event: that of a call, or the one after which a response begins."""

    key: str
    """The conversation's id, less its protocol's prefix."""
    seq: int
    is_a_call: bool = False

    @classmethod
    def named_by(cls, name: str | None) -> Self | None:
        """None for an id that Turnwire did not make."""
        found = _PLACE.fullmatch(name or "")
        return cls(found[2], int(found[3]), found[1] not in ("msg", "resp")) if found else None

    def id(self, kind: str) -> str:
        return f"{kind}_tw{self.key}_{self.seq}"


class Terms(NamedTuple):
    """Short digests of what a turn was started with. They are kept in its `request_id`."""

    agent: str = ""
    instructions: str = ""
    tools: str = ""
    schema: str = ""
    one_call: str = ""
    """Not empty if the caller takes one call at a time."""

    @classmethod
    def of(cls, request_id: str) -> Self:
        parts = request_id.split(".")[1:]
        return cls(*parts) if len(parts) == len(cls._fields) else cls()

    def request_id(self, unique: str) -> str:
        return ".".join([unique, *self])

    def changes(self, earlier: "Terms") -> bool:
        """What a request leaves out stays as it was."""
        pairs = zip(self[:-1], earlier, strict=False)
        return bool(earlier.agent) and any(new and new != old for new, old in pairs)
