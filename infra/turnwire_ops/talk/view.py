"""Shows turns as they happen: replies on standard output, and all else as notes."""

from rich.console import Console
from rich.text import Text

from turnwire import TokensDiscarded
from turnwire_ops.talk.wording import all_of, clock, signature, warning
from turnwire_ops.terminal import err, line, out, plain, spelled
from turnwire_schemas.events import (
    AgentChanged,
    ApprovalRequested,
    AttemptFailed,
    Event,
    HookDelayed,
    MessageQueued,
    MessageScheduled,
    RequestRejected,
    StepEvent,
    StepFinished,
    Terminal,
    Token,
    ToolBackgrounded,
    ToolCalled,
    ToolDeferred,
    ToolFinished,
    ToolLateResult,
    ToolProgress,
    ToolRequested,
    TurnCancelled,
    TurnCompleted,
    TurnFailed,
)
from turnwire_schemas.repeats import earlier_call

_NOTE_CHARS = 300


class Margins:
    """Indents a sub-agent's lines by its depth, and names it."""

    def __init__(self) -> None:
        self._depths: dict[str | None, int] = {None: 0}
        """By the call that a sub-agent answers. One whose start was not seen counts as 1."""

    def of(self, event: Event) -> Text:
        """Give it every event, in order."""
        if not isinstance(event, StepEvent):
            return Text()
        depth = self._depths.get(event.parent_call_id, 1)
        if isinstance(event, ToolCalled) and not event.executor:
            self._depths[event.call_id] = depth + 1
        elif isinstance(event, ToolFinished):
            self._depths.pop(event.call_id, None)
        return Text.assemble(line(f"  {'  ' * depth}[{event.agent}]", "blue")) if depth else Text()


class TurnView:
    def __init__(self, *, notes: Console = err) -> None:
        self._notes = notes
        self._margins = Margins()
        self._streamed = ""
        """The text of the line that tokens have begun."""
        self._streaming_for = ""
        self._is_step_open = False
        self._held: list[Text] = []
        """Notes on other requests and on background calls, which wait for that line to end."""

    def show(self, item: Event | Token | TokensDiscarded) -> None:
        match item:
            case Token():
                # Tokens can be taken back, so a pipe gets only the final reply.
                if out.is_terminal and not item.parent_call_id:
                    self._streamed += item.text
                    self._streaming_for, self._is_step_open = item.request_id, True
                    out.print(plain(item.text), end="")
            case TokensDiscarded():
                if self._streamed:
                    self.note(line("  The model starts again.", "dim"))
            case TurnCompleted():
                if not item.content.startswith(self._streamed):
                    self.end_line()
                out.print(plain(item.content.removeprefix(self._streamed)))
                self._streamed = ""
                self.end_line()
            case _:
                margin = self._margins.of(item)
                is_its_turn = item.request_id == self._streaming_for
                if is_its_turn and not margin and isinstance(item, StepFinished | Terminal):
                    self._is_step_open = False
                if (text := describe(item)) and is_its_turn and not self._is_step_open:
                    self.note(margin + text)
                elif text:
                    self._held.append(margin + text)
                if not self._streamed:
                    self.end_line()

    def note(self, text: Text) -> None:
        self.end_line()
        self._notes.print(text)

    def end_line(self) -> None:
        if self._streamed:
            out.print()
        for text in self._held:
            self._notes.print(text)
        self._streamed, self._held = "", []


def describe(event: Event) -> Text | None:
    """One line for an event that a person should know of."""
    match event:
        case StepFinished(problem=str(problem)):
            return _short(f"The model tries again: {problem}", "dim")
        case ApprovalRequested():
            # Never shortened: the person must see all that they approve.
            parts = [f"  ? {all_of(event)} needs approval", warning(earlier_call(event))]
            return line(". ".join(filter(None, parts)), "yellow")
        case ToolCalled():
            approval = f", approved by {spelled(event.decided_by)}" if event.decided_by else ""
            return _short(f"→ {signature(event)}", "cyan") + line(approval, "cyan")
        case ToolRequested():
            return _short(f"→ the client is to run {signature(event)}", "cyan")
        case ToolDeferred():
            note = f": {event.note}" if event.note else ""
            return _short(f"… {event.tool} answers by {clock(event.expires_at)}{note}", "dim")
        case ToolProgress():
            return _short(f"… {event.tool}: {event.note}", "dim")
        case ToolBackgrounded():
            return _short(f"… {event.tool} goes on in the background", "dim")
        case ToolFinished():
            style = "dim" if event.status == "ok" else "yellow"
            rejecter = event.decided_by if event.status == "rejected" else None
            by = f" by {spelled(rejecter)}" if rejecter else ""
            return _short(f"← {event.tool} {event.status}{by}: {event.content}", style)
        case ToolLateResult():
            return _short(f"← {event.tool} {event.status}, late: {event.content}", "yellow")
        case AgentChanged():
            return _short(f"⇒ {event.agent} takes over from {event.previous}", "blue")
        case MessageScheduled():
            return _short(f"… scheduled for {clock(event.not_before)}: {event.content}", "dim")
        case MessageQueued():
            return _short(f"… queued: {event.content}", "dim")
        case HookDelayed():
            return _short(f"… the {event.holds} waits for the hook {event.hook}", "yellow")
        case AttemptFailed():
            return _short(f"! a call to the model {event.model} failed: {event.cause}", "yellow")
        case TurnFailed() | RequestRejected():
            return line(f"  ! {event.error.code}: {event.error.message}", "red")
        case TurnCancelled():
            return line(f"  ! The turn was {event.reason}.", "red")
    return None


def _short(text: str, style: str) -> Text:
    return line(f"  {text}", style, limit=_NOTE_CHARS)
