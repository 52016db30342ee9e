"""`turnwire` without the safeguard that SABOTAGE names, to show that the checker notices."""

import os
import uuid
from unittest.mock import patch

from turnwire.runtime import kafka
from turnwire_ops.cli import main
from turnwire_schemas.calls import Claim

real_producer = kafka.producer


def producer_that_fences_no_one(settings, **options):
    if "transactional_id" in options:
        options["transactional_id"] += uuid.uuid4().hex
    return real_producer(settings, **options)


async def claim_that_always_wins(_self, call_id, call_offset, *_):
    return Claim(call_id=call_id, call_offset=call_offset, nonce="")


SAFEGUARDS = {
    "fencing": ("turnwire.runtime.kafka.producer", producer_that_fences_no_one),
    "claims": ("turnwire_executor.claims.Claims.contest", claim_that_always_wins),
    "commit": ("turnwire_generator.commit.writer._stop_at_unanswered_commit", lambda _: None),
    "hooks": ("turnwire_generator.conversation.hooks.screen", lambda *_: None),
}

if __name__ == "__main__":
    with patch(*SAFEGUARDS[os.environ["SABOTAGE"]]):
        main()
