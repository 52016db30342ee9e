import asyncio

from turnwire_executor.slots import Slots


async def waiting(slots, order, *callers):
    async def call(client, user):
        await slots.take(client, user)
        order.append((client, user))
        slots.release()

    tasks = [asyncio.create_task(call(*caller)) for caller in callers]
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
