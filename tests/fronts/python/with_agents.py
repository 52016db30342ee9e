"""The OpenAI Agents SDK: a function on both APIs, whole and streamed; a handoff; an approval."""

import asyncio
import json

from agents import (
    Agent,
    HostedMCPTool,
    OpenAIChatCompletionsModel,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI

set_tracing_disabled(True)


@function_tool
def locate(precise: bool) -> str:
    """Say where the user is."""
    return "In Oslo"


async def main():
    outputs = []
    for model in ("clerk", OpenAIChatCompletionsModel("clerk", AsyncOpenAI())):
        agent = Agent(name="Guide", instructions="Be brief.", model=model, tools=[locate])
        outputs.append((await Runner.run(agent, "Near me?")).final_output)
        streamed = Runner.run_streamed(agent, "Near me?")
        async for _ in streamed.stream_events():
            pass
        outputs.append(streamed.final_output)

    approvals = HostedMCPTool(
        tool_config={"type": "mcp", "server_label": "turnwire"},
        on_approval_request=lambda request: {"approve": True},
    )
    till = Agent(name="Till", model="clerk", tools=[approvals])
    outputs.append((await Runner.run(till, "Refund me.")).final_output)

    poet = Agent(name="Poet", instructions="Rhyme.", model="clerk")
    front = Agent(name="Front", instructions="Route.", model="clerk", handoffs=[poet])
    outputs.append((await Runner.run(front, "A poem!")).final_output)
    print(json.dumps(outputs))


asyncio.run(main())
