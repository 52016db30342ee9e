"""Finishes deferred calls from outside their executor, as from a webhook.

It only writes to one executor's results, so it needs no other right.
"""

import asyncio
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from aiokafka.errors import KafkaError
from pydantic import TypeAdapter, ValidationError

from turnwire.client.loop_thread import LoopThread
from turnwire.client.sender import TOO_LARGE, Sender
from turnwire.client.sessions import Blocking, Opening, blocking
from turnwire.errors import SetupError
from turnwire.runtime.kafka import Cluster
from turnwire.runtime.masking import Mask, names_in
from turnwire.runtime.settings import KafkaSettings, read_env_file
from turnwire.tools.results import ResultWriter
from turnwire_schemas.calls import DeferredResult, Handle, Progress
from turnwire_schemas.images import Illustrated, images_in
from turnwire_schemas.limits import MAX_NOTE_CHARS
from turnwire_schemas.names import Name

_TIMEOUT_S = 30.0
_SMALL_BYTES = 1024
"""A result is cut no further than this."""
_HEADERS = [("content-type", b"application/json")]
_handles: TypeAdapter[str] = TypeAdapter(Handle)
_names: TypeAdapter[str] = TypeAdapter(Name)


class _Credentials(ABC):
    def __init__(
        self, settings: KafkaSettings, executor: str, *, secrets: Iterable[str] = ()
    ) -> None:
        """Write the results of `executor`, with the values in `secrets` masked."""
        try:
            self.settings, self.executor = settings, _names.validate_python(executor)
        except ValidationError:
            raise SetupError(f"{executor!r} cannot be an executor's name.") from None
        self._secrets = _listed(secrets)
        self._prepare()

    @classmethod
    def from_env(
        cls,
        env_file: Path | str | None = None,
        *,
        executor: str | None = None,
        secrets: Iterable[str] = (),
    ) -> Self:
        """Take the `TURNWIRE_*` variables of this process, or those of a credentials file.

        Args:
            env_file: `executor.<name>.env` or `results.<name>.env`.
            executor: Whose calls it finishes. By default, the one that the credentials are for.
            secrets: Values to mask, beside those of the executor's secrets that this process has.
        """
        given = dict(os.environ) if env_file is None else read_env_file(Path(env_file))
        settings = KafkaSettings.of(given)
        executor = executor or given.get("TURNWIRE_EXECUTOR") or _executor_of(settings)
        sources = given, os.environ
        lists = [s.get(f"TURNWIRE_{kind}", "") for s in sources for kind in ("SECRETS", "MASKED")]
        values = [s[name] for s in sources for name in names_in(",".join(lists)) if name in s]
        return cls(settings, executor, secrets=[*_listed(secrets), *values])

    @abstractmethod
    def _prepare(self) -> None: ...


