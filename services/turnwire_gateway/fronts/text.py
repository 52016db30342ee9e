"""The text of a streamed reply, which cannot be taken back once it is sent.

A turn can take text back: a model call is made again, or a step's answer is found unusable. The
stream then goes on only if the new text repeats all that was sent, and otherwise ends in an error.
Text that the model wrote beside its calls stays, as a paragraph of its own. A sub-agent's is
never sent.
"""

from turnwire.client.streaming import TokensDiscarded
from turnwire_gateway.errors import RefusalError
from turnwire_schemas.events import Event, StepFinished, Token


class SentText:
    def __init__(self) -> None:
        self._paragraph: list[str] = []
        self._to_repeat = ""
        self._separator = ""

    def more(self, item: Event | Token | TokensDiscarded) -> str:
        """What to send for the next item of the turn.

        Raises:
            RefusalError: What was sent is not how the reply begins.
        """
        if getattr(item, "parent_call_id", None):
            return ""
        match item:
            case Token():
                return self._add(item.text)
            case TokensDiscarded() | StepFinished(problem=str()):
                self._to_repeat = "".join(self._paragraph)
            case StepFinished():
                if self._to_repeat.strip():
                    raise _rewritten()
                if self._paragraph:
                    self._paragraph, self._to_repeat, self._separator = [], "", "\n\n"
        return ""

    def _add(self, text: str) -> str:
        repeated, fresh = text[: len(self._to_repeat)], text[len(self._to_repeat) :]
        if not self._to_repeat.startswith(repeated):
            raise _rewritten()
        self._to_repeat = self._to_repeat[len(repeated) :]
        if not fresh:
            return ""
        self._paragraph.append(fresh)
        separator, self._separator = self._separator, ""
        return separator + fresh


def _rewritten() -> RefusalError:
    problem = "The model started again and wrote something else. Discard the text so far."
    return RefusalError("reply_rewritten", problem, retryable=True)
