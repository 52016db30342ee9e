"""The faults. Each harms processes that the run started, and then undoes the harm."""

import asyncio
import os
import shutil
import signal

PAST_THE_SESSION_S = 9


class Faults:
    def __init__(self, rig, random):
        self.rig, self.random = rig, random
        self.replicas = {
            "generator": [rig.generator(number) for number in range(2)],
            "executor": [rig.executor(number) for number in range(2)],
        }
        self.spares = {"generator": None, "executor": None}

    @classmethod
    def of(cls, role):
        """Every fault of the brokers, or of one service."""
        if role == "broker":
            return [cls.lose_one_broker, cls.restart_every_broker]
        faults = [cls.kill, cls.pause, cls.terminate, cls.scale]
        return [*faults, cls.delete_cache] if role == "generator" else faults

    async def kill(self, role):
        victim = self.random.choice(self.replicas[role])
        victim.kill()
        await asyncio.sleep(self.random.choice([0, 0, 1, PAST_THE_SESSION_S]))
        victim.start()

    async def pause(self, role):
        victim = self.random.choice(self.replicas[role])
        os.kill(victim.pid, signal.SIGSTOP)
        await asyncio.sleep(PAST_THE_SESSION_S)
        os.kill(victim.pid, signal.SIGCONT)

    async def terminate(self, role):
        victim = self.random.choice(self.replicas[role])
        await asyncio.to_thread(victim.stop, timeout_s=40)
        victim.start()

    async def scale(self, role):
        """Add a third replica, which has no stable name, or take it away."""
        if spare := self.spares[role]:
            self.spares[role] = None
            await asyncio.to_thread(spare.stop, timeout_s=40)
        else:
            self.spares[role] = getattr(self.rig, role)(2, TURNWIRE_INSTANCE="")

    async def delete_cache(self, role):
        victim = self.random.choice(self.replicas[role])
        victim.kill()
        shutil.rmtree(victim.cache, ignore_errors=True)
        victim.start()

    async def lose_one_broker(self, _role):
        self.random.choice(self.rig.broker.nodes).kill()
        await asyncio.sleep(PAST_THE_SESSION_S)
        await asyncio.to_thread(self.rig.broker.start)

    async def restart_every_broker(self, _role):
        for node in self.rig.broker.nodes:
            node.kill()
        await asyncio.to_thread(self.rig.broker.start)

    def revive(self, role):
        """Restart what stopped by itself, as a supervisor would. Return how many had."""
        dead = [service for service in self.replicas.get(role, []) if not service.is_running]
        for service in dead:
            service.start()
        return len(dead)
