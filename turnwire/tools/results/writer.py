"""Writes any value as JSON.

A tool that has returned is finished, so a part that cannot be written becomes a note in its place.
A generator is not finished: it is the tool's own code, and what it raises is the tool's failure.
"""

import inspect
from collections.abc import AsyncIterable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from typing import Any

import structlog
from pydantic_core import to_json

from turnwire.errors import OutcomeUnknownError, ToolError
from turnwire.tools.deferred import Deferred
from turnwire.tools.results.objects import simplify
from turnwire.tools.results.ordinary import YEAR_ONE, is_ordinary
from turnwire.tools.results.shapes import Items, Pairs
from turnwire_schemas.images import Illustrated, Image, media_type_of
from turnwire_schemas.limits import MAX_IMAGES
from turnwire_schemas.messages import has_image_parts, joined

log = structlog.get_logger()

_MAX_DEPTH = 120
_READ_AHEAD = 8
"""How many times the result's limit is read before the rest is left out. It may have no end."""


class ResultWriter:
    """For one attempt. With `has_effects`, a generator runs to its end however much it yields."""

    def __init__(self, max_bytes: int, *, has_effects: bool) -> None:
        self.deferred: Deferred | None = None
        """One that the value was or held, as when a generator ends with it. Its note is written."""
        self._room = _READ_AHEAD * max_bytes
        self._has_effects = has_effects
        self._images: list[str] = []
        self._open: set[int] = set()
        self._failure: BaseException | None = None

    def write(self, value: Any) -> str:
        """The text knows its images, each of which has a placeholder in it."""
        if isinstance(value, str):
            return value
        if isinstance(value, bytes) and media_type_of(value):
            value = Image(value)
        if has_image_parts(value):
            return joined(value)
        if isinstance(value, Deferred):
            self.deferred = value
            return "" if value.note is None else self.write(value.note)
        with suppress(ValueError, RecursionError):
            if is_ordinary(value) and YEAR_ONE not in (text := _json(value)):
                return text
        return Illustrated.of(_json(self._plain(value)), self._images)

    async def write_stream(self, stream: AsyncIterable[Any]) -> str:
        items: list[Any] = []
        try:
            with self._partly_done(items):
                async for item in stream:
                    if not self._add(items, item):
                        break
        finally:
            if inspect.isasyncgen(stream):
                await stream.aclose()
        return Illustrated.of(_json(items), self._images)

    def _plain(self, value: Any) -> Any:
        """Return JSON's own types, and spend no more room than their text will take."""
        kind = type(value)
        if kind is str:
            self._room -= len(value) + 2
            return value if value.isascii() else value.encode(errors="replace").decode()
        self._room -= 1
        if value is None or kind is int or kind is float or kind is bool:
            return value
        if id(value) in self._open:
            return f"[the {kind.__name__} that holds this]"
        if len(self._open) > _MAX_DEPTH:
            return f"[a {kind.__name__} that is nested too deeply]"
        self._open.add(id(value))
        try:
            return self._expand(value)
        except Exception as error:
            if error is self._failure:
                raise
            log.exception("A part of a tool's result cannot be read", type=kind.__name__)
            return f"[a {kind.__name__} that could not be read]"
        finally:
            self._open.remove(id(value))

    def _expand(self, value: Any) -> Any:
        kind = type(value)
        if kind is dict or kind is Pairs:
            return self._object(value.items() if kind is dict else value.pairs)
        if kind is list or kind is tuple or kind is Items:
            return self._array(value.items if kind is Items else value)
        if isinstance(value, Deferred):
            self.deferred = value
            return self._plain(value.note)
        if isinstance(value, Image):
            self._images.append(value.url)
            self._room -= 0 if len(self._images) <= MAX_IMAGES else len(value.url)
            return self._plain(repr(value))
        if isinstance(value, Generator):
            return self._run(value)
        if inspect.iscoroutine(value) or inspect.isasyncgen(value):
            self._failure = TypeError(f"The result holds {value.__qualname__}(), which never ran")
            if inspect.iscoroutine(value):
                value.close()
            raise self._failure
        simpler = simplify(value)
        if type(simpler) is Pairs or type(simpler) is Items:
            return self._expand(simpler)
        return self._plain(simpler)

    def _array(self, values: Iterable[Any]) -> list[Any]:
        return [self._plain(each) for each in takewhile(lambda _: self._room >= 0, values)]

    def _object(self, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in pairs:
            if self._room < 0:
                break
            name = first = _key(self._plain(key))
            count = 1
            while name in fields:  # As when a join gives two columns one name.
                name = f"{first}_{(count := count + 1)}"
            fields[name] = self._plain(value)
        return fields

    def _run(self, generator: Generator[Any, Any, Any]) -> list[Any]:
        """What it yields, and then what it returns."""
        items: list[Any] = []
        try:
            with closing(generator), self._partly_done(items):
                try:
                    while self._add(items, next(generator)):
                        pass
                except StopIteration as end:
                    items += [] if end.value is None else [self._plain(end.value)]
        except Exception as error:
            self._failure = error
            raise
        return items

    def _add(self, items: list[Any], item: Any) -> bool:
        """Say whether to go on."""
        if self._room >= 0 or isinstance(item, Deferred):
            items.append(self._plain(item))
        return self._room >= 0 or self._has_effects

    @contextmanager
    def _partly_done(self, items: list[Any]) -> Iterator[None]:
        """`ToolError` says that nothing happened, which is in doubt once the tool has yielded."""
        try:
            yield
        except ToolError as error:
            if items and self._has_effects:
                raise OutcomeUnknownError(
                    f"{error} Before that, it gave {_json(items)}."
                ) from error
            raise


def _key(plain: Any) -> str:
    if type(plain) is list:
        return ",".join(map(_key, plain))
    return plain if type(plain) is str else _json(plain)


def _json(value: Any) -> str:
    return to_json(value, bytes_mode="base64", inf_nan_mode="strings").decode()
