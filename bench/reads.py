"""Reads among many stored conversations. `python -m bench.reads [COUNT]`"""

import json
import statistics
import sys
import time
from collections.abc import Awaitable, Callable

import psutil
import uvloop

from bench.filler import fill
from bench.gateway import gateway
from bench.lab import Lab, open_lab, print_table
from tests.rig.services import Rig, until

_PER_USER = 20
_LONG = 1000
"""The messages of the one long conversation."""
_WARM_UP, _TIMED = 200, 300
_TARGET_MS = 20

Read = Callable[[int], Awaitable[int]]
"""Makes the nth read, and returns how many items it gave."""


async def timed(rig: Rig, read: Read, expected: int) -> tuple[float, float, float]:
    """The median, the 95th percentile and the generator's CPU time, in milliseconds."""
    generator, times = psutil.Process(rig.services[0].pid), []
    for number in range(_WARM_UP + _TIMED):
        if number == _WARM_UP:
            times, cpu_s = [], sum(generator.cpu_times()[:2])
        started = time.perf_counter()
        assert await read(number) == expected
        times.append((time.perf_counter() - started) * 1000)
    cpu_ms = (sum(generator.cpu_times()[:2]) - cpu_s) / _TIMED * 1000
    return statistics.median(times), statistics.quantiles(times, n=20)[-1], cpu_ms


async def measure(lab: Lab, count: int) -> bool:
    users = count // _PER_USER
    async with lab.turnwire() as rig, rig.client() as client, gateway(lab, rig) as http:
        await fill(rig, users * _PER_USER, users=users)
        await client.append("long", [{"role": "user", "content": "word " * 60}] * _LONG)
        await until(lambda: http.get("/v1/conversations/long/transcript?limit=1"), timeout_s=240)

        def scattered(number: int, among: int) -> int:
            return number * 7919 % among

        async def history(name: str) -> int:
            return len((await client.history(name, limit=100, from_end=True)).entries)

        async def listed(user: str | None) -> int:
            return len((await client.conversations(user=user, limit=50)).conversations)

        async def get(path: str, field: str) -> int:
            page = json.loads(await http.get(f"/v1/conversations{path}"))
            assert not page.get("partial")
            return len(page[field])

        def stored(number: int) -> str:
            return f"stored-{scattered(number, users * _PER_USER)}"

        def user(number: int) -> str:
            return f"user-{scattered(number, users)}"

        reads: dict[str, tuple[int, Read, Read]] = {
            "A history of one turn": (
                4,
                lambda n: history(stored(n)),
                lambda n: get(f"/{stored(n)}/history", "entries"),
            ),
            f"The last 100 of {_LONG:,} messages": (
                100,
                lambda _: history("long"),
                lambda _: get("/long/history?from_end=true", "entries"),
            ),
            f"One user's {_PER_USER} conversations": (
                _PER_USER,
                lambda n: listed(user(n)),
                lambda n: get(f"?user={user(n)}", "conversations"),
            ),
            "The latest 50 conversations": (
                50,
                lambda _: listed(None),
                lambda _: get("", "conversations"),
            ),
        }
        rows: list[tuple[object, ...]] = []
        for name, (expected, *ways) in reads.items():
            for way, read in zip(("`Client`", "HTTP"), ways, strict=True):
                rows.append((name, way, *await timed(rig, read, expected)))
    print_table(
        (f"Among {count:,} conversations", "Through", "Median", "95%", "Generator CPU"),
        *((name, way, *(f"{ms:.1f} ms" for ms in figures)) for name, way, *figures in rows),
    )
    return all(median < _TARGET_MS for name, _, median, *_ in rows if "latest" not in name)


if __name__ == "__main__":
    with open_lab() as lab:
        sys.exit(
            0 if uvloop.run(measure(lab, int(sys.argv[1]) if sys.argv[1:] else 200_000)) else 1
        )
