"""Serves the console and the API's reference page, which hold no data and need no token.

A page names its files by a digest of them all, so a browser asks for each only once a release.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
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
_CONSOLE, _REFERENCE = "index.html", "reference.html"
_REFERENCE_SCRIPTS = "reference.js", "vendor/swagger-ui-bundle.js"
_FOR_GOOD = "max-age=31536000, immutable"


def build_router() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    contents = dict(_files_in(files("turnwire_gateway") / "console"))
    release = sha256(b"".join(contents[name] for name in sorted(contents))).hexdigest()[:12]
    contents[_CONSOLE] = contents[_CONSOLE].replace(b"</head>", _preloads(contents) + b"</head>")
    for page in (_CONSOLE, _REFERENCE):
        contents[page] = contents[page].replace(b'="console/', f'="console/{release}/'.encode())

    def serve(name: str, caching: str = "no-cache") -> Response:
        media_type = _MEDIA_TYPES.get(PurePath(name).suffix)
        if not (media_type and name in contents):
            raise RefusalError("not_found", "There is no such file.")
        headers = _headers_of(name) | {"cache-control": caching}
        return Response(contents[name], headers=headers, media_type=media_type)

    @router.get("/console/{digest}/{name:path}")
    async def asset(digest: str, name: str) -> Response:
        """During an upgrade, the page may have come from a gateway with other files."""
        return serve(name, _FOR_GOOD) if digest == release else serve(name)

    @router.get("/")
    async def console() -> Response:
        return serve(_CONSOLE)

    @router.get("/docs")
    async def reference() -> Response:
        return serve(_REFERENCE)

    return router


def _preloads(names: Iterable[str]) -> bytes:
    """Or the browser would learn of each module only from the one that imports it."""
    scripts = (name for name in names if name.endswith(".js") and name not in _REFERENCE_SCRIPTS)
    return "".join(f'<link rel="modulepreload" href="console/{name}">' for name in scripts).encode()


def _headers_of(name: str) -> dict[str, str]:
    # Swagger UI's style sheet holds its icons.
    images = f"{_IMAGES} data:" if name == _REFERENCE else _IMAGES
    return {
        "content-security-policy": "; ".join([*_POLICY, images]),
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
    }


def _files_in(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for each in folder.iterdir():
        if each.is_dir():
            yield from _files_in(each, f"{prefix}{each.name}/")
        else:
            yield prefix + each.name, each.read_bytes()