class Results(_Credentials):
    """Finishes one executor's deferred calls. It connects in `async with`, or on first use.

    Each method returns once Kafka has the record, and is safe to repeat. It cannot tell whether
    the call still waits: the first result counts.

    Raises:
        ValueError: The handle is not one that a tool was given.
        SetupError: Kafka cannot be reached, or does not let this user write those results.
        TimeoutError: Kafka did not confirm the record within `timeout_s`.
    """

    def _prepare(self) -> None:
        password = self.settings.kafka_password
        self._mask = Mask([*self._secrets, password.get_secret_value() if password else ""])
        self._topic = self.settings.names.results(self.executor)
        self._sender = Sender(self.settings, self._topic)
        self._opening = Opening(self._connect)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_closed = False

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Disconnect. Later calls raise `RuntimeError`."""
        self._is_closed = True
        await self._opening.cancel()
        await self._sender.__aexit__()

    async def finish(
        self, handle: str, result: Any, *, is_error: bool = False, timeout_s: float = _TIMEOUT_S
    ) -> None:
        """Give a call its result, which is written and cut as a tool's is.

        Args:
            handle: The tool's `ctx.handle`.
            result: What the model reads. A value that is not a string is sent as JSON.
            is_error: The call failed, and had no effect.
            timeout_s: How long to wait for Kafka.
        """
        text, limits = self._text(result), self.settings.limits
        record = DeferredResult(
            handle=_checked(handle), content=text, images=images_in(text), is_error=is_error
        )
        await self._write(
            record.cut_to(limits.result).with_images_within(limits.request), timeout_s
        )

    async def fail(self, handle: str, reason: Any, *, timeout_s: float = _TIMEOUT_S) -> None:
        """Say that a call had no effect, and why, as `ToolError` does."""
        await self.finish(handle, reason, is_error=True, timeout_s=timeout_s)

    async def progress(self, handle: str, note: str, *, timeout_s: float = _TIMEOUT_S) -> None:
        """Tell the client how far a call is. The call goes on waiting."""
        record = Progress(handle=_checked(handle), note=self._text(note)[:MAX_NOTE_CHARS])
        await self._write(record, timeout_s)

    def _text(self, value: Any) -> str:
        text = ResultWriter(self.settings.limits.result, has_effects=False).write(value)
        return Illustrated.of(self._mask.for_record(text), images_in(text))

    async def _open(self) -> None:
        if self._is_closed:
            raise RuntimeError("This `Results` is closed. Make a new one for each `async with`.")
        loop = asyncio.get_running_loop()
        self._loop = self._loop or loop
        if loop is not self._loop:  # Its producer's tasks would never run.
            raise RuntimeError("This `Results` belongs to another event loop. Use `SyncResults`.")
        await self._opening.wait()

    async def _connect(self) -> None:
        try:
            async with Cluster.connect(self.settings) as cluster:
                await cluster.partition_counts([self._topic])
            await self._sender.__aenter__()
        except KafkaError as error:
            raise self._refusal(error) from error

    async def _write(self, record: DeferredResult | Progress, timeout_s: float) -> None:
        try:
            async with asyncio.timeout(timeout_s):
                await self._open()
                await self._send(record)
        except (TimeoutError, KafkaError) as error:
            if isinstance(error, KafkaError) and not error.retriable:
                raise self._refusal(error) from error
            raise TimeoutError(
                f"Kafka at {self.settings.kafka_bootstrap} did not confirm the record for "
                f"{record.handle}. It may still arrive, and it is safe to send again."
            ) from error

    async def _send(self, record: DeferredResult | Progress) -> None:
        if record.partition >= self._sender.partitions:
            raise ValueError(
                f"No call has the handle {record.handle!r}: {self._topic} has only "
                f"{self._sender.partitions} partitions. Is it from another namespace?"
            )
        try:
            await self._sender.send(record.call_id, record.encode(), _HEADERS, record.partition)
        except TOO_LARGE:
            if isinstance(record, Progress):
                raise
            if record.images:
                await self._send(record.with_images_within(0))
            elif (size := len(record.content.encode())) > _SMALL_BYTES:
                await self._send(record.cut_to(size // 2))
            else:
                raise

    def _refusal(self, error: KafkaError) -> SetupError:
        return SetupError(
            f"Cannot write to {self._topic} as {self.settings.who}: {error}. "
            f"Use the credentials of executor.{self.executor} or results.{self.executor}."
        )


class _Session(Results):
    def _prepare(self) -> None:
        super()._prepare()
        self.thread = LoopThread(on_stop=self.close)

    async def open(self) -> None:
        await self._open()


class SyncResults(_Credentials, Blocking[_Session]):
    """`Results`' methods, blocking. Make one, at import if you like, and share it between threads.

    Each process connects on its own first call, so it may be made, and used, before a fork.
    """

    def _prepare(self) -> None:
        Blocking.__init__(self)

    finish = blocking(Results.finish)
    fail = blocking(Results.fail)
    progress = blocking(Results.progress)

    def _new_session(self) -> _Session:
        return _Session(self.settings, self.executor, secrets=self._secrets)


def _listed(secrets: Iterable[str]) -> list[str]:
    return [secrets] if isinstance(secrets, str) else list(secrets)


def _checked(handle: str) -> str:
    try:
        return _handles.validate_python(handle)
    except ValidationError:
        raise ValueError(
            f"{handle!r:.100} is not a handle. Pass the tool's `ctx.handle` unchanged: "
            "it is the call's id, a dot and a number."
        ) from None


def _executor_of(settings: KafkaSettings) -> str:
    """For credentials that do not say, but have the default user name."""
    pattern = rf"{settings.namespace}\.(?:executor|results)\.([a-z0-9-]+)"
    if found := re.fullmatch(pattern, settings.kafka_username or ""):
        return found[1]
    raise SetupError(
        f"The credentials of {settings.who} name no executor. Use executor.<name>.env or "
        "results.<name>.env, set TURNWIRE_EXECUTOR, or pass `executor=`."
    )
