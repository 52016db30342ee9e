import asyncio
import time
from collections import Counter
from random import Random

import pytest

from tests.simulation.generator import simulated
from turnwire_generator.inference.queue import ModelQueue, Place
from turnwire_generator.inference.quotas import Quotas
from turnwire_schemas.config import Config


class Asked(Place, eq=False, kw_only=True):
    model: "Model"
    tokens: int
    answered: asyncio.Event

    def start(self):
        self.model.started.append(self)
        asyncio.get_running_loop().call_later(self.model.random.uniform(0.5, 1), self.end)

    def end(self):
        self.model.queue.charge(self, self.tokens)
        self.model.queue.leave(self)
        self.answered.set()


class Model:
    """Each call takes up to a second."""

    def __init__(self, slots, **clients):
        settings = {"models": {"m": {"local": "m"}}, "agents": {"a": {"model": "m"}}}
        self.quotas = Quotas(Config.model_validate(settings | {"clients": clients}))
        self.queue, self.started, self.random = ModelQueue(slots, self.quotas), [], Random(0)

    def ask(self, client, count=1, *, user=None, midway=False, tokens=100):
        for _ in range(count):
            own = {"model": self, "tokens": tokens, "answered": asyncio.Event()}
            self.queue.join(place := Asked(client=client, user=user, midway=midway, **own))
        return place

    async def passed_by(self, client, **options):
        """How many calls start while this one waits."""
        first, place = len(self.started), self.ask(client, **options)
        await place.answered.wait()
        return self.started.index(place, first) - first

    async def tokens_in(self, seconds, by="client"):
        first, used = len(self.started), Counter()
        await asyncio.sleep(seconds)
        for place in self.started[first:]:
            used[getattr(place, by)] += place.tokens
        return used


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize("lone", [("b", None), ("a", "lone"), ("a", None)])
@pytest.mark.parametrize("midway", [False, True])
@simulated
async def test_a_lone_turn_gets_the_next_slot_however_large_its_prompt(slots, lone, midway):
    model, (client, user) = Model(slots), lone
    model.ask("a", 500, user="bulk", midway=midway)
    for step in range(10):
        await asyncio.sleep(1.1)
        assert await model.passed_by(client, user=user, midway=step > 0, tokens=50_000) == 0


@pytest.mark.parametrize("slots", [1, 8, 200])
@simulated
async def test_busy_clients_get_tokens_by_their_weights_whatever_their_calls_sizes(slots):
    model = Model(slots, a={"weight": 1}, b={"weight": 3})
    model.ask("a", 3000, tokens=900, midway=True)
    model.ask("b", 9000, tokens=300)
    await asyncio.sleep(3)
    used = await model.tokens_in(1500 / slots)
    assert used["b"] / used["a"] == pytest.approx(3, rel=0.1)


@simulated
async def test_a_clients_busy_users_get_equal_tokens_and_many_users_gain_it_nothing():
    model = Model(4)
    model.ask("a", 2000, user="long", tokens=500)
    model.ask("a", 2000, user=None)
    model.ask("b", 4000, user="other")
    used = await model.tokens_in(300, by="user")
    assert used["long"] == pytest.approx(used[None], rel=0.1)
    assert used["long"] + used[None] == pytest.approx(used["other"], rel=0.1)


@simulated
async def test_a_client_alone_uses_every_slot_and_one_that_was_idle_has_banked_nothing():
    model = Model(8)
    model.ask("a", 3000)
    await asyncio.sleep(100)
    assert model.queue.running == 8
    model.ask("b", 1000)
    used = await model.tokens_in(20)
    assert used["b"] == pytest.approx(used["a"], rel=0.2)


@simulated
async def test_a_stream_of_new_users_does_not_starve_one_with_a_backlog():
    model = Model(1)
    model.ask("a", 100, user="bulk")

    async def newcomers(name):
        for number in range(100):
            await model.passed_by("a", user=f"{name}{number}")

    await asyncio.gather(*map(newcomers, "xyz"))
    assert sum(place.user == "bulk" for place in model.started[:200]) >= 45


@pytest.mark.parametrize("users", [1, 100, 1000])
@simulated
async def test_a_turn_that_has_begun_goes_before_its_clients_backlog(users):
    model = Model(1)
    for number in range(1000):
        model.ask("a", user=str(number % users))
    await asyncio.sleep(100)
    assert await model.passed_by("a", user=model.started[-2].user, midway=True) <= 1


@simulated
async def test_a_call_is_given_a_later_priority_the_more_slots_its_owner_holds():
    model = Model(100)
    burst, same, other = model.ask("a", 50), model.ask("a", user="u"), model.ask("b")
    await asyncio.sleep(0.1)
    late = model.ask("a", user="v")
    assert other.priority == 0 < late.priority < burst.priority
    assert same.has_slot


@simulated
async def test_a_client_out_of_tokens_waits_for_its_part_of_the_limit_and_holds_up_no_other():
    model = Model(4, a={"tokens_per_minute": 12_000})
    model.quotas.part = 0.5
    model.ask("a", 1000)
    await asyncio.sleep(120)
    assert await model.passed_by("b") == 0
    assert (await model.tokens_in(300))["a"] == pytest.approx(5 * 6000, rel=0.05)


@simulated
async def test_a_limit_is_reached_by_tokens_that_were_used_and_says_when_there_are_more():
    model = Model(4, a={"tokens_per_minute": 600})
    place = model.ask("a", tokens=900)
    assert model.quotas.reached("a", adds_turn=True) is None
    await place.answered.wait()
    limit, error = model.quotas.reached("a", adds_turn=True)
    assert (limit, error.retry_after_s, error.retryable) == ("tokens_per_minute", 30, True)
    await asyncio.sleep(30.001)
    assert model.quotas.reached("a", adds_turn=True) is None


@simulated
async def test_a_client_that_rests_gets_no_slot_while_another_is_active():
    model = Model(4)
    model.quotas.throttle.note_active("b")
    model.quotas.throttle.charge("a", time.monotonic(), 0.5)
    resting, other = model.ask("a"), model.ask("b")
    await asyncio.sleep(0.4)
    assert (resting.has_slot, other.has_slot) == (False, True)
    await resting.answered.wait()


@pytest.mark.parametrize("seed", range(10))
@simulated
async def test_whoever_joins_and_leaves_every_call_is_served_and_nothing_is_left(seed):
    model, random, places = Model(3, a={"tokens_per_minute": 20_000}), Random(seed), []
    for _ in range(400):
        user, midway = random.choice([None, "u", "v"]), random.random() < 0.3
        places.append(model.ask(random.choice("abc"), user=user, midway=midway))
        if random.random() < 0.4:
            model.queue.leave(places.pop(random.randrange(len(places))))
        await asyncio.sleep(random.choice([0, 0, 0.1, 1]))
        assert model.queue.running <= 3
    for place in places:
        await place.answered.wait()
    assert (len(model.queue), model.queue.running, model.queue.waiting_by_client) == (0, 0, {})
    assert len(set(model.started)) == len(model.started)
