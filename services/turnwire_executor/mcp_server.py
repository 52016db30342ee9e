"""Serves the tools of an MCP server, under the same checks as any others."""

import asyncio
import json
import os
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TextIO

import httpx2
import mcp
import structlog
from mcp import types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from turnwire.errors import OutcomeUnknownError, SetupError, ToolError
from turnwire.tools import Tool, tool
from turnwire_executor.toolbox import Toolbox
from turnwire_schemas.config import McpConfig
from turnwire_schemas.limits import MAX_RECORD_BYTES

log = structlog.get_logger()

_CHECK_EVERY_S = 2
_REFUSALS = (types.INVALID_PARAMS, types.INVALID_REQUEST, types.METHOD_NOT_FOUND)


@asynccontextmanager
async def open_server(config: McpConfig) -> AsyncIterator[Toolbox]:
    """The executor stops if the server goes away or changes its tools, to be started afresh."""
    async with AsyncExitStack() as stack:
        if config.url:
            token = os.environ[config.token_env] if config.token_env else None
            headers = {"authorization": f"Bearer {token}"} if token else {}
            http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(None, connect=10))
            transport = streamable_http_client(
                config.url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MAX_RECORD_BYTES,
            )
        else:
            env = {name: v for name, v in os.environ.items() if not name.startswith("TURNWIRE_")}
            command = StdioServerParameters(
                command=config.command[0], args=config.command[1:], env=env
            )
            transport = stdio_client(command, errlog=stack.enter_context(_masked_log()))
        try:
            client = await stack.enter_async_context(mcp.Client(transport))
        except (FileNotFoundError, PermissionError) as error:
            raise SetupError(f"Cannot start {config.command[0]}: {error.strerror}") from None
        listed = await _list_tools(client)
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(_watch(client, listed))
            yield Toolbox([*_adapt_all(client, listed, trusted=config.trust_hints)])
            watching.cancel()


async def _list_tools(client: mcp.Client) -> list[types.Tool]:
    page = await client.list_tools(cache_mode="bypass")
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor, cache_mode="bypass")
        tools += page.tools
    return sorted(tools, key=lambda each: each.name)


async def _watch(client: mcp.Client, announced: list[types.Tool]) -> None:
    while await _list_tools(client) == announced:  # noqa: ASYNC110
        await asyncio.sleep(_CHECK_EVERY_S)
    raise RuntimeError("The MCP server's tools have changed.")


def _adapt_all(
    client: mcp.Client, listed: list[types.Tool], *, trusted: bool
) -> Iterator[Tool[..., Any]]:
    """A third party's tool cannot be mended here, so it must not cost the server's others."""
    for each in listed:
        try:
            yield _adapt(client, each, trusted=trusted)
        except SetupError as error:
            log.error("Leaving out one of the MCP server's tools", cause=str(error))


def _adapt(client: mcp.Client, listed: types.Tool, *, trusted: bool) -> Tool[..., Any]:
    hints = (trusted and listed.annotations) or types.ToolAnnotations()

    # No error of MCP's shows that nothing happened. Servers turn any exception into `isError`, and
    # a tool that is under way can raise each of the protocol's errors, INVALID_PARAMS too.
    failed = ToolError if hints.read_only_hint else OutcomeUnknownError

    async def call(**arguments: Any) -> str:
        try:
            result = await client.call_tool(listed.name, arguments)
        except mcp.MCPError as error:
            if error.code in _REFUSALS:
                raise failed(error.message) from None
            raise
        if result.is_error:
            raise failed(_as_text(result))
        return _as_text(result)

    return tool(
        name=listed.name,
        description=listed.description or "",
        parameters=listed.input_schema,
        read_only=bool(hints.read_only_hint),
        idempotent=bool(hints.idempotent_hint),
    )(call)


def _as_text(result: types.CallToolResult) -> str:
    if not result.content:
        return json.dumps(result.structured_content, ensure_ascii=False)
    parts = (getattr(block, "resource", block) for block in result.content)
    return "\n".join(
        getattr(part, "text", None) or f"[{getattr(part, 'uri', type(part).__name__)}]"
        for part in parts
    )


def _masked_log() -> TextIO:
    """A pipe to this process's standard error, which masks secrets."""
    reading, writing = os.pipe()

    def copy() -> None:
        with os.fdopen(reading, errors="replace") as lines:
            for line in lines:
                sys.stderr.write(line)

    threading.Thread(target=copy, daemon=True).start()
    return os.fdopen(writing, "w")
