"""What every dialect shares: the walk over a prompt, and the parts that a family fills in.

Tools and past calls are written into the messages' text, so they reach the model whatever
template revision and parser flags the server has. What is written for a message never depends
on later ones, so each step's prompt starts with the previous step's and a prefix cache hits.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, takewhile
from typing import ClassVar, NamedTuple, assert_never

from turnwire_generator.dialects.literals import Cursor
from turnwire_generator.dialects.markers import defuse
from turnwire_generator.prompt import (
    AssistantMessage,
    Correction,
    Prompt,
    SystemMessage,
    ToolCall,
    ToolMessage,
    ToolOffer,
    UserMessage,
)
from turnwire_schemas.base import JsonObject


class Chat(NamedTuple):
    """A prompt in the shape of OpenAI's chat API."""

    messages: list[JsonObject]
    tools: str = ""
    """A JSON array, if the server is to present the tools."""


class Dialect(ABC):
    """One family's way to hear of tools and to call them."""

    openers: ClassVar[tuple[str, ...]] = ("<tool_call>",)
    """The markers that start a block of calls."""
    closer: ClassVar[str] = "</tool_call>"
    bare_lists: ClassVar[bool] = True
    """Whether a reply that is only a list of calls counts, as when a server strips markers."""

    def __init__(self) -> None:
        self.tools_text = lru_cache(maxsize=256)(self.write_tools)

    @abstractmethod
    def write_tools(self, tools: tuple[ToolOffer, ...]) -> str:
        """Present the tools."""

    @abstractmethod
    def write_calls(self, message: AssistantMessage) -> JsonObject:
        """Write a past message that made calls, as the model itself would have."""

    @abstractmethod
    def read_calls(self, cursor: Cursor, tools: Sequence[ToolOffer]) -> list[ToolCall]:
        """Read what a block holds, up to its closer, or raise `ParseError`."""

    def write_results(self, results: Sequence[ToolMessage]) -> list[JsonObject]:
        """Write the results of one step's calls."""
        return [{"role": "tool", "content": result_text(result)} for result in results]

    def write_system(self, instructions: str, tools: tuple[ToolOffer, ...]) -> str:
        return joined("\n\n", instructions, self.tools_text(tools) if tools else "")

    def render(self, prompt: Prompt) -> Chat:
        # Many templates accept only one system message at the start.
        leading = list(takewhile(lambda message: type(message) is SystemMessage, prompt.messages))
        instructions = joined("\n\n", prompt.instructions, *[each.content for each in leading])
        system = self.write_system(defuse(instructions), prompt.tools)
        written = [{"role": "system", "content": system}] if system else []
        for kind, run in groupby(prompt.messages[len(leading) :], type):
            if kind is ToolMessage:
                written += self.write_results([m for m in run if isinstance(m, ToolMessage)])
            else:
                written += [self._write(m) for m in run if not isinstance(m, ToolMessage)]
        return Chat(written)

    def _write(
        self, message: SystemMessage | UserMessage | AssistantMessage | Correction
    ) -> JsonObject:
        match message:
            case UserMessage() | Correction():
                role = "user"
            case AssistantMessage():
                if message.calls:
                    return self.write_calls(message)
                role = "assistant"
            case SystemMessage():
                role = "system"
            case _:
                assert_never(message)
        return {"role": role, "content": defuse(message.content)}


def joined(separator: str, *parts: str) -> str:
    """Join the parts that are not empty."""
    return separator.join(filter(None, parts))


def assistant_turn(message: AssistantMessage, separator: str, *blocks: str) -> JsonObject:
    """A message's own text, then its blocks of calls."""
    return {"role": "assistant", "content": joined(separator, defuse(message.content), *blocks)}


def result_text(result: ToolMessage) -> str:
    return defuse(f"Error: {result.content}" if result.failed else result.content)


def flat_tool(tool: ToolOffer) -> JsonObject:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def wrapped_tool(tool: ToolOffer) -> JsonObject:
    return {"type": "function", "function": flat_tool(tool)}
