"""Whole turns between the real core and a real `Model`, with no Kafka."""

from typing import Any

import msgspec

from tests.conversation.driver import HOURS, READ_ONLY, Driver, spec
from tests.models.servers import ask
from turnwire_generator.conversation.inputs import ModelAnswered, PromptRefused
from turnwire_generator.models import Model, ModelError
from turnwire_generator.prompt import StoredMessage
from turnwire_schemas.base import JsonObject

POINT = {"type": "array", "prefixItems": [{"type": "number"}] * 2}
"""As pydantic describes a tuple."""


def _past_step(call_id: str, tool: str) -> list[JsonObject]:
    call = {"id": call_id, "function": {"name": tool, "arguments": "{}"}}
    return [
        {"role": "user", "content": "Earlier."},
        {"role": "assistant", "content": "One moment.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": "Nine."},
        {"role": "assistant", "content": "At nine."},
    ]


IMPORTED = [
    *_past_step("1", "hours"),
    *_past_step("1", "library.hours"),
    *_past_step("functions.hours:0", "hours"),
    *_past_step(f"call_{'x' * 100}", "hours"),
    *_past_step("call_00112233445566778899_0", "hours"),  # As the first release made them.
]


class Talk(Driver):
    def __init__(self, *, stream: bool = False, **agent: Any) -> None:
        super().__init__(tools=(HOURS, spec("near", {"at": POINT}, **READ_ONLY)), agent=agent)
        self.shown: list[str] | None = [] if stream else None

    def messages(self, *place: Any) -> list[StoredMessage]:
        """As they are read after a restart."""
        stored = msgspec.json.encode(super().messages(*place))
        return msgspec.json.decode(stored, type=list[StoredMessage])

    async def step(self, model: Model) -> None:
        """Ask the model once, and answer its calls."""
        asked = len(self.prompts)
        while len(self.prompts) == asked:  # A step that needs a summary gives its slot up first.
            self.grant_slot()
        prompt, turn = self.prompts[-1], self.state.turn
        self.at_model.clear()
        request_id, answered = turn.ticket.request_id, len(self.calls)
        try:
            answer = await ask(model, prompt, self.shown)
        except ModelError as error:
            if not error.is_overflow:
                raise
            self.feed(PromptRefused(request_id, turn.step, str(error), error.stated_window))
            return
        attempt = f"{len(self.prompts):020x}"
        self.feed(ModelAnswered(request_id, turn.step, attempt, self.now, answer))
        for call in self.calls[answered:]:
            self.result(call.call_id, "Nine.")

    async def finish(self, model: Model) -> Any:
        while self.state.turn:
            await self.step(model)
        return self.events[-1]

    async def turn(self, model: Model, content: str = "Hours?", **fields: Any) -> Any:
        """Run one turn, and return its last event."""
        self.say(content, **fields)
        return await self.finish(model)
