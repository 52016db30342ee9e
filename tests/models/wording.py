"""Measures the `smollm2` dialect's wording on the real model. It takes minutes, so it is no test.

python -m tests.models.wording [INSTRUCTIONS]
"""

import asyncio
import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnwire_generator.models import Model
from turnwire_generator.prompt import (
    AssistantMessage,
    Correction,
    Prompt,
    StoredMessage,
    ToolCall,
    ToolMessage,
    ToolOffer,
    UserMessage,
)
from turnwire_ops.local.models import LocalModel
from turnwire_schemas.config import ModelConfig
from turnwire_schemas.validation import Validator
from turnwire_tools import library, recruiting


def offers(*tools: Any) -> tuple[ToolOffer, ...]:
    specs = (tool.spec for tool in tools)
    return tuple(ToolOffer(spec.name, spec.description, spec.parameters) for spec in specs)


LIBRARY = offers(library.lookup_hours, library.renew_loan)
RECRUITING = offers(recruiting.get_candidate_status)
REFUSAL = Validator(LIBRARY[0].parameters).problem({"branch": "north"})


@dataclass(frozen=True)
class Topic:
    call: ToolCall | None
    result: str
    answer_holds: tuple[str, ...]
    """A right answer holds one of these."""
    questions: tuple[str, ...]
    tools: tuple[ToolOffer, ...] = LIBRARY
    history: tuple[StoredMessage, ...] = ()


def hours(branch: str) -> ToolCall:
    return ToolCall("lookup_hours", {"branch": branch})


TOPICS = {
    "central": Topic(
        hours("central"),
        "09:00–17:00",
        ("9:00", "9 am", "9am"),
        (
            "Use lookup_hours for the central branch.",
            "When is the central branch open?",
            "What are the opening hours of the central branch?",
            "What time does the central library open?",
            "Hours for central, please.",
            "Look up the Central branch's hours.",
        ),
    ),
    "west": Topic(
        hours("west"),
        "10:00–16:00",
        ("16:00", "4:00", "4 pm", "4pm"),
        (
            "Use lookup_hours for the west branch.",
            "When does the west branch close?",
            "I want to visit the west branch. What are its hours?",
            "Tell me the west library's opening times.",
        ),
    ),
    "candidate": Topic(
        ToolCall("get_candidate_status", {"candidate_id": "12345"}),
        json.dumps(
            {
                "candidate_id": "12345",
                "status": "Interview Scheduled",
                "position": "Clinical Research Associate",
                "date": "2023-11-20",
            }
        ),
        ("interview",),
        (
            "What is the current status of candidate ID 12345?",
            "Where is candidate 12345 in the process?",
            "Check the status of candidate 12345.",
            "Any news on applicant 12345?",
            "Use get_candidate_status for 12345.",
            "I need an update on the candidate with ID 12345.",
        ),
        tools=RECRUITING,
    ),
    "renewal": Topic(
        ToolCall("renew_loan", {"loan_id": "L-1001"}),
        json.dumps({"renewed": "Moby-Dick", "now_due": "2031-05-26"}),
        ("renewed", "due"),
        ("Renew loan L-1001.", "Please extend my loan L-1001.", "Can I renew L-1001?"),
    ),
    "follow-up": Topic(
        hours("west"),
        "10:00–16:00",
        ("16:00", "4:00", "4 pm", "4pm"),
        ("And the west one?", "What about west?", "When is the west branch open?"),
        history=(
            UserMessage("When is the central branch open?"),
            AssistantMessage("", (hours("central"),)),
            ToolMessage("09:00–17:00", "", "lookup_hours"),
            AssistantMessage("The central branch is open from 09:00 to 17:00."),
        ),
    ),
    "north": Topic(
        hours("north"),
        f"Invalid arguments for lookup_hours: {REFUSAL}",
        ("not", "invalid", "only"),
        (
            "Use lookup_hours for the north branch.",
            "When is the north branch open?",
            "What are the hours of the north branch?",
            "Look up the north branch's hours.",
        ),
    ),
    "no tool": Topic(
        None,
        "",
        tuple("aeiou"),
        ("Hello!", "Thanks, that is all.", "What is the capital of France?", "What can you do?"),
    ),
}


async def is_right(
    model: Model, instructions: str, topic: Topic, question: str
) -> tuple[bool, bool]:
    """Whether the call was right, and whether the answer was too."""
    messages: list[StoredMessage] = [*topic.history, UserMessage(question)]
    prompt = Prompt(instructions, topic.tools, messages, max_output_tokens=100)
    answer = await model.answer(prompt, traceparent="")
    if answer.problem:
        messages.append(Correction(f"{answer.problem} Try again."))
        answer = await model.answer(prompt, traceparent="")
    # The tools take an id as a string or as a number.
    made = [ToolCall(c.name, {k: str(v) for k, v in c.arguments.items()}) for c in answer.calls]
    called = made == ([topic.call] if topic.call else [])
    if called and topic.call:
        messages.append(AssistantMessage(answer.content, answer.calls))
        messages.append(ToolMessage(topic.result, "", topic.call.name, "Invalid" in topic.result))
        answer = await model.answer(prompt, traceparent="")
    holds = any(words in answer.content.lower() for words in topic.answer_holds)
    answered = called and holds and not answer.calls and not answer.problem
    print(
        "ok   " if answered else "WRONG",
        question,
        "→",
        answer.calls or answer.problem or answer.content,
        flush=True,
    )
    return called, answered


async def measure(config: ModelConfig, instructions: str) -> None:
    model = Model(config)
    try:
        for name, topic in TOPICS.items():
            counts: Counter[str] = Counter()
            for question in topic.questions:
                called, answered = await is_right(model, instructions, topic, question)
                counts.update(questions=1, calls=called, answers=answered)
            print(f"{name}: {dict(counts)}")
    finally:
        await model.close()


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalModel(ModelConfig(local="smollm2"), log=Path(folder) / "ollama.log") as local,
    ):
        asyncio.run(measure(local.config, " ".join(sys.argv[1:])))
