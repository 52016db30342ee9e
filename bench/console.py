"""The console among many conversations, while turns arrive. `python -m bench.console [COUNT]`

The generator stores COUNT conversations, and each gets a made-up turn of the last six days, which
is written straight to the events topics. The turns that arrive meanwhile are real.
"""

import asyncio
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import median

import aiohttp
import psutil
import uvloop
from playwright.async_api import Page

from bench.filler import fill
from bench.lab import TURN, Lab, open_lab, print_table
from tests.gateway.browser import chromium, sign_in_with, watched_page
from tests.gateway.recount import Recount
from tests.gateway.site import Caller
from tests.gateway.traffic import AGENTS, PRICES, history, publish
from tests.rig.script import plan
from tests.rig.services import Rig, Service, until
from turnwire import Client
from turnwire_gateway.index.totals import RANGES
from turnwire_ops.local.process import Process
from turnwire_ops.testing import call
from turnwire_schemas.requests import Message

_CLIENTS = ("default", "mobile", "kiosk")
_TURNS_A_SECOND, _APPROVALS = 100, 100
_LOADS, _RELOADS = 7, 3
_TARGET_MS = 300

_PAGES = {
    **{f"Overview, {name}": (f"overview?range={name}", ".sorted td") for name in RANGES},
    "Turns": ("turns", ".turn-rows .row"),
    "Failed turns of one tool": ("turns?state=failed&tool=search", ".turn-rows .row"),
    "Turns, if none matches": ("turns?tool=unused", ".turn-rows .empty"),
    "Conversations": ("conversations", ".rows .row"),
    "A conversation": ("conversations/default/shown", ".waterfall .bar"),
    "Approvals": ("approvals", ".waiting-call"),
    "Tools": ("tools", ".sorted td"),
}
_UNTIL_DRAWN = """async ([hash, selector]) => {
  const began = hash ? performance.now() : 0;
  if (hash) location.hash = hash;
  while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return performance.now() - began;
}"""


def cpu_s() -> float:
    """Of this process and all that it has started."""
    own, total = psutil.Process(), 0.0
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


@contextmanager
def stage(name: str) -> Iterator[None]:
    began, spent = time.perf_counter(), cpu_s()
    yield
    print(
        f"{name}: {time.perf_counter() - began:.0f} s, {cpu_s() - spent:.0f} s of CPU", flush=True
    )


async def send_turns(rate: int) -> None:
    """In a process of its own, as a backend is. It ends by itself if nothing stops it."""
    async with Client.from_env() as client, asyncio.TaskGroup() as turns:
        began = time.perf_counter()
        for number in range(600 * rate):
            await asyncio.sleep(began + number / rate - time.perf_counter())
            turns.create_task(client.ask(TURN))


@contextmanager
def arriving(lab: Lab, rig: Rig) -> Iterator[Process]:
    program = f"import bench.console as c, uvloop; uvloop.run(c.send_turns({_TURNS_A_SECOND}))"
    env = rig.credentials["client.default"]
    with lab.process("backend", sys.executable, "-c", program, **env) as backend:
        yield backend


async def load_ms(page: Page, place: str, selector: str) -> tuple[float, float, float, float]:
    """Until its content is drawn: the median and the slowest from a click on its link, the median
    CPU time of the page's thread meanwhile, and the median from a reload."""
    tools = await page.context.new_cdp_session(page)
    await tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    async def thread_ms() -> float:
        metrics = (await tools.send("Performance.getMetrics"))["metrics"]
        return next(1000 * each["value"] for each in metrics if each["name"] == "ThreadTime")

    clicks, spent, reloads = [], [], []
    for _ in range(_LOADS):
        await page.evaluate(_UNTIL_DRAWN, ["#/nowhere", "main > .sheet > .empty"])
        before = await thread_ms()
        clicks.append(await page.evaluate(_UNTIL_DRAWN, [f"#/{place}", selector]))
        spent.append(await thread_ms() - before)
    await tools.detach()
    for _ in range(_RELOADS):
        await page.reload(wait_until="commit")
        reloads.append(await page.evaluate(_UNTIL_DRAWN, [None, selector]))
    if trouble := await page.text_content("#connection"):
        print(f"At {place}, the console said: {trouble}")
    return median(clicks), max(clicks), median(spent), median(reloads)


