"""Serves the console and the API's reference page, which hold no data and need no token."""

from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

from fastapi import APIRouter, Response

from turnwire_gateway.errors import RefusalError

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_POLICY = [
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "connect")),
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors")),
    # With these, the browser refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
]
_IMAGES = "img-src 'self' blob:"
_REFERENCE = "reference.html"


def build_router() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    contents = dict(_files_in(files("turnwire_gateway") / "console"))

    @router.get("/console/{name:path}")
    async def asset(name: str) -> Response:
        media_type = _MEDIA_TYPES.get(PurePath(name).suffix)
        if not (media_type and name in contents):
            raise RefusalError("not_found", "There is no such file.")
        return Response(contents[name], headers=_headers_of(name), media_type=media_type)

    @router.get("/")
    async def console() -> Response:
        return await asset("index.html")

    @router.get("/docs")
    async def reference() -> Response:
        return await asset(_REFERENCE)

    return router


def _headers_of(name: str) -> dict[str, str]:
    # Swagger UI's style sheet holds its icons.
    images = f"{_IMAGES} data:" if name == _REFERENCE else _IMAGES
    return {
        "content-security-policy": "; ".join([*_POLICY, images]),
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
        "cache-control": "no-cache",
    }


def _files_in(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for each in folder.iterdir():
        if each.is_dir():
            yield from _files_in(each, f"{prefix}{each.name}/")
        else:
            yield prefix + each.name, each.read_bytes()
