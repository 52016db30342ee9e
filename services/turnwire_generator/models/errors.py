"""How a model call fails, and which failures are worth another try."""

import json
import math
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from turnwire_schemas.events import ErrorCode

_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|max_model_len|maximum model length"
    r"|(prompt|input) is too long|too many (input )?tokens|input tokens exceed the configured limit"
    r"|exceeds the maximum (allowed length \(\d+ tokens|number of tokens allowed)"
    r"|exceed context limit|maximum prompt length",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:context (?:length|size)(?: is| of)?|max_model_len|maximum model length(?: of)?"
    r"|maximum allowed length|number of tokens allowed|configured limit of|tokens >|model with)"
    r"[ (=]+([1-9]\d{2,8})\b(?![,.]\d)"
)
_OUTPUT_LIMIT = re.compile(
    r"max_(completion_)?tokens|[1-9]\d* (output tokens|(in|tokens for) the completion)"
)
_OVER_A_MINUTES_TOKENS = re.compile(r"Request too large for .{1,200} tokens per min")
"""OpenAI answers 429 to one request that is larger than that. Waiting does not help."""
_SPENT = re.compile(r"insufficient_quota|budget_exceeded|quotaId\W+\w*PerDay")
_RETRY_DELAY = re.compile(r"retryDelay\W+([\d.]+)s")

Outage = Literal["fault", "rationing", "setup"]
"""Why another model might answer. Waiting does not mend `setup`: a key, a name or a quota."""


class ModelError(Exception):
    """One attempt to ask a model failed. The text names the cause, and clients may read it."""

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        *,
        retry_after_s: float | None = None,
        said: str = "",
        outage: Outage | None = None,
        silent_s: float = 0,
    ):
        super().__init__(message)
        self.code = code
        self.outage: Outage | None = outage or ("fault" if self.retryable else None)
        """None if it is the request that the server found fault with."""
        self.silent_s = silent_s
        """For how long nothing came, if that is the failure."""
        self.said = said
        """All that the server said, where it found fault with the request. Never shown."""
        self.retry_after_s = retry_after_s
        """How long the server asked to be left alone."""

    @property
    def retryable(self) -> bool:
        return self.code is ErrorCode.MODEL_UNAVAILABLE

    @property
    def is_overflow(self) -> bool:
        return self.code is ErrorCode.CONTEXT_OVERFLOW

    @property
    def blames_output_limit(self) -> bool:
        """The window may hold the prompt, but not also all the output that was allowed."""
        return self.is_overflow and bool(_OUTPUT_LIMIT.search(str(self)))

    @property
    def stated_window(self) -> int | None:
        """The window's tokens, which most servers give when they refuse a prompt."""
        found = _WINDOW.search(str(self))
        return int(found[1]) if found else None


def unavailable(cause: str, *, silent_s: float = 0) -> ModelError:
    return ModelError(ErrorCode.MODEL_UNAVAILABLE, f"The model server {cause}.", silent_s=silent_s)


def unusable(message: str, said: str = "") -> ModelError:
    return ModelError(ErrorCode.MODEL_ERROR, message, said=said, outage="setup")


def filtered() -> ModelError:
    message = "The model server's content filter withheld the reply."
    return ModelError(ErrorCode.MODEL_ERROR, message)


def refusal(status: int, body: bytes, retry_after: str | None) -> ModelError:
    """Classify a response whose status is not 200."""
    if status in (401, 403):
        # Such a body often quotes part of the key.
        advice = "Check the key that `api_key_env` names."
        return unusable(f"The model server answered {status}. {advice}")
    if status == 407:
        return refused_by_proxy(status)
    text = body.decode(errors="replace")
    try:
        detail = _detail(json.loads(text))
    except (ValueError, RecursionError):
        detail = text
    message = f"The model server answered {status}: {detail.strip() or 'no reason given'}"
    blames_request = status in (400, 422, 500)
    if status == 413 or (_OVERFLOW if blames_request else _OVER_A_MINUTES_TOKENS).search(text):
        return ModelError(ErrorCode.CONTEXT_OVERFLOW, message)
    said = text if blames_request else ""
    if status in (402, 404) or _is_spent(text):
        return unusable(message, said)
    if _is_passing(status):
        delay = _RETRY_DELAY.search(text)
        wait_s = _seconds(retry_after or (delay[1] if delay else None))
        outage: Outage = "rationing" if status == 429 else "fault"
        return ModelError(
            ErrorCode.MODEL_UNAVAILABLE, message, retry_after_s=wait_s, said=said, outage=outage
        )
    return ModelError(ErrorCode.MODEL_ERROR, message, said=said)


def refused_by_proxy(status: int) -> ModelError:
    message = f"The proxy answered {status}. Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
    if _is_passing(status):
        return ModelError(ErrorCode.MODEL_UNAVAILABLE, message)
    return unusable(message)


def reported(error: Any) -> ModelError:
    """Classify an error that arrived after the status 200."""
    detail, said = _detail(error), str(error)
    message = f"The model server reported an error: {detail}"
    if _OVERFLOW.search(detail):
        return ModelError(ErrorCode.CONTEXT_OVERFLOW, message, said=said)
    if _is_spent(said):
        return unusable(message, said)
    return ModelError(ErrorCode.MODEL_UNAVAILABLE, message, said=said)


def _is_passing(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _is_spent(text: str) -> bool:
    """Whether money or a day's quota has run out, rather than a minute's."""
    # LiteLLM passes on OpenAI's sentence without its code. Google uses it for any limit.
    is_openais = "exceeded your current quota" in text and "RESOURCE_EXHAUSTED" not in text
    return is_openais or bool(_SPENT.search(text))


def _detail(error: Any) -> str:
    if isinstance(error, list) and len(error) == 1:
        error = error[0]  # As Gemini wraps it.
    while isinstance(error, dict) and (inner := error.get("error") or error.get("message")):
        error = inner
    return str(error)


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            when = parsedate_to_datetime(retry_after)
        except (ValueError, OverflowError):
            return None
        seconds = (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return max(seconds, 0) if math.isfinite(seconds) else None
