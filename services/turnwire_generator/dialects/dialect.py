"""What every dialect shares: the walk over a prompt, and the parts that a family fills in.

A dialect writes tools and past calls into the messages' text, so they reach the model whatever
template revision and parser flags the server has; `choice.py` says when the server writes them
instead. What is written for a message never depends on later ones, so each step's prompt starts
with the previous step's and a prefix cache hits.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, takewhile
from typing import NamedTuple, assert_never

from turnwire_generator.dialects.images import with_images
from turnwire_generator.dialects.json_calls import read_json_calls
from turnwire_generator.dialects.literals import Cursor
from turnwire_generator.dialects.markers import NOTE, defuse
from turnwire_generator.dialects.turns import Turns
from turnwire_generator.pictures import images_of
from turnwire_generator.prompt import (
    AssistantMessage,
    Correction,
    Prompt,
    Summary,
    SystemMessage,
    ToolCall,
    ToolMessage,
    ToolOffer,
    UserMessage,
)
from turnwire_schemas.base import JsonObject
from turnwire_schemas.images import placeholder

_RESULTS_IMAGES = f"{NOTE} These are the images in the tool results above. Go on with the task."


class Chat(NamedTuple):
    """A prompt in the shape of OpenAI's chat API."""

    messages: list[JsonObject]
    tools: str = ""
    """A JSON array, if the server is to present the tools."""
    tool_choice: str | None = None


class Template(NamedTuple):
    """What a model's chat template refuses, beyond roles that do not alternate."""

    refuses_system_role: bool = False
    refuses_long_ids: bool = False
    """It takes only call ids of nine letters and digits."""


USUAL_TEMPLATE = Template()


class Dialect(ABC):
    """One family's way to hear of tools and to call them."""

    openers: tuple[str, ...] = ("<tool_call>",)
    """The markers that start a block of calls."""
    closer = "</tool_call>"
    bare_lists = True
    """Whether a reply that is only a list of calls counts, as when a server strips markers."""
    text_beside_bare_lists = False
    """Whether such a list also counts with a sentence after it, or directly before it."""

    def __init__(self, template: Template = USUAL_TEMPLATE) -> None:
        self.template = template
        self.tools_text = lru_cache(maxsize=256)(self.write_tools)

    @abstractmethod
    def write_tools(self, tools: tuple[ToolOffer, ...]) -> str:
        """Present the tools."""

    @abstractmethod
    def write_calls(self, message: AssistantMessage) -> JsonObject:
        """Write a past message that made calls, as the model itself would have."""

    def read_calls(self, cursor: Cursor, tools: Sequence[ToolOffer]) -> list[ToolCall]:
        """Read what a block holds, by default JSON, up to its closer, or raise `ParseError`."""
        return read_json_calls(cursor)

    def write_results(self, results: Sequence[ToolMessage]) -> list[JsonObject]:
        """Write the results of one step's calls."""
        return [
            {"role": "tool", "tool_call_id": defuse(each.call_id), "content": result_text(each)}
            for each in results
        ]

    def write_system(self, instructions: str, tools: tuple[ToolOffer, ...]) -> str:
        return joined("\n\n", instructions, self.tools_text(tools) if tools else "")

    def render(self, prompt: Prompt) -> Chat:
        # Many templates accept only one system message at the start.
        leading = list(takewhile(lambda message: type(message) is SystemMessage, prompt.messages))
        instructions = joined("\n\n", prompt.instructions, *[each.content for each in leading])
        system = self.write_system(defuse(instructions), prompt.tools)
        turns = Turns()
        if system:
            (turns.add_note if self.template.refuses_system_role else turns.add_system)(system)
        for kind, run in groupby(prompt.messages[len(leading) :], type):
            if kind is ToolMessage:
                results = [each for each in run if isinstance(each, ToolMessage)]
                self._add_results(turns, results)
                continue
            for message in run:
                if not isinstance(message, ToolMessage):
                    self._add(turns, message)
        return Chat(turns.written)

    def _add_results(self, turns: Turns, results: list[ToolMessage]) -> None:
        written = self.write_results(results)
        images = [image for each in results for image in each.images]
        is_in_users_role = written[-1]["role"] == "user"
        if is_in_users_role:
            written[-1]["content"] = with_images(written[-1]["content"], images)
        turns.add_results(written)
        if images and not is_in_users_role:  # Few servers take an image in any other.
            marks = "\n".join(dict.fromkeys(placeholder(image.id) for image in images))
            turns.add_note(with_images(f"{_RESULTS_IMAGES}\n{marks}", images, keeps_marks=True))

    def _add(
        self,
        turns: Turns,
        message: SystemMessage | UserMessage | AssistantMessage | Correction | Summary,
    ) -> None:
        match message:
            case UserMessage():
                turns.add_question(with_images(defuse(message.content), message.images))
            case AssistantMessage() if message.calls:
                turns.add_calls(self.write_calls(message))
            case AssistantMessage():
                turns.add_reply(defuse(message.content))
            case Correction() | SystemMessage():
                turns.add_note(with_images(f"{NOTE} {defuse(message.content)}", images_of(message)))
            case Summary():
                turns.add_note(f"A summary of our earlier conversation:\n{defuse(message.content)}")
            case _:
                assert_never(message)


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