async def check_figures(rig: Rig, operator: Caller) -> int:
    """Return how many turns were counted."""

    async def is_quiet() -> bool:
        _, page = await operator.get("/v1/turns", agent="helper", state="running", limit=1000)
        return len(page["turns"]) == _APPROVALS

    await until(is_quiet)
    shown = [(await operator.get("/v1/overview", range=name))[1] for name in RANGES]
    settings = [rig.kafka_settings(f"client.{client}") for client in _CLIENTS]
    recount = await Recount.of_topics(settings, PRICES)
    for overview in shown:
        recount.check_overview(overview)
    recount.check_tools((await operator.get("/v1/tools"))[1]["tools"])
    found, cursor = [], {}
    while cursor is not None:
        _, page = await operator.get("/v1/turns", state="failed", limit=1000, **cursor)
        found += [turn["request_id"] for turn in page["turns"]]
        cursor = page["next"] and {"cursor": page["next"]}
    assert sorted(found) == recount.request_ids(state="failed")
    assert (await operator.get("/v1/approvals"))[1]["total"] == _APPROVALS
    return len(recount.ended)


async def prepare(rig: Rig, count: int) -> Service:
    """Return the gateway, which may not have indexed it all yet."""
    with stage(f"Storing {count:,} conversations"):
        await fill(rig, count)
    arguments = ["gateway", "--credentials", "credentials"]
    gateway = Service(rig, "client.default", 0, arguments, {})
    with stage("Writing their turns"):
        await publish(
            rig.kafka_settings("generator"), history(count, clients=_CLIENTS, first_seq=2)
        )
        async with rig.client() as client:
            for _ in range(10):
                await client.ask(TURN, conversation_id="shown")
            for number in range(_APPROVALS):
                renewal = plan(call("renew_loan", loan_id="L-1001"))
                await client.send(Message(content=renewal, conversation_id=f"waiting-{number}"))
        await until(lambda: gateway.get("/healthz"), timeout_s=120)
    return gateway


async def time_pages(lab: Lab, rig: Rig, operator: Caller, token: str) -> bool:
    async def turns_so_far() -> int:
        status, overview = await operator.get("/v1/overview", agent="helper")
        return overview["total"]["turns"] if status == 200 else 0

    async def is_under_way() -> bool:
        return await turns_so_far() > 10 * _TURNS_A_SECOND

    with stage("Indexing the rest"):
        await until(turns_so_far, timeout_s=600)
    async with chromium() as browser, watched_page(browser, None, origin=operator.url) as page:
        await sign_in_with(page, token, operator.url)
        with arriving(lab, rig):
            await until(is_under_way)
            began, before = time.perf_counter(), await turns_so_far()
            times = {name: await load_ms(page, *each) for name, each in _PAGES.items()}
            rate = (await turns_so_far() - before) / (time.perf_counter() - began)
    print_table(
        ("Page", "Median", "Slowest", "The page's CPU", "Median of a reload"),
        *((name, *(f"{ms:.0f} ms" for ms in figures)) for name, figures in times.items()),
    )
    print(f"\nMeanwhile, {rate:.0f} turns ended a second.")
    return rate > 0.95 * _TURNS_A_SECOND and all(ms < _TARGET_MS for ms, *_ in times.values())


async def measure(lab: Lab, count: int) -> bool:
    model = {"url": lab.model_url, "name": "scripted"}
    async with lab.turnwire(
        models={name: model | {"price": price.model_dump()} for name, price in PRICES.items()},
        agents={name: {"model": "large", "tools": ["kit.*"]} for name in ("helper", *AGENTS)},
        clients={name: {"agents": ["helper", *AGENTS]} for name in _CLIENTS},
        gateway={"operators": {"ada": {"role": "approve"}}},
    ) as rig:
        gateway = await prepare(rig, count)
        token = rig.credentials["operator.ada"]["TURNWIRE_API_KEY"]
        async with aiohttp.ClientSession(headers={"authorization": f"Bearer {token}"}) as session:
            operator = Caller(session, f"http://127.0.0.1:{gateway.port}")
            is_fast = await time_pages(lab, rig, operator, token)
            with stage("Counting the events"):
                print(f"The figures equal a count of {await check_figures(rig, operator):,} turns.")
    return is_fast


if __name__ == "__main__":
    with open_lab() as lab:
        size = int(sys.argv[1]) if sys.argv[1:] else 200_000
        sys.exit(0 if uvloop.run(measure(lab, size)) else 1)
