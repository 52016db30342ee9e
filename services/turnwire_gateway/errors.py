"""Why an HTTP request was not served."""

from turnwire.errors import TurnError
from turnwire_schemas.base import Record
from turnwire_schemas.events import Error, ErrorCode

_STATUSES: dict[str, int] = {
    ErrorCode.UNREADABLE: 400,
    ErrorCode.INVALID_REQUEST: 400,
    ErrorCode.CONTEXT_OVERFLOW: 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    ErrorCode.UNKNOWN_AGENT: 404,
    ErrorCode.NOT_APPLICABLE: 409,
    ErrorCode.BUSY: 409,
    "cancelled": 409,
    ErrorCode.TOO_LARGE: 413,
    ErrorCode.BLOCKED: 422,
    ErrorCode.REPEATED_CALL: 422,
    ErrorCode.STEP_LIMIT: 422,
    ErrorCode.TOKEN_BUDGET: 422,
    ErrorCode.OVERLOADED: 429,
    ErrorCode.MODEL_ERROR: 502,
    ErrorCode.BAD_MODEL_OUTPUT: 502,
    "unavailable": 503,
    ErrorCode.MODEL_UNAVAILABLE: 503,
    ErrorCode.TOOLS_UNAVAILABLE: 503,
    ErrorCode.DEADLINE_EXCEEDED: 504,
    "no_answer": 504,
}


class Problem(Record):
    """The body of every answer that is not a success."""

    error: Error


class RefusalError(TurnError):
    def __init__(self, code: str, message: str, *, retryable: bool = False) -> None:
        super().__init__(Error(code=code, message=message, retryable=retryable))


class StoppingError(RefusalError):
    def __init__(self) -> None:
        problem = "This gateway is stopping. What it has sent to Kafka may still take effect."
        super().__init__("unavailable", problem, retryable=True)


def unavailable(message: str) -> RefusalError:
    return RefusalError("unavailable", message, retryable=True)


def status_of(error: Error) -> int:
    return status_of_code(error.code)


def status_of_code(code: str) -> int:
    return _STATUSES.get(code, 500)


def headers_of(error: Error) -> dict[str, str]:
    return {"Retry-After": str(error.retry_after_s or 1)} if status_of(error) == 429 else {}
