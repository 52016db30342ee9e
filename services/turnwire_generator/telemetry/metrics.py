"""The generator's Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

from turnwire.runtime.metrics import SECONDS

TURNS = Counter("turnwire_turns", "Ended turns", ["agent", "outcome"])
TURN_ERRORS = Counter("turnwire_turn_errors", "Failed turns", ["agent", "code"])
TURN_SECONDS = Histogram(
    "turnwire_turn_seconds", "From request to terminal event", ["agent"], buckets=SECONDS
)
QUEUE_SECONDS = Histogram(
    "turnwire_queue_seconds", "From request to the start of its turn", ["agent"], buckets=SECONDS
)
APPROVAL_SECONDS = Histogram(
    "turnwire_approval_seconds", "Waits for approval", ["agent"], buckets=SECONDS
)
WAIT_SECONDS = Histogram(
    "turnwire_wait_seconds",
    "Waits for a client or a deferred result",
    ["wait"],
    buckets=(*SECONDS, *(hours * 3600 for hours in (6, 24, 72, 168, 720))),
)
HOOK_SECONDS = Histogram(
    "turnwire_hook_seconds", "Waits for a hook's verdict", ["hook", "outcome"], buckets=SECONDS
)
SUB_AGENTS = Counter("turnwire_sub_agents", "Ended sub-agents", ["agent", "outcome"])
HANDOFFS = Counter("turnwire_handoffs", "Changes of a conversation's agent", ["previous", "agent"])
UNMATCHED_RESULTS = Counter("turnwire_unmatched_results", "Results for no call", ["executor"])
CALLS = Counter("turnwire_calls", "Finished calls", ["tool", "status"])
MODEL_SECONDS = Histogram(
    "turnwire_model_seconds", "Model calls that were answered", ["model"], buckets=SECONDS
)
FIRST_TOKEN_SECONDS = Histogram(
    "turnwire_first_token_seconds", "Until a streamed call's first text", ["model"], buckets=SECONDS
)
MODEL_ERRORS = Counter("turnwire_model_errors", "Failed model calls", ["model", "code"])
TOKENS = Counter(
    "turnwire_tokens",
    "Tokens: input, output, and cached input",
    ["client", "agent", "model", "kind"],
)
COST = Counter("turnwire_cost", "Tokens at their model's `price`", ["client", "agent", "model"])
FALLBACKS = Counter("turnwire_fallbacks", "Answers of a fallback model", ["agent", "model"])
MODEL_UP = Gauge("turnwire_model_up", "0 while steps go to a fallback instead", ["model"])
SUMMARIES = Counter("turnwire_summaries", "Summaries of old turns", ["agent", "outcome"])
PARSE_FAILURES = Counter("turnwire_parse_failures", "Answers with unreadable calls", ["model"])
UNKNOWN_FIELDS = Counter("turnwire_unknown_fields", "Requests with unknown fields", ["client"])
LIMITED = Counter("turnwire_limited_messages", "Messages over a limit", ["client", "limit"])
DEAD_LETTERS = Counter("turnwire_dead_letters", "Records that could not be read")
PARTITION_RESTARTS = Counter("turnwire_partition_restarts", "Partitions dropped after an error")
LOST_RECORDS = Counter("turnwire_lost_records", "Inputs deleted before they were read", ["topic"])
