"""Judges a run from the outside: the topics, through another Kafka client, and the tools' own log.

It shares no code with the product.
"""

import json
from collections import Counter, defaultdict

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

TERMINAL = ("turn.completed", "turn.failed", "turn.cancelled")


def read_topic(settings, topic):
    """Every committed record, by conversation, in the order of the log."""
    options = {"isolation.level": "read_committed", "enable.partition.eof": True}
    consumer = Consumer(settings | options | {"group.id": "checker", "enable.auto.commit": False})
    unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
    records = defaultdict(list)
    while unread:
        for message in consumer.consume(1000, timeout=0.2):
            if not message.error():
                value = json.loads(message.value())
                records[value["conversation_id"]].append(value)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unread.discard(message.partition())
    consumer.close()
    return records


def check(settings, namespace, effects_file):
    """Return the counts of what happened, and of each kind of violation."""
    requests = read_topic(settings, f"{namespace}.requests.default")
    events = read_topic(settings, f"{namespace}.events.default")
    effects = [line.split() for line in effects_file.read_text().splitlines()]
    runs = Counter(call_id for call_id, _ in effects)
    seen, violations = Counter(), Counter()
    for conversation, sent in requests.items():
        order = list(dict.fromkeys(request["request_id"] for request in sent))
        seen["turns"] += len(order)
        seen["repeated requests"] += len(sent) - len(order)
        violations += _check_turns(order, events[conversation])
        for event in events[conversation]:
            if event["type"] == "tool.finished":
                seen[f"calls {event['status']}"] += 1
                is_effect = event["tool"] == "charge" and event["status"] == "ok"
                violations["ok with no side effect"] += is_effect and not runs[event["call_id"]]
    # By label too: a turn that ran twice would have made a second call, with another id.
    for times in (runs, Counter(label for _, label in effects)):
        violations["side effect twice"] += sum(count > 1 for count in times.values())
    called = {e["call_id"] for es in events.values() for e in es if e["type"] == "tool.called"}
    violations["side effect with no call"] += len(runs.keys() - called)
    seen["side effects"] = len(effects)
    return seen, +violations


def _check_turns(order, events):
    violations = Counter()
    endings = Counter(event["request_id"] for event in events if event["type"] in TERMINAL)
    violations["lost"] = sum(not endings[request_id] for request_id in order)
    violations["answered twice"] = sum(count > 1 for count in endings.values())
    violations["broken seq"] = [e["seq"] for e in events] != list(range(1, len(events) + 1))
    edges = [e["request_id"] for e in events if e["type"] in ("turn.started", *TERMINAL)]
    violations["out of order"] = edges != [each for each in order for _ in range(2)][: len(edges)]
    for event in events:
        if event["type"] == "turn.completed":
            history = json.loads(event["content"])["turns"]
            violations["wrong history"] += history != order.index(event["request_id"]) + 1
        elif event["type"] in TERMINAL:
            violations["not completed"] += 1
    return violations
