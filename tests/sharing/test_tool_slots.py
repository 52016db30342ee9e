import asyncio

from tests.conversation.driver import Driver, call
from turnwire_executor.slots import Slots


async def waiting(slots, order, *callers):
    async def run(client, user):
        await slots.take(client, user)
        order.append((client, user))
        slots.release()

    tasks = [asyncio.create_task(run(*caller)) for caller in callers]
    await asyncio.sleep(0)
    return tasks


async def test_a_lone_call_does_not_wait_for_another_clients_or_another_users_backlog():
    slots, order = Slots(1), []
    assert slots.take_free()
    tasks = await waiting(slots, order, *[("burst", 1)] * 100, ("burst", 2), ("lone", 0))
    slots.release()
    await asyncio.gather(*tasks)
    assert order[:4] == [("burst", 1), ("lone", 0), ("burst", 2), ("burst", 1)]


async def test_no_slot_is_lost_to_a_call_that_is_cancelled_before_or_as_it_gets_one():
    slots, order = Slots(1), []
    assert slots.take_free()
    before, just_then, last = await waiting(slots, order, ("a", 0), ("b", 0), ("c", 0))
    before.cancel()
    slots.release()
    just_then.cancel()
    await last
    assert (order, slots.take_free(), slots.take_free()) == ([("c", 0)], True, False)


def test_calls_tell_their_users_apart_without_naming_them():
    def call_of(user):
        driver = Driver()
        driver.make(call("hours", branch="central"), user=user)
        return driver.calls[0]

    calls = [call_of(user) for user in ("ada", "ada", "grace", None)]
    assert calls[0].user_group == calls[1].user_group != calls[2].user_group != calls[3].user_group
    assert b"grace" not in calls[2].encode()
