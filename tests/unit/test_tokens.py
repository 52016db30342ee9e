import asyncio

from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from turnwire_generator.conversation import Address, Ticket
from turnwire_generator.conversation.state import Turn
from turnwire_generator.inference.tokens import TokenPublisher
from turnwire_schemas.events import Token
from turnwire_schemas.names import Names


class Producer(asyncio.Queue):
    def create_batch(self):
        return BatchBuilder(1000, 0)

    async def send_batch(self, batch, _topic, partition):
        for record in MemoryRecords(bytes(batch._build())).next_batch():
            token = Token.model_validate_json(record.value)
            assert token.encode() == record.value
            self.put_nowait((token.attempt, token.index, token.text))
        return self.stuck if partition else asyncio.ensure_future(asyncio.sleep(0))


async def test_what_is_written_before_the_last_text_is_sent_goes_out_as_one_token():
    sent, turn = Producer(), Turn(Ticket("request", 0, "traceparent"))
    publisher = TokenPublisher(sent, Names("ns"))
    write_a, write_b = (publisher.open(Address("web", name), 0, turn, name) for name in "ab")
    running = asyncio.create_task(publisher.run())
    write_a("One")
    write_b("Other")
    write_a(" two")
    assert [await sent.get(), await sent.get()] == [("a", 0, "One two"), ("b", 0, "Other")]
    write_a(" three")
    assert await sent.get() == ("a", 1, " three")
    running.cancel()


async def test_more_text_than_a_batch_holds_is_all_sent():
    sent, turn = Producer(), Turn(Ticket("request", 0, "traceparent"))
    publisher, texts = TokenPublisher(sent, Names("ns")), {f"{n}": "é" * n for n in range(1, 700)}
    running = asyncio.create_task(publisher.run())
    for name, text in texts.items():
        publisher.open(Address("web", name), 0, turn, name)(text)
    assert [await sent.get() for _ in texts] == [(name, 0, text) for name, text in texts.items()]
    running.cancel()


async def test_a_partition_that_takes_nothing_holds_up_no_other_and_loses_no_text():
    sent, turn = Producer(), Turn(Ticket("request", 0, "traceparent"))
    sent.stuck, publisher = asyncio.Future(), TokenPublisher(sent, Names("ns"))
    well, stuck = (publisher.open(Address("web", "c"), n, turn, f"{n}") for n in (0, 1))
    running = asyncio.create_task(publisher.run())
    stuck("One")
    assert await sent.get() == ("1", 0, "One")
    for index, text in enumerate([" two", " three"]):
        stuck(text)
        well(text)
        assert await sent.get() == ("0", index, text)
    sent.stuck.set_result(None)
    assert await sent.get() == ("1", 1, " two three")
    running.cancel()
