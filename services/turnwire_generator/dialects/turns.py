"""Writes a history so that the roles alternate, as many chat templates insist.

The user speaks first, and each of their messages gets one reply, after any calls and results.
Where the stored history lacks one side, a short line stands in. Nothing is merged or rewritten,
so a longer history is written as the shorter one was, and then more.
"""

from turnwire_generator.dialects.images import Content
from turnwire_schemas.base import JsonObject

_NO_MESSAGE = "(No message.)"
_NO_REPLY = "(No reply.)"
_NOTED = "(Noted.)"


class Turns:
    def __init__(self) -> None:
        self.written: list[JsonObject] = []
        self._owed_reply: str | None = None
        """What stands in if the assistant does not speak next. None on the user's turn."""

    def add_system(self, text: str) -> None:
        self.written.append({"role": "system", "content": text})

    def add_question(self, text: Content) -> None:
        if self._owed_reply:
            self.add_reply(self._owed_reply)
        self.written.append({"role": "user", "content": text or _NO_MESSAGE})
        self._owed_reply = _NO_REPLY

    def add_note(self, text: Content) -> None:
        """Add words for the model that are not the user's. Only the user's role can carry them."""
        self.add_question(text)
        self._owed_reply = _NOTED

    def add_reply(self, text: str) -> None:
        self.add_calls({"role": "assistant", "content": text if text.strip() else _NO_REPLY})

    def add_calls(self, message: JsonObject) -> None:
        if not self._owed_reply:
            self.add_question(_NO_MESSAGE)
        self.written.append(message)
        self._owed_reply = None

    def add_results(self, messages: list[JsonObject]) -> None:
        self.written += messages
        self._owed_reply = _NO_REPLY
