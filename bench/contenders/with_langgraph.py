"""LangGraph on Postgres, with `durability="sync"`. Client and agent are one process."""

import os
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openai import DefaultAioHttpClient
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from bench import real
from bench.load import Turn, drive


@tool
async def lookup_hours(branch: Literal["central", "west"]) -> str:
    """Look up the opening hours of a library branch."""
    return {"central": "09:00–17:00", "west": "10:00–16:00"}[branch]


@asynccontextmanager
async def _graph(*other_tools: dict[str, Any]) -> AsyncIterator[CompiledStateGraph]:
    model = ChatOpenAI(
        model="scripted",
        base_url=os.environ["MODEL_URL"],
        api_key="unused",
        http_async_client=DefaultAioHttpClient(),
    ).bind_tools([lookup_hours, *other_tools])

    async def ask(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    async def route(state: MessagesState) -> str:
        """Async, so that LangGraph does not send it to a thread."""
        return tools_condition(state)

    builder = StateGraph(MessagesState).add_node(ask).add_node("tools", ToolNode([lookup_hours]))
    builder.add_edge(START, "ask").add_conditional_edges("ask", route).add_edge("tools", "ask")
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    url = os.environ["POSTGRES_URL"]
    async with AsyncConnectionPool(url, min_size=8, kwargs=options, open=False) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        yield builder.compile(checkpointer=saver)


def _new_thread() -> dict[str, Any]:
    return {"configurable": {"thread_id": uuid.uuid4().hex}}


@asynccontextmanager
async def connect() -> AsyncIterator[Turn]:
    async with _graph() as graph:

        async def turn(message: str) -> str:
            state = await graph.ainvoke({"messages": [message]}, _new_thread(), durability="sync")
            return state["messages"][-1].content

        yield turn


@asynccontextmanager
async def connect_real() -> AsyncIterator[real.Begin]:
    async with _graph(*real.other_tools()) as graph:

        async def begin(history: list[Any]) -> real.Talk:
            await graph.aupdate_state(thread := _new_thread(), {"messages": history}, "ask")

            async def talk() -> AsyncIterator[str]:
                question, options = {"messages": [real.QUESTION]}, {"durability": "sync"}
                pieces = graph.astream(question, thread, stream_mode="messages", **options)
                async for piece, source in pieces:
                    if source["langgraph_node"] == "ask" and piece.content:
                        yield piece.content

            return talk

        yield begin


if __name__ == "__main__":
    drive(connect, connect_real)
