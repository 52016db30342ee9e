"""Finds out how much room a model has for a conversation.

Only the server can count tokens, so sizes here are cautious estimates and its refusal decides.
What a refusal shows is kept for that conversation alone, since some text takes four times the
tokens of other text, and is put to the test again after some steps.
"""

import math
import sys

from turnwire_generator.conversation.fitting import Fit, fit, ordinary
from turnwire_generator.conversation.sizes import BYTES_PER_TOKEN, size_of, text_size, tools_size
from turnwire_generator.conversation.state import Finding, Fitted
from turnwire_generator.prompt import Prompt, TokenCounts

_MOST_BYTES_PER_TOKEN = 8
_OUTPUT_TOKENS = 4096
_RUNGS_PER_DOUBLING = 3
"""Guesses come from one ladder of sizes, so a second search ends where the first did."""
_SMALL_STEPS = 2
"""After so many refusals in a step, the room is halved."""
_TRUSTED_STEPS = 32


class Search:
    """One step's search: first the most that should fit, then less after each refusal.

    Args:
        prompt: All that there is to say.
        context_tokens: The window, if it is configured.
        limit: The most tokens that the model may write, if there is such a limit.
        earlier: What the conversation's last step found.
        so_far: This step's last try, if one was refused.
    """

    def __init__(
        self,
        prompt: Prompt,
        context_tokens: int | None,
        limit: int | None,
        earlier: Finding | None,
        so_far: Fitted,
    ) -> None:
        self._prompt = prompt
        self._configured = context_tokens
        self._limit = limit
        self._earlier = earlier
        self._preamble = text_size(prompt.instructions) + tools_size(prompt.tools)
        self._trusted_steps = earlier.trusted_steps if earlier else 0
        self.refusals = so_far.refusals
        start = (so_far.finding if self.refusals else earlier) or Finding()
        self._stated, self._size = start.window, start.size
        if not (self._trusted_steps or self.refusals):
            self._stated = None
            self._size = self._size and self._rung(self._size, 1)
        self.fit = self._fit(self._size)
        """What to send next."""

    @property
    def is_hopeless(self) -> bool:
        """Estimates are too rough to fail a turn by, unless it is beyond doubt."""
        if self._configured is None or self.fit.messages is self._prompt.messages:
            return False
        return self._size_of(self.fit) > self._configured * _MOST_BYTES_PER_TOKEN

    @property
    def sure_room(self) -> int | None:
        """The bytes that later steps will have for the history, if this step had to cut it."""
        if self.fit.room is None:
            return None
        now, lasting = self.fit.room
        return now if self._earlier and self._earlier.size and self._trusted_steps else lasting

    def shrink(self, stated: int | None = None) -> bool:
        """Move on to a smaller prompt, if there is one. `stated` is the window in a refusal."""
        refused, before = self._size_of(self.fit), self.fit
        self.refusals += 1
        self._stated = stated or self._stated
        self.fit = self._fit(self._size)
        if self._size_of(self.fit) >= refused:
            self._size = self._guess(refused, before)
            self.fit = self._fit(self._size)
        return self._size_of(self.fit) < refused

    def finding(self) -> Finding | None:
        """What the next step should start from."""
        if self.refusals:
            # One refusal that states nothing may be a proxy's, or a passing fault.
            is_sure = self._stated or self._earlier
            return Finding(self._stated, self._size, _TRUSTED_STEPS if is_sure else 0)
        if self._trusted_steps:
            return Finding(self._stated, self._size, self._trusted_steps - 1)
        if self._size is None or self.fit.messages is self._prompt.messages:
            return None
        return Finding(size=self._size)

    def _guess(self, refused: int, before: Fit) -> int:
        if self.refusals > _SMALL_STEPS:
            half = self._rung(refused, -_RUNGS_PER_DOUBLING)
            # A long step may go too far, so it must not be the one that starts to cost turns.
            if _loses_turns(before) or not _loses_turns(self._fit(half)):
                return half
        return self._rung(refused, -1)

    def _rung(self, size: int, steps: int) -> int:
        """The size that is so many rungs above or below this one."""
        height = math.log2(max(size - self._preamble, 1) + (1 if steps > 0 else 0))
        start = (math.floor if steps > 0 else math.ceil)(height * _RUNGS_PER_DOUBLING)
        return self._preamble + int(2 ** ((start + steps) / _RUNGS_PER_DOUBLING))

    def _fit(self, size: int | None) -> Fit:
        windows = [each for each in (self._configured, self._stated) if each]
        if not windows and size is None:
            return Fit(self._prompt.messages)
        lasting = _prompt_bytes(min(windows), self._limit) if windows else sys.maxsize
        now = min(lasting, size or lasting)
        if self._earlier and self._earlier.size and self._trusted_steps:
            lasting = min(lasting, 2 * self._earlier.size)  # A guess may be too low by half.
        # Another turn may offer fewer tools.
        lasting += max(0, tools_size(self._prompt.tools) - ordinary(lasting))
        return fit(self._prompt.messages, now - self._preamble, lasting - self._preamble)

    def _size_of(self, fitted: Fit) -> int:
        return self._preamble + size_of(fitted.messages)


def crowded_out(tokens: TokenCounts, limit: int | None) -> bool:
    """Whether an answer that was cut off had too little room because the prompt filled the window.

    Servers give one reason for that and for their own output limit. But windows come in
    multiples of 256 tokens, and a prompt and an answer seldom add up to one by chance.
    """
    filled = (tokens.input + tokens.output + 1) % 256 <= 2
    return filled and tokens.output < min(tokens.input // 3, limit or _OUTPUT_TOKENS)


def _prompt_bytes(window: int, limit: int | None) -> int:
    output = min(limit or _OUTPUT_TOKENS, window // (2 if limit else 4))
    return (window - output) * BYTES_PER_TOKEN


def _loses_turns(fitted: Fit) -> bool:
    return bool(fitted.omitted or fitted.set_aside)
