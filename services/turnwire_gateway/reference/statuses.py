"""Which errors each route can answer with. Most follow from what it takes."""

from collections import defaultdict

from turnwire_gateway.errors import Problem, status_of_code
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import Error, ErrorCode

_MEANINGS = {
    400: "The request is not valid.",
    401: "The token is missing or wrong.",
    403: "The token's holder may not do this.",
    404: "The client, or something else that the request names, does not exist.",
    409: "The conversation's state does not allow it.",
    413: "The request, or what it led to, is too large.",
    422: "A hook or one of the agent's limits stopped it.",
    429: "The client or the conversation is at a limit.",
    500: "The configuration is wrong, or the generator broke. See its log.",
    502: "The model refused, or its answer could not be used.",
    503: "Something that it needs is down, or this gateway is stopping.",
    504: "No outcome came in time.",
}
_HEADERS = {
    401: {"WWW-Authenticate": {"description": "`Bearer`", "schema": {"type": "string"}}},
    429: {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}},
}

_ALWAYS = {"unauthorized", "not_found", "unavailable"}
_OF_A_STORED_READ: set[str] = {ErrorCode.OVERLOADED, ErrorCode.INTERNAL}
_OF_A_REQUEST = {ErrorCode.NOT_APPLICABLE, ErrorCode.INTERNAL, "no_answer"}
_OF_A_QUEUED_REQUEST = {
    ErrorCode.BLOCKED,
    ErrorCode.OVERLOADED,
    ErrorCode.MISCONFIGURED,
    ErrorCode.TOOLS_UNAVAILABLE,
}
_OF_A_START = _OF_A_QUEUED_REQUEST | {
    ErrorCode.UNKNOWN_AGENT,
    ErrorCode.BUSY,
    ErrorCode.DEADLINE_EXCEEDED,
    "cancelled",
}
_OF_A_TURN = {*ErrorCode, "cancelled"}

_CONVERSATION = "/v1/conversations/{conversation_id}"
MORE_CODES: dict[str, set[str]] = {
    f"{_CONVERSATION}/messages": _OF_A_TURN,
    f"{_CONVERSATION}/append": {*_OF_A_QUEUED_REQUEST},
    f"{_CONVERSATION}/fork": {ErrorCode.DEADLINE_EXCEEDED},
    f"{_CONVERSATION}/history": _OF_A_STORED_READ,
    f"{_CONVERSATION}/prompts": _OF_A_STORED_READ,
    f"{_CONVERSATION}/transcript": _OF_A_STORED_READ,
    f"{_CONVERSATION}/images/{{image}}": _OF_A_STORED_READ,
    "/v1/chat/completions": _OF_A_TURN,
    "/v1/models": {ErrorCode.INVALID_REQUEST},
    "/v1/models/{agent}": {ErrorCode.UNKNOWN_AGENT},
    "/v1/responses": _OF_A_TURN,
    "/v1/responses/{response_id}/cancel": {"no_answer"},
    # Its answer is a stream from the turn's start on, so a later failure has no status.
    "/v1/agents/{agent}/ag-ui": _OF_A_START,
}
"""By path, the codes that do not follow from what a route takes."""


def responses_of(method: str, path: str, operation: JsonObject) -> JsonObject:
    codes_by_status = defaultdict[int, list[str]](list)
    for code in sorted(_implied(method, operation) | MORE_CODES.get(path, set())):
        codes_by_status[status_of_code(code)].append(code)
    return {str(status): _response(status, codes) for status, codes in codes_by_status.items()}


def _implied(method: str, operation: JsonObject) -> set[str]:
    codes = set(_ALWAYS)
    if any(parameter["name"] != "client" for parameter in operation["parameters"]):
        codes.add(ErrorCode.INVALID_REQUEST)
    if method != "get":
        codes.add(ErrorCode.FORBIDDEN)
    if "requestBody" in operation:
        codes |= {ErrorCode.UNREADABLE, ErrorCode.INVALID_REQUEST, ErrorCode.TOO_LARGE}
        codes |= _OF_A_REQUEST
    return codes


def _response(status: int, codes: list[str]) -> JsonObject:
    body = {
        "schema": {"$ref": "#/components/schemas/Problem"},
        "example": _example(status, codes[0]),
    }
    listed = ", ".join(f"`{code}`" for code in codes)
    response: JsonObject = {
        "description": f"{_MEANINGS[status]} Codes: {listed}.",
        "content": {"application/json": body},
    }
    return response | ({"headers": _HEADERS[status]} if status in _HEADERS else {})


def _example(status: int, code: str) -> JsonObject:
    """Without one, a viewer shows the schema's first code under every status."""
    if code in [*ErrorCode]:
        error = Error.of(ErrorCode(code), _MEANINGS[status])
    else:
        error = Error(code=code, message=_MEANINGS[status], retryable=code == "unavailable")
    return Problem(error=error).model_dump(mode="json")
