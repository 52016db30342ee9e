"""Exports that no generator made."""

from turnwire_schemas.exports import ConversationLine, EndLine, SetupLine, StartLine
from turnwire_schemas.history import Entry, Head, MadeCall, OfferedTool, Setup, StepBasis

SETUP = Setup(
    id="s1",
    agent="helper",
    agent_version="v1",
    instructions="Be brief.",
    model="main",
    settings={},
    tools=[OfferedTool(name="echo", description="", parameters={"type": "object"})],
)
SETUP = SETUP.model_copy(update={"id": SETUP.true_id})


def conversation(conversation_id: str, text: str = "Grüß dich ☕") -> ConversationLine:
    step, call = StepBasis(setup=SETUP.id), MadeCall(id="c1", name="echo", arguments={"text": "hi"})
    entries = [
        Entry(index=0, role="user", content=text),
        Entry(index=1, role="assistant", content="", calls=[call], step=step),
        Entry(index=2, role="tool", content="hi", call_id="c1", tool="echo"),
        Entry(index=3, role="assistant", content="Done.", step=step),
    ]
    head = Head(user="ann", length=4, ttl_s=86400)
    return ConversationLine(
        type="conversation", conversation_id=conversation_id, head=head, entries=entries
    )


def export_of(*conversations: ConversationLine, setup: Setup = SETUP) -> list[bytes]:
    return [
        StartLine(type="export", version=1).line(),
        SetupLine(type="setup", setup=setup).line(),
        *[each.line() for each in conversations],
        EndLine(type="end", conversations=len(conversations), setups=1).line(),
    ]
