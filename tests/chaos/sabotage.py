"""`turnwire` without the safeguard that SABOTAGE names, to show that the checker notices."""

import os
import uuid

from turnwire import kafka
from turnwire_executor.claims import Claims
from turnwire_ops.cli import main
from turnwire_schemas.calls import Claim

real_producer = kafka.producer


def producer_that_fences_no_one(settings, **options):
    if "transactional_id" in options:
        options["transactional_id"] += uuid.uuid4().hex
    return real_producer(settings, **options)


async def claim_that_always_wins(_self, call_id, call_offset):
    return Claim(call_id=call_id, call_offset=call_offset, nonce="")


if __name__ == "__main__":
    if os.environ["SABOTAGE"] == "fencing":
        kafka.producer = producer_that_fences_no_one
    else:
        Claims.contest = claim_that_always_wins
    main()
