"""The faults of processes. Each harms processes that the run started, and then undoes the harm."""

import asyncio
import os
import shutil
import signal
from collections import Counter
from contextlib import contextmanager

from tests.chaos.tools import CRASH_CODE

PAST_THE_SESSION_S = 9
PAST_THE_TIMEOUTS_S = 7
"""Longer than the quick tools may take, and than a call may wait for approval."""


class Faults:
    def __init__(self, rig, load, random, first_model, *, hook_replicas):
        self.rig, self.load, self.random, self.first_model = rig, load, random, first_model
        self.replicas = {
            role: [self._start(role, number) for number in range(count)]
            for role, count in {"generator": 2, "executor": 2, "hooks": hook_replicas}.items()
        }
        self.exits = Counter()
        """Why services stopped by themselves."""
        self._harmed = set()

    @classmethod
    def of(cls, role):
        """Every fault of the brokers, of the first model, or of one service."""
        shared = [cls.kill, cls.pause, cls.terminate, cls.scale, cls.kill_all]
        return {
            "broker": [cls.lose_one_broker, cls.restart_every_broker],
            "generator": [*shared, cls.delete_cache],
            "executor": [*shared, cls.crash_in_a_side_effect, cls.crash_in_every_attempt],
            "hooks": shared,
            "model": [cls.stop_the_first_model],
        }[role]

    async def kill(self, role):
        with self._one(role) as victim:
            victim.kill()
            await asyncio.sleep(self.random.choice([0, 0, 1, PAST_THE_SESSION_S]))

    async def kill_all(self, role):
        with self._harming(self.replicas[role]):
            for victim in self.replicas[role]:
                victim.kill()
            await asyncio.sleep(PAST_THE_TIMEOUTS_S)

    async def pause(self, role):
        with self._one(role) as victim:
            os.kill(victim.pid, signal.SIGSTOP)
            await asyncio.sleep(PAST_THE_SESSION_S)
            os.kill(victim.pid, signal.SIGCONT)

    async def terminate(self, role):
        with self._one(role) as victim:
            await asyncio.to_thread(victim.stop, timeout_s=40)

    async def scale(self, role):
        """Add a third replica, which has no stable name, or take it away."""
        replicas = self.replicas[role]
        if len(replicas) > 2:
            await asyncio.to_thread(replicas.pop().stop, timeout_s=40)
        else:
            replicas.append(self._start(role, 2, TURNWIRE_INSTANCE=""))

    async def delete_cache(self, role):
        with self._one(role) as victim:
            victim.kill()
            shutil.rmtree(victim.cache, ignore_errors=True)

    async def crash_in_a_side_effect(self, _role):
        self.load.call_once("charge_and_crash")

    async def crash_in_every_attempt(self, _role):
        self.load.call_once("crash")

    async def stop_the_first_model(self, _role):
        await self.first_model.__aexit__()
        try:
            await asyncio.sleep(self.random.choice([1, PAST_THE_TIMEOUTS_S]))
        finally:
            await self.first_model.__aenter__()

    async def lose_one_broker(self, _role):
        self.random.choice(self.rig.broker.nodes).kill()
        await asyncio.sleep(PAST_THE_SESSION_S)
        await asyncio.to_thread(self.rig.broker.start)

    async def restart_every_broker(self, _role):
        for node in self.rig.broker.nodes:
            node.kill()
        await asyncio.to_thread(self.rig.broker.start)

    def revive(self):
        """Restart what stopped by itself, as a supervisor would."""
        for role, replicas in self.replicas.items():
            for service in set(replicas) - self._harmed:
                if not service.is_running:
                    crashed = service.exit_code == CRASH_CODE
                    cause = "a tool crashed it" if crashed else service.last_words()[-200:]
                    self.exits[f"{role}: {cause}"] += 1
                    service.start()

    def _start(self, role, number, **env):
        if role == "generator":
            return self.rig.generator(number, **env)
        name, module = ("guard", "hooks") if role == "hooks" else ("kit", "tools")
        serves = "--module", f"tests.chaos.{module}"
        return self.rig.executor(number, name=name, serves=serves, **env)

    @contextmanager
    def _one(self, role):
        victim = self.random.choice(self.replicas[role])
        with self._harming([victim]):
            yield victim

    @contextmanager
    def _harming(self, victims):
        """They run at the start and at the end, and nothing restarts them in between."""
        self.revive()
        self._harmed.update(victims)
        yield
        self._harmed.difference_update(victims)
        for victim in victims:
            victim.start()
