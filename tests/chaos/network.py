"""The faults of the network. Each returns whether it hit a request."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from tests.chaos.relay import Api

AIM_S = 60
"""How long a fault waits for its request. Some are sent only after a start or a rebalance."""


@dataclass(frozen=True)
class Target:
    role: str
    api: Api
    topic: str = ""

    def __call__(self, request):
        return (
            request.api == self.api
            and self.role in request.connection.user.split(".")
            and (not self.topic or any(self.topic in name.split(".") for name in request.topics))
        )

    def __str__(self):
        return f"{self.role}'s {self.api.name} {self.topic}".strip()


_TRANSACTIONS = (
    Api.InitProducerId,
    Api.AddPartitionsToTxn,
    Api.AddOffsetsToTxn,
    Api.TxnOffsetCommit,
    Api.EndTxn,
)
_READING = (Api.Fetch, Api.ListOffsets, Api.Heartbeat, Api.JoinGroup, Api.SyncGroup)
TARGETS = [
    *(Target("generator", Api.Produce, name) for name in ("state", "events", "calls", "forwarded")),
    *(Target("generator", api) for api in (*_TRANSACTIONS, *_READING)),
    *(Target("executor", Api.Produce, name) for name in ("claims", "results")),
    *(Target("executor", api) for api in (Api.OffsetCommit, Api.OffsetFetch, *_READING)),
]


async def delay(request, seconds):
    """It arrives late, and so does what was sent behind it."""
    await asyncio.sleep(seconds)
    request.release()


async def lose(request, _seconds):
    """The connection breaks before it arrives."""
    request.connection.close()


async def lose_answer(request, _seconds):
    """It arrives, and the connection breaks before its answer does."""
    request.on_answer = request.connection.cut
    request.release()


async def deliver_late(request, seconds):
    """The connection breaks, the client goes on, and then the request arrives after all."""
    request.connection.cut()
    await delay(request, seconds)


async def fall_silent(request, _seconds):
    """It arrives, but no answer comes and nothing breaks, so the client has to time out."""
    request.on_answer = request.connection.mute
    request.release()


HARMS = [delay, lose, lose_answer, deliver_late]
"""Those that are over within seconds."""


@dataclass(frozen=True)
class Aimed:
    harm: object
    target: Target
    seconds: float

    async def __call__(self, relay, _random):
        try:
            request = await asyncio.wait_for(relay.hold(self.target), AIM_S)
        except TimeoutError:
            return False
        await self.harm(request, self.seconds)
        return True

    @property
    def __name__(self):
        waits = f" by {self.seconds} s" if self.harm in (delay, deliver_late) else ""
        return f"{self.harm.__name__}{waits}: {self.target}"


async def bad_weather(relay, random, seconds=5):
    """Unaimed: every request is 1 to 5 ms late, and one in 200 suffers one of the harms."""
    hits = 0
    async with asyncio.TaskGroup() as tasks:
        with relay.holding(lambda _: True) as caught, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while request := await caught.get():
                    hits += 1
                    if random.random() < 1 / 200:
                        tasks.create_task(random.choice(HARMS)(request, random.uniform(0, 0.5)))
                    else:
                        tasks.create_task(delay(request, random.uniform(0.001, 0.005)))
    return hits > 0


async def split_transaction(relay, _random):
    """Hold an EndTxn, break its connection, and deliver it in the middle of the next transaction.

    An EndTxn names a producer but no transaction. So if that producer has carried on, this commits
    the records of one Produce without those of the next.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout(AIM_S):
            commit = await relay.hold(lambda each: each.api == Api.EndTxn and _replica(each))
            commit.connection.cut()
            try:
                await _deliver_between_produces(relay, commit)
            finally:
                commit.release()
            return True
    return False


async def _deliver_between_produces(relay, commit):
    def is_its_replicas(request):
        return request.api in (Api.Produce, Api.EndTxn) and _replica(request) == _replica(commit)

    with relay.holding(is_its_replicas) as caught:
        previous = commit
        while True:
            request = await caught.get()
            try:
                if previous.api == request.api == Api.Produce:
                    await previous.ended.wait()
                    commit.release()
                    await commit.ended.wait()
                    return
            finally:
                request.release()
            previous = request


def _replica(request):
    """A writer's id is `<ns>.generator.<replica>.<random>`. Other producers give nothing."""
    parts = request.transactional_id.split(".")
    return parts[2] if len(parts) == 4 else None


def each_kind():
    """One fault of each quick kind, and one for each target."""
    aimed = [Aimed(HARMS[n % len(HARMS)], target, 0.5) for n, target in enumerate(TARGETS)]
    return [split_transaction, bad_weather, *aimed]


def mixture(random, count):
    """Even a few have split transactions among them. 114 have each quick harm for each target."""
    faults = [split_transaction] * max(3, count // 16) + [bad_weather] * (count // 9)
    faults += [Aimed(fall_silent, random.choice(TARGETS), 0) for _ in range(count // 38)]
    while len(faults) < count:
        # The longest outlasts a group's session and a transaction.
        aimed = [
            Aimed(harm, target, random.choice([0.2, 1, 4, 12]))
            for target in TARGETS
            for harm in HARMS
        ]
        faults += random.sample(aimed, len(aimed))
    return random.sample(faults[:count], count)
