"""Tells a front end what it does not have yet.

A run reads its turn from the start, and compares it with the messages of its input. Ids follow
from the turn's events, so a run after a dropped connection, or after a pause, sends only the rest.
Text that the turn takes back is removed with a snapshot.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ag_ui import core as ag
from pydantic_core import to_json

from turnwire.client.streaming import TokensDiscarded
from turnwire_gateway.agui.request import OWN, Decision
from turnwire_gateway.fronts.progress import Ask
from turnwire_gateway.fronts.run import Item
from turnwire_schemas import events as e
from turnwire_schemas.base import JsonObject

Events = Iterator[ag.BaseEvent]

_REPLACED = ("timeout", "cancelled")
"""With these, the model did not read the result that the front end has."""


@dataclass(slots=True)
class _Draft:
    """The step that an agent is on."""

    message_id: str
    text: str = ""
    is_open: bool = False


class View:
    def __init__(self, messages: list[ag.Message]) -> None:
        self.agent = ""
        self._messages = {message.id: message.model_copy(deep=True) for message in messages}
        self._answered = {m.tool_call_id: m.id for m in messages if m.role == "tool"}
        self._drafts: dict[str | None, _Draft] = {}
        """By `parent_call_id`."""
        self._calls: dict[str, Ask | e.ToolCalled] = {}
        self._steps: dict[str, _Draft] = {}
        """The step of each call."""
        self._sub_agents: list[str] = []
        """Those that this run has started and not finished."""

    def show(self, item: Item) -> Events:
        match item:
            case e.Token():
                draft = self._draft(item)
                draft.text += item.text
                yield from self._write(draft, item.parent_call_id, item.agent)
            case TokensDiscarded():
                self._draft(item).text = ""
            case e.StepFinished():
                yield from self._end_step(item)
            case e.ApprovalRequested() | e.ToolRequested() | e.ToolCalled():
                yield from self._call(item)
            case e.ToolFinished() if item.call_id in self._calls:
                yield from self._result(item)
            case e.TurnStarted() | e.AgentChanged():
                self.agent = item.agent

    def settle(self, asks: list[Ask]) -> Events:
        """Close whatever is open, as a run must before it finishes."""
        for owner, draft in self._drafts.items():
            yield from self._close(draft, owner)
        while self._sub_agents:
            name = self._sub_agents.pop()
            own = [ask.call_id for ask in asks if ask.parent_call_id == name]
            outcome = ag.SubagentFinishedSuspendedOutcome(interrupt_ids=own or None)
            yield ag.SubagentFinishedEvent(subagent_run_id=name, outcome=outcome)

    def snapshot(self) -> ag.MessagesSnapshotEvent:
        return ag.MessagesSnapshotEvent(messages=[*self._messages.values()])

    def _draft(self, item: e.Token | TokensDiscarded | e.StepFinished) -> _Draft:
        name = f"{OWN}:{item.parent_call_id or item.request_id}:{item.step}"
        draft = self._drafts.get(item.parent_call_id)
        if draft is None or draft.message_id != name:
            draft = self._drafts[item.parent_call_id] = _Draft(name)
        return draft

    def _shown(self, draft: _Draft) -> str:
        message = self._messages.get(draft.message_id)
        return (message.content or "") if isinstance(message, ag.AssistantMessage) else ""

    def _write(self, draft: _Draft, owner: str | None, agent: str | None) -> Events:
        if (shown := self._shown(draft)).startswith(draft.text):
            return
        if not draft.text.startswith(shown):
            yield from self._retract(draft, owner)
            shown = ""
        yield from self._open(draft, owner, agent)
        self._message(draft, owner).content = draft.text
        yield ag.TextMessageContentEvent(
            message_id=draft.message_id, delta=draft.text[len(shown) :], subagent_run_id=owner
        )

    def _end_step(self, step: e.StepFinished) -> Events:
        draft, owner = self._draft(step), step.parent_call_id
        if self._shown(draft).strip() != (final := "" if step.problem else step.content.strip()):
            yield from self._retract(draft, owner)
            draft.text = final
            yield from self._write(draft, owner, step.agent)
        is_reply = bool(final) and not (step.calls or owner)
        mark = {OWN: {"replied": self.agent}} if is_reply and draft.is_open else None
        yield from self._close(draft, owner, mark)

    def _message(self, draft: _Draft, owner: str | None) -> ag.AssistantMessage:
        message = self._messages.get(draft.message_id)
        if not isinstance(message, ag.AssistantMessage):
            message = ag.AssistantMessage(id=draft.message_id, subagent_run_id=owner)
            self._messages[message.id] = message
        return message

    def _open(self, draft: _Draft, owner: str | None, agent: str | None) -> Events:
        if not draft.is_open:
            draft.is_open = True
            yield from self._enter(owner)
            name = self._message(draft, owner).name = agent or self.agent
            yield ag.TextMessageStartEvent(
                message_id=draft.message_id, role="assistant", name=name, subagent_run_id=owner
            )

    def _close(self, draft: _Draft, owner: str | None, mark: JsonObject | None = None) -> Events:
        if draft.is_open:
            draft.is_open = False
            self._message(draft, owner).metadata = mark
            yield ag.TextMessageEndEvent(
                message_id=draft.message_id, subagent_run_id=owner, metadata=mark
            )

    def _retract(self, draft: _Draft, owner: str | None) -> Events:
        yield from self._close(draft, owner)
        if self._messages.pop(draft.message_id, None):
            yield self.snapshot()

    def _call(self, call: Ask | e.ToolCalled) -> Events:
        """It is sent again if its arguments differ: they were edited, or cut off by a drop."""
        name, owner, arguments = call.call_id, call.parent_call_id, to_json(call.arguments).decode()
        self._calls[name] = call
        message = self._message(self._steps.setdefault(name, self._drafts[owner]), owner)
        shown = next((each for each in message.tool_calls or [] if each.id == name), None)
        is_news = name not in self._answered
        if shown is None:
            shown = ag.ToolCall(id=name, function=ag.FunctionCall(name=call.tool, arguments=""))
            message.tool_calls = [*(message.tool_calls or []), shown]
        if is_news and shown.function.arguments != arguments:
            shown.function.arguments = arguments
            yield from self._enter(owner)
            yield ag.ToolCallStartEvent(
                tool_call_id=name,
                tool_call_name=call.tool,
                parent_message_id=message.id,
                subagent_run_id=owner,
            )
            yield ag.ToolCallArgsEvent(tool_call_id=name, delta=arguments, subagent_run_id=owner)
            yield ag.ToolCallEndEvent(tool_call_id=name, subagent_run_id=owner)
        if is_news and isinstance(call, e.ToolCalled) and not call.executor:
            yield from self._enter(name)

    def _result(self, result: e.ToolFinished) -> Events:
        name, owner = result.call_id, result.parent_call_id
        if name in self._sub_agents:
            self._sub_agents.remove(name)
            if draft := self._drafts.get(name):
                yield from self._close(draft, name)
            if result.status == "ok":
                yield ag.SubagentFinishedEvent(subagent_run_id=name, result=result.content)
            else:
                fault = {"message": result.content, "code": result.status}
                yield ag.SubagentErrorEvent.model_validate(fault | {"subagent_run_id": name})
        message_id = self._answered.get(name, f"{OWN}:{name}")
        shown = self._messages.get(message_id)
        if shown and (result.status not in _REPLACED or shown.content == result.content):
            return
        yield from self._enter(owner)
        fields = {
            "tool_call_id": name,
            "content": result.content,
            "subagent_run_id": owner,
            "metadata": {OWN: {"status": result.status}},
        }
        self._messages[message_id] = ag.ToolMessage.model_validate(fields | {"id": message_id})
        yield ag.ToolCallResultEvent.model_validate(fields | {"message_id": message_id})

    def _enter(self, name: str | None) -> Events:
        """A sub-agent that an earlier run suspended starts again in this one."""
        if name and name not in self._sub_agents and name not in self._answered:
            call = self._calls[name]
            yield from self._enter(call.parent_call_id)
            self._sub_agents.append(name)
            yield ag.SubagentStartedEvent(
                subagent_run_id=name,
                name=call.tool,
                parent_tool_call_id=name,
                parent_subagent_run_id=call.parent_call_id,
            )


def interrupt_of(ask: e.ApprovalRequested) -> ag.Interrupt:
    schema = Decision.model_json_schema()
    if not ask.editable:
        del schema["properties"]["editedArgs"]
    details = ask.model_dump(include={"reason", "earlier_call_id", "approvers"}, exclude_none=True)
    return ag.Interrupt(
        id=ask.call_id,
        reason="tool_call",
        message=f"Approve this call of {ask.tool}?",
        tool_call_id=ask.call_id,
        response_schema=schema,
        expires_at=ask.expires_at.isoformat(),
        subagent_run_id=ask.parent_call_id,
        metadata={OWN: details},
    )
