"""What becomes of the requests that are still open when a gateway's drain is over."""

import asyncio

import pytest

from turnwire_gateway.api.cutoff import Cutoff

HEAD = {"type": "http.response.start", "status": 200}


async def statuses_from(app):
    sent = asyncio.Queue()
    await app({"type": "http"}, None, sent.put)
    messages = [sent.get_nowait() for _ in range(sent.qsize())]
    return [message["status"] for message in messages if "status" in message]


@pytest.mark.parametrize(("begun", "status"), [([], 503), ([HEAD], 200)])
async def test_an_open_request_ends_with_one_head_and_a_later_one_gets_503(begun, status):
    async def hang(_scope, _receive, send):
        for message in begun:
            await send(message)
        asyncio.get_running_loop().call_soon(cutoff.now)
        await asyncio.Future()

    cutoff = Cutoff(hang)
    assert [await statuses_from(cutoff), await statuses_from(cutoff)] == [[status], [503]]


async def test_a_routes_own_timeout_is_not_taken_for_the_cutoff():
    async def time_out(*_):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        await statuses_from(Cutoff(time_out))
