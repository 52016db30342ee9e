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
from langgraph.prebuilt import ToolNode, tools_condition
from openai import DefaultAioHttpClient
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from bench.load import Turn, drive


@tool
async def lookup_hours(branch: Literal["central", "west"]) -> str:
    """Look up the opening hours of a library branch."""
    return {"central": "09:00–17:00", "west": "10:00–16:00"}[branch]


@asynccontextmanager
async def connect() -> AsyncIterator[Turn]:
    model = ChatOpenAI(
        model="scripted",
        base_url=os.environ["MODEL_URL"],
        api_key="unused",
        http_async_client=DefaultAioHttpClient(),
    ).bind_tools([lookup_hours])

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
        graph = builder.compile(checkpointer=saver)

        async def turn(message: str) -> str:
            thread = {"configurable": {"thread_id": uuid.uuid4().hex}}
            state = await graph.ainvoke({"messages": [message]}, thread, durability="sync")
            return state["messages"][-1].content

        yield turn


if __name__ == "__main__":
    drive(connect)
