"""Keeps processes running.

A process that dies restarts at once, and then ever more slowly while it keeps dying young.
A service that reports a mistake in its set-up is not restarted, because that would not help.
Services wait for Kafka: while it is down they cannot start, and what they report says nothing
about their set-up.
"""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from turnwire.errors import SetupError
from turnwire_ops.local.kafka import LocalKafka
from turnwire_ops.local.logs import LogReader
from turnwire_ops.local.process import Process
from turnwire_ops.local.services import Replica
from turnwire_ops.terminal import err, line
from turnwire_ops.waiting import wait_until

READY_TIMEOUT_S = 180
DRAIN_TIMEOUT_S = 20
YOUNG_S = 3
MAX_PAUSE_S = 10


@dataclass(slots=True)
class _Watched:
    name: str
    process: Process
    started_at: float
    early_deaths: int = 0
    restart_at: float | None = None


class Supervisor:
    """Starts the replicas, and takes over Kafka and the model servers, which are running."""

    def __init__(
        self, kafka: LocalKafka, model_servers: Sequence[Process], replicas: Sequence[Replica]
    ) -> None:
        now = time.monotonic()
        self._kafka = kafka
        self._replicas = replicas
        self._broker = _Watched("kafka", kafka.nodes[0], now)
        self._servers = [self._broker, *(_Watched(p.log.stem, p, now) for p in model_servers)]
        self._services = [_Watched(r.instance, r.process, now) for r in replicas]
        self._logs = {r: LogReader(r.process.log, r.instance) for r in replicas}

    def start(self) -> None:
        """Start the replicas, and wait until each of them serves."""
        for replica in self._replicas:
            replica.process.start()
        waiting = list(self._replicas)

        def all_are_ready() -> bool:
            for replica in waiting:
                self._require_running(replica)
            waiting[:] = [replica for replica in waiting if not replica.is_ready()]
            return not waiting

        logs = self._broker.process.log.parent
        failure = f"A service was not ready within {READY_TIMEOUT_S} s. See the logs in {logs}."
        wait_until(all_are_ready, timeout_s=READY_TIMEOUT_S, failure=failure)

    def watch(self, *, on_restart: Callable[[], None]) -> None:
        """Show the logs and restart what has died. Call it several times a second.

        Raises:
            SetupError: A service reported one.
        """
        for log in self._logs.values():
            for text in log.news():
                err.print(text)
        for server in self._servers:
            if not server.process.is_running and self._restart_when_due(server):
                on_restart()
        dead = [service for service in self._services if not service.process.is_running]
        if dead and self._kafka.is_serving():
            for service in dead:
                kafka_was_up = self._broker.started_at <= service.started_at
                if service.process.exit_code == os.EX_CONFIG and kafka_was_up:
                    raise SetupError(f"{service.name}: {service.process.last_words()}")
                if self._restart_when_due(service):
                    on_restart()

    def stop(self) -> None:
        """Let the replicas drain, all at once, unless Kafka is down and they would wait in vain."""
        for replica in self._replicas:
            replica.process.terminate()
        deadline = time.monotonic() + (DRAIN_TIMEOUT_S if self._broker.process.is_running else 0)
        for replica in self._replicas:
            replica.process.wait(timeout_s=max(0, deadline - time.monotonic()))

    def _require_running(self, replica: Replica) -> None:
        if not replica.process.is_running:
            for text in self._logs[replica].news()[:-1]:
                err.print(text)
            raise SetupError(f"{replica.instance}: {replica.process.last_words()}")

    def _restart_when_due(self, watched: _Watched) -> bool:
        now = time.monotonic()
        if watched.restart_at is None:
            died_young = now - watched.started_at < YOUNG_S
            watched.early_deaths = watched.early_deaths + 1 if died_young else 0
            pause_s = min(MAX_PAUSE_S, (2 ** min(watched.early_deaths, 10) - 1) / 10)
            watched.restart_at = now + pause_s
            code = watched.process.exit_code or 0
            cause = f"signal {-code}" if code < 0 else f"exit code {code}"
            err.print(line(f"{watched.name} stopped ({cause}). Restarting it.", "yellow"))
        if now < watched.restart_at:
            return False
        watched.process.start()
        watched.started_at, watched.restart_at = now, None
        return True
