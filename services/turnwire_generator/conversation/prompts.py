"""How a prompt is put together, for a step that is due and again for one that is past.

A step stores a `Basis`, its turn an `Opening`, and the operator's part is a `Setup` that they
share. With the history, those give the same prompt again. So the wording here, and how `fitting`
cuts, are part of the stored format.
"""

import json
from collections.abc import Callable

from turnwire_generator.conversation import images, offering
from turnwire_generator.conversation.fitting import fit, preamble_of
from turnwire_generator.conversation.state import Address, Turn
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.prompt import Basis, Opening, Prompt, StoredMessage, ToolOffer
from turnwire_schemas.base import JsonObject
from turnwire_schemas.history import SUMMARIES, OfferedTool, Setup, short_digest

Read = Callable[[str, int, int], list[StoredMessage]]
"""The messages of a thread, from one index up to another."""

_NO_OPENING = Opening("", 0)
_SHAPES_A_REQUEST = {
    "api",
    "name",
    "local",
    "dialect",
    "json_calls",
    "template_has_tools",
    "context_tokens",
    "sampling",
    "vision",
}


def setup(t: Transition, adapted: JsonObject | None = None) -> Setup:
    """`adapted` is an answer's. Most of a server's steps have the same, so they share it too."""
    name, model = t.turn.ticket.agent, t.model_name
    whole = t.world.catalogs.whole(name, t.turn.snapshots)
    key = f"{model} {adapted}" if adapted else model
    if key not in whole.setups:
        settings = t.model.model_dump(include=_SHAPES_A_REQUEST, exclude_defaults=True)
        made = Setup(
            id="",
            agent=name,
            agent_version=short_digest(t.agent.model_dump_json(exclude_defaults=True).encode()),
            instructions=t.agent.instructions,
            model=model,
            settings=settings | {"adapted": adapted} if adapted else settings,
            tools=[OfferedTool.model_validate(o, from_attributes=True) for o in whole.offers],
        )
        whole.setups[key] = made.model_copy(update={"id": made.true_id})
    return whole.setups[key]


def offered(t: Transition, tools: tuple[ToolOffer, ...]) -> tuple[str, ...] | None:
    whole = t.world.catalogs.whole(t.turn.ticket.agent, t.turn.snapshots)
    return None if tools is whole.offers else tuple([tool.name for tool in tools])


def assemble(
    address: Address,
    instructions: str,
    request: Turn | Opening,
    tools: tuple[ToolOffer, ...],
    messages: list[StoredMessage],
    *,
    constrained: bool,
    max_output_tokens: int | None,
) -> Prompt:
    parts, sampling = [instructions, request.instructions], request.sampling
    if request.must_call:
        parts.append(demand(request.client_tools))
    if request.response_schema is not None:
        schema = json.dumps(request.response_schema, ensure_ascii=False)
        parts.append(f"Write your final reply as JSON alone, fitting this JSON Schema: {schema}")
    if sampling and "max_tokens" in sampling:
        sampling = dict(sampling)
        limit = sampling.pop("max_tokens")
        max_output_tokens = min(limit, max_output_tokens or limit)
    return Prompt(
        instructions="\n\n".join(filter(None, parts)),
        tools=tools,
        messages=messages,
        client=address.client,
        conversation_id=address.conversation_id,
        constrain_to=request.response_schema if constrained else None,
        max_output_tokens=max_output_tokens,
        sampling=sampling or None,
    )


def demand(client_tools: str) -> str:
    names = " or ".join(tool["name"] for tool in json.loads(client_tools))
    return f"Call {names} before you reply."


def rebuild(
    address: Address,
    read: Read,
    at: tuple[str, int],
    basis: Basis,
    opening: Opening | None,
    shared: Setup,
) -> Prompt:
    """The prompt of the step that `basis` is stored with, `at` a thread and an index."""
    opening, (thread, index) = opening or _NO_OPENING, at
    known = {offering.SEARCH.name: offering.SEARCH}
    known |= {tool["name"]: ToolOffer(**tool) for tool in json.loads(opening.client_tools or "[]")}
    known |= {tool.name: ToolOffer(**dict(tool)) for tool in shared.tools}
    names = [tool.name for tool in shared.tools] if basis.tools is None else basis.tools
    history = [
        *preamble_of(read(thread, 0, basis.start)),
        *(read(SUMMARIES, basis.summary, basis.summary + 1) if basis.summary else ()),
        *read(thread, basis.start, basis.end or index),
    ]
    history = images.for_model(history, shared.settings)
    return assemble(
        address,
        shared.instructions,
        opening,
        tuple([known[name] for name in names]),
        [*fit(history, *basis.room).messages] if basis.room else history,
        constrained=basis.constrained,
        max_output_tokens=basis.max_output_tokens,
    )
