"""The requests that the reference shows. A test sends each of them to a gateway."""

from turnwire_schemas.base import JsonObject

_AGENT = "librarian"
_CALL = "call_8dfb0c4d3b6d93409e6e_0"
_QUESTION = "When is the central branch open?"
_ASKED = {"role": "user", "content": _QUESTION}
_LOCATE = {
    "name": "locate",
    "description": "Find out where the user is.",
    "parameters": {"type": "object", "properties": {}},
}

IN_A_PATH = {
    "agent": _AGENT,
    "conversation_id": "example-1",
    "image": "5f2b7c90d41e8a36",
    "response_id": "resp_tw4181e7faeba43a2a646a6a08_1",
}
"""By the parameter's name."""
IN_THE_PATH_OF = {"Fork": {"conversation_id": "example-2"}}
"""What differs for the route that takes this body."""

BODIES: dict[str, dict[str, JsonObject]] = {
    "Message": {
        "A question": {"content": _QUESTION},
        "Safe to repeat": {"content": _QUESTION, "request_id": "question-1", "user": "member-1187"},
        "Streamed": {"content": _QUESTION, "stream": True},
        "With a client tool": {"content": "Which branch is nearest?", "client_tools": [_LOCATE]},
    },
    "Append": {
        "Earlier messages": {"messages": [_ASKED, {"role": "assistant", "content": "From nine."}]},
    },
    "Approval": {
        "Approve": {"call_id": _CALL, "decision": "approve"},
        "Edit": {"call_id": _CALL, "decision": "approve", "arguments": {"loan_id": "L-1001"}},
        "Reject": {"call_id": _CALL, "decision": "reject", "reason": "The book is reserved."},
    },
    "ClientResult": {
        "A result": {"call_id": _CALL, "content": "Harbour Street"},
        "A failure": {"call_id": _CALL, "content": "The user declined.", "is_error": True},
    },
    "Cancel": {"The running turn": {}},
    "Erase": {"Everything": {}},
    "Fork": {"All that has ended": {"source": IN_A_PATH["conversation_id"]}},
    "Settle": {
        "It took effect": {"call_id": _CALL, "happened": True, "note": "It is in the ledger."},
    },
    "CompletionRequest": {
        "A question": {"model": _AGENT, "messages": [_ASKED]},
        "Streamed": {"model": _AGENT, "messages": [_ASKED], "stream": True},
    },
    "ResponseRequest": {
        "A question": {"model": _AGENT, "input": _QUESTION},
        "Streamed": {"model": _AGENT, "input": _QUESTION, "stream": True},
        "In the background": {"model": _AGENT, "input": _QUESTION, "background": True},
    },
    "RunAgentInput": {
        "A question": {
            "threadId": "example-thread",
            "runId": "run-1",
            "messages": [{"id": "message-1", **_ASKED}],
        },
    },
}
"""By the name of the body's schema, and then by title."""
