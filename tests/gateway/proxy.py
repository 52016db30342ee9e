"""A proxy that ends TLS and serves the gateway under a path prefix, over HTTP/1.1."""

import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web
from yarl import URL

from tests.ops.certificates import Authority
from turnwire_ops.local.ports import LOOPBACK, free_port

PREFIX = "/ops/turnwire/"
_PER_HOP = {"host", "connection", "content-length", "transfer-encoding"}


@asynccontextmanager
async def tls_proxy(gateway_url, folder):
    """Yield the console's address. Whatever is outside the prefix is not found."""

    async def forward(request):
        if not request.raw_path.startswith(PREFIX):
            raise web.HTTPNotFound
        url = URL(f"{gateway_url}/{request.raw_path.removeprefix(PREFIX)}", encoded=True)
        sent = {"headers": _passed_on(request.headers), "data": await request.read() or None}
        async with session.request(request.method, url, **sent) as answer:
            response = web.StreamResponse(status=answer.status, headers=_passed_on(answer.headers))
            with suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
        return response

    tls, port = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), free_port()
    tls.load_cert_chain(Authority(folder).issue("proxy"))
    runner = web.ServerRunner(web.Server(forward, handler_cancellation=True), shutdown_timeout=1)
    async with aiohttp.ClientSession() as session:
        await runner.setup()
        try:
            await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls).start()
            yield f"https://{LOOPBACK}:{port}{PREFIX}"
        finally:
            await runner.cleanup()


def _passed_on(headers):
    return {name: value for name, value in headers.items() if name.lower() not in _PER_HOP}
