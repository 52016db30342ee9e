"""The two ways to reach an MCP server. Neither lets a secret or a token into the log."""

import asyncio
import logging
import os
import shutil
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any

import httpx2
import structlog
from mcp.client.oauth import ClientCredentialsAuth
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError

from turnwire.errors import SetupError
from turnwire.runtime.masking import Mask
from turnwire_executor.mcp_server.decoding import read_half_characters
from turnwire_executor.mcp_server.failures import StatusError
from turnwire_schemas.config import McpConfig
from turnwire_schemas.limits import MAX_RECORD_BYTES

log = structlog.get_logger()

_LIMITS = httpx2.Limits(max_connections=None, keepalive_expiry=1)
"""A call must not queue for a connection, nor take one that the server is about to close."""
_GOODBYE_TIMEOUT = httpx2.Timeout(2)

Watcher = Callable[[bool], None]
"""Is told whether notifications can arrive, which a transport sees and the SDK keeps to itself."""
Transport = Callable[[Watcher], AbstractAsyncContextManager[Any]]


def transport_for(config: McpConfig, mask: Mask) -> Transport:
    _take_over_sdk_logs(mask)
    read_half_characters()
    if config.url:
        token = os.environ[config.token_env].strip() if config.token_env else None
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return partial(_over_http, config.url, headers, _oauth(config, config.url, mask), mask)
    if not shutil.which(config.command[0]):
        raise SetupError(f"Cannot start {config.command[0]}: there is no such program to run.")
    return partial(_over_stdio, config.command, mask.by_line())


@asynccontextmanager
async def _over_stdio(command: list[str], mask: Mask, watcher: Watcher) -> AsyncIterator[Any]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("TURNWIRE_")}
    child = StdioServerParameters(command=command[0], args=command[1:], env=env)
    loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()

    def copy_log() -> None:
        with os.fdopen(reading, errors="replace") as lines:
            for line in lines:
                sys.stderr.write(mask(line))
        with suppress(RuntimeError):  # The loop has ended. Otherwise, the child most likely has.
            loop.call_soon_threadsafe(watcher, False)

    watcher(True)
    threading.Thread(target=copy_log, daemon=True).start()
    with os.fdopen(writing, "w") as errors:
        async with stdio_client(child, errlog=errors) as streams:
            errors.close()  # The pipe now ends with the child.
            yield streams


@asynccontextmanager
async def _over_http(
    url: str, headers: dict[str, str], auth: httpx2.Auth | None, mask: Mask, watcher: Watcher
) -> AsyncIterator[Any]:
    async with (
        _HttpClient(
            watcher,
            headers=headers,
            auth=auth,
            timeout=httpx2.Timeout(None, connect=10),
            limits=_LIMITS,
            event_hooks=_masking_credentials(mask),
        ) as http,
        streamable_http_client(
            url,
            http_client=http,
            max_sse_event_size=MAX_RECORD_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


class _HttpClient(httpx2.AsyncClient):
    """Looks at each response in `send`, as a hook would see a 401 before OAuth could mend it."""

    def __init__(self, watcher: Watcher, **options: Any) -> None:
        super().__init__(**options)
        self._watcher = watcher

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method == "GET" and "last-event-id" not in request.headers:
            return await self._open_notifications(request, **options)
        if request.method == "DELETE":
            request.extensions["timeout"] = _GOODBYE_TIMEOUT.as_dict()
        response = await super().send(request, **options)
        if request.method == "POST" and response.is_error and not _is_for_the_sdk(response):
            await response.aread()
            raise StatusError(response)
        return response

    async def _open_notifications(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        is_open = False
        try:
            response = await super().send(request, **options)
            is_open = response.is_success
            return response
        finally:
            self._watcher(is_open)


def _is_for_the_sdk(response: httpx2.Response) -> bool:
    """Whether it is part of the protocol: a version's refusal, a lost session, or an error."""
    sent, status = response.request.headers, response.status_code
    is_json = response.headers.get("content-type", "").startswith("application/json")
    return (
        sent.get("mcp-method") == "server/discover"
        or (status == 404 and "mcp-session-id" in sent)
        or (status in (400, 404) and is_json)
    )


def _oauth(config: McpConfig, url: str, mask: Mask) -> httpx2.Auth | None:
    """One for all connections, so that a new one needs no new token."""
    if not (oauth := config.oauth):
        return None
    if not (secret := os.environ[oauth.client_secret_env].strip()):
        raise SetupError(f"The secret {oauth.client_secret_env} is empty.")
    try:
        return ClientCredentialsAuth(
            url,
            issuer=oauth.issuer,
            client_id=oauth.client_id,
            client_secret=secret,
            scopes=oauth.scopes,
            resource=oauth.resource,
            allow_insecure_http=url.startswith("http:") or oauth.issuer.startswith("http:"),
            http_client_factory=partial(httpx2.AsyncClient, event_hooks=_masking_credentials(mask)),
        )
    except ValueError as error:
        raise SetupError(f"mcp.oauth: {error}") from None


def _masking_credentials(mask: Mask) -> dict[str, list[Callable[..., Any]]]:
    """Each is masked before it is first sent, and so before anyone can echo it."""

    async def note(request: httpx2.Request) -> None:
        if credentials := request.headers.get("authorization", "").partition(" ")[2]:
            mask.add(credentials)

    return {"request": [note]}


def _take_over_sdk_logs(mask: Mask) -> None:
    for name in ("mcp", "client"):  # The second is the logger of the SDK's session.
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [_SdkLog(mask.by_line())], False
    for name in ("httpx2", "httpcore2"):  # They narrate each request, with its URL and headers.
        logging.getLogger(name).setLevel(logging.WARNING)


class _SdkLog(logging.Handler):
    """Leaves out tracebacks. They quote input cut short, where a secret is not recognised."""

    def __init__(self, mask: Mask) -> None:
        super().__init__(logging.WARNING)
        self._mask = mask

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        first = error.errors()[0] if isinstance(error, ValidationError) else None
        if first and first["type"] == "json_invalid" and isinstance(first["input"], str):
            log.warning("The MCP server wrote what is not JSON", text=self._mask(first["input"]))
        else:
            log.warning(record.getMessage(), cause=type(error).__name__ if error else None)
