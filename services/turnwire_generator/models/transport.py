"""One HTTP exchange with a model server, with every way to fail turned into a `ModelError`."""

import asyncio
import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import aiohttp
from yarl import URL

from turnwire_generator.dialects import TooLongError
from turnwire_generator.models.access import ServerAccess
from turnwire_generator.models.api import Api, Delta
from turnwire_generator.models.errors import (
    ModelError,
    refusal,
    refused_by_proxy,
    unavailable,
    unusable,
)
from turnwire_schemas.config import ModelConfig
from turnwire_schemas.limits import MAX_RECORD_BYTES

_CONNECT_TIMEOUT_S = 10
_KEEP_ALIVE_S = 4
"""vLLM and llama.cpp close an idle connection after five seconds."""
_LARGE_BODY_BYTES = 64 * 1024
"""Past this, a body is sent in pieces, and may have to wait for the server to read them."""
_MAX_ERROR_BYTES = 64 * 1024
_MAX_ERROR_CHARS = 1000


class Transport:
    def __init__(self, config: ModelConfig) -> None:
        self._timeout_s = config.timeout_s
        self._access = ServerAccess(config)
        self.urls = self._access.urls
        self._connected: set[URL] = set()
        """The servers to which a connection may have been kept."""
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=self._access.trust, keepalive_timeout=_KEEP_ALIVE_S
            ),
            timeout=aiohttp.ClientTimeout(
                sock_connect=_CONNECT_TIMEOUT_S, sock_read=config.timeout_s
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def exchange(
        self,
        api: Api,
        url: URL,
        body: bytes,
        trace: dict[str, str],
        on_delta: Callable[[Delta], None],
    ) -> None:
        """Send a request and pass on its response. Leaving early closes the connection."""
        headers = {**self._access.headers, **trace}
        try:
            async with await self._post(url, body, headers) as response:
                if response.status != 200:
                    detail = await _read(response, _MAX_ERROR_BYTES)
                    raise refusal(response.status, detail, response.headers.get("Retry-After"))
                kind = response.headers.get("Content-Type", "")
                if "event-stream" in kind or "ndjson" in kind:
                    await _read_stream(api, response, on_delta)
                else:
                    whole = await _read(response, MAX_RECORD_BYTES)
                    _check_size(whole)
                    on_delta(api.read_body(whole))
        except ModelError as error:
            raise self._fit_for_clients(error) from None
        except (aiohttp.ClientError, OSError) as error:
            raise self._explain(error) from None

    async def inquire(self, url: URL, body: bytes) -> bytes:
        """The answer to a question about the model. It is empty if the server gives none."""
        with suppress(aiohttp.ClientError, OSError):
            async with await self._post(url, body, {**self._access.headers}) as response:
                if response.status == 200:
                    return await _read(response, MAX_RECORD_BYTES)
        return b""

    async def _post(self, url: URL, body: bytes, headers: dict[str, str]) -> aiohttp.ClientResponse:
        if url in self._connected:
            # A server may close a kept connection just as it is used again. That is no fault.
            try:
                return await self._send(url, body, headers)
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                self._connected.discard(url)
        response = await self._send(url, body, headers)
        self._connected.add(url)
        return response

    async def _send(self, url: URL, body: bytes, headers: dict[str, str]) -> aiohttp.ClientResponse:
        proxy = self._access.proxy(url)
        post = partial(self._session.post, url, headers=headers, proxy=proxy, allow_redirects=False)
        if len(body) < _LARGE_BODY_BYTES:
            return await post(data=body)
        # The read timeout starts only once the body is sent, and a frozen server takes no body.
        async with asyncio.timeout(self._timeout_s):
            return await post(data=io.BytesIO(body))

    def _explain(self, error: Exception) -> ModelError:
        """Word a network error. Its own text would hold the URL."""
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            message = "The model server's certificate is not trusted. Check `url` and `ca_file`."
            return unusable(message)
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return refused_by_proxy(error.status)
        if isinstance(error, aiohttp.ClientProxyConnectionError):
            return unavailable("is behind a proxy that cannot be reached (HTTPS_PROXY, HTTP_PROXY)")
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return unavailable(
                f"took no connection within {_CONNECT_TIMEOUT_S} s", silent_s=_CONNECT_TIMEOUT_S
            )
        if isinstance(error, TimeoutError):
            return unavailable(f"was silent for {self._timeout_s:g} s", silent_s=self._timeout_s)
        if isinstance(error, aiohttp.ClientConnectorError):
            if isinstance(error.os_error, ConnectionRefusedError):
                return unavailable("refused the connection")
            return unavailable(f"cannot be reached ({error.strerror or type(error).__name__})")
        return unavailable(f"broke off the connection ({type(error).__name__})")

    def _fit_for_clients(self, error: ModelError) -> ModelError:
        """A server's own words can be long, or repeat what it was sent."""
        message = str(error)
        for secret in self._access.secrets:
            message = message.replace(secret, "***")
        error.args = (message[:_MAX_ERROR_CHARS].encode(errors="replace").decode(),)
        return error


async def _read(response: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    """Read a body to its end, or until it is longer than `most_bytes`."""
    if response.content.is_eof():
        return response.content.read_nowait()
    body = bytearray()
    while len(body) <= most_bytes and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body)


async def _read_stream(
    api: Api, response: aiohttp.ClientResponse, on_delta: Callable[[Delta], None]
) -> None:
    # aiohttp's own line reader refuses a line as long as a large call that comes in one piece.
    unfinished = bytearray()
    while chunk := await response.content.readany():
        unfinished += chunk
        if b"\n" in chunk:
            *lines, rest = bytes(unfinished).split(b"\n")
            unfinished[:] = rest
            for line in lines:
                if line and (delta := api.read_line(line)):
                    on_delta(delta)
        _check_size(unfinished)
    if unfinished and (delta := api.read_line(bytes(unfinished))):
        on_delta(delta)


def _check_size(data: bytes | bytearray) -> None:
    if len(data) > MAX_RECORD_BYTES:
        raise TooLongError
