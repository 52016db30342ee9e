"""`SyncClient`, from threads and across forks."""

import asyncio
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

from tests.rig.script import plan
from tests.rig.services import ROOT, until
from turnwire import (
    Client,
    KafkaSettings,
    Message,
    NoAnswerError,
    SetupError,
    SyncClient,
    TurnError,
)
from turnwire.client import new_id, waiting
from turnwire.runtime.kafka import Cluster, Reader
from turnwire_ops.local.ports import free_port
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

FORKED = "This call began before a fork, and goes on only in the parent process."


@pytest.fixture
def settings(shared):
    return shared.kafka_settings("client.default")


@pytest.fixture
def blocking(settings):
    with SyncClient(settings) as client:
        yield client


def said(*texts):
    return [f"You said: {text}" for text in texts]


def loop_threads():
    return [thread for thread in threading.enumerate() if thread.name == "turnwire"]


def test_it_has_every_method_of_the_client():
    public = [{name for name in dir(kind) if name[0] != "_"} for kind in (Client, SyncClient)]
    assert public[0] | {"close"} == public[1]


async def test_a_conversation_goes_through_every_kind_of_request(blocking):
    def talk(name):
        answers = [blocking.append(name, [{"role": "user", "content": "Earlier."}])]
        for decide in (blocking.approve, blocking.reject, lambda name, _: blocking.cancel(name)):
            for item in blocking.stream(plan(call("refund", label=name)), conversation_id=name):
                if item.type == "approval.requested":
                    answers.append(decide(name, item.call_id))
        blocking.send(Message(conversation_id=name, content="Sent."))
        answers += [blocking.ask("Asked.", conversation_id=name), blocking.erase(name)]
        stored = blocking.events(from_start=True, follow=False)
        assert [event for event in stored if event in answers] == answers
        return [answer.type for answer in answers]

    assert await asyncio.to_thread(talk, new_id()) == [
        *("conversation.appended", "tool.called", "tool.finished"),
        *("turn.cancelled", "turn.completed", "conversation.erased"),
    ]


async def test_threads_that_start_together_share_one_connection_and_get_their_own_replies(settings):
    client, start, texts = SyncClient(settings), threading.Barrier(16), list(map(str, range(16)))

    def stream(text):
        start.wait()
        return "".join(item.text for item in client.stream(text) if item.type == "token")

    with ThreadPoolExecutor(16) as threads:
        replies = await asyncio.to_thread(list, threads.map(stream, texts))
    assert (replies, len(loop_threads())) == (said(*texts), 1)
    client.close()
    assert loop_threads() == []


async def test_closing_ends_the_calls_under_way_and_refuses_later_ones(blocking):
    items = blocking.stream(plan(call("refund", label="x")))
    await asyncio.to_thread(next, (item for item in items if item.type == "approval.requested"))
    waits = [asyncio.to_thread(list, each) for each in (items, blocking.events())]
    errors = await asyncio.gather(*waits, asyncio.to_thread(blocking.close), return_exceptions=True)
    assert list(map(str, errors[:2])) == ["The client is closed."] * 2
    with pytest.raises(RuntimeError, match="closed"):
        blocking.ask("x")


async def test_a_client_that_is_dropped_takes_its_thread_along_but_not_before_its_stream(settings):
    items = SyncClient(settings).stream("x")
    gc.collect()
    assert (await asyncio.to_thread(list, items))[-1].content == "You said: x"
    await until(lambda: not loop_threads())


async def test_a_stream_that_is_left_and_a_call_that_is_interrupted_stop_watching(blocking):
    watches = blocking._current.connection.feed._watches
    for _ in blocking.stream(plan(call("refund", label="x"))):
        assert watches
        break
    await until(lambda: not watches)

    def interrupt():
        while not watches:
            os.sched_yield()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), ThreadPoolExecutor(1) as thread:
        thread.submit(interrupt)
        blocking.ask(plan(call("refund", label="x")))
    signal.signal(signal.SIGUSR1, before)
    await until(lambda: not watches)


async def test_a_request_is_sent_under_the_calling_threads_trace(shared, blocking):
    span = trace.NonRecordingSpan(trace.SpanContext(0xABC, 1, is_remote=False))
    admin, name = shared.broker.superuser, new_id()
    async with Cluster.connect(admin) as cluster:
        requests = await cluster.partitions(shared.names.requests("default"))
    # Other tests leave records there that only a service can read.
    async with Reader.open(admin, requests, from_end=True) as reader:
        with trace.use_span(span):
            blocking.send(Message(conversation_id=name, content="x"))
        while (record := await reader.consumer.getone()).key != name.encode():
            pass
    headers = dict(record.headers)
    assert f"{0xABC:032x}".encode() in headers["traceparent"]


def test_mistakes_are_named_before_it_connects_and_a_failure_to_connect_each_time():
    client = SyncClient(KafkaSettings(kafka_bootstrap=f"127.0.0.1:{free_port()}"))
    for method in (client.ask, client.stream):
        with pytest.raises(TypeError, match="Did you mean 'conversation_id'"):
            method("x", conversation="c")
    for attempt in (lambda: client.ask("x"), lambda: next(client.events()), client.__enter__):
        with pytest.raises(SetupError, match="Cannot connect to Kafka"):
            attempt()
    client.close()


async def test_a_call_works_once_the_topics_exist_that_an_earlier_one_missed(make_rig):
    rig = make_rig()
    settings = rig.broker.superuser.model_copy(
        update={"namespace": rig.config.namespace, "client": "late"}
    )
    client, message = SyncClient(settings), Message(conversation_id="c", content="x")
    with pytest.raises(SetupError, match="does not exist"):
        client.send(message)
    rig.configure(clients={"late": {}})
    client.send(message)
    client.close()


async def test_a_deadline_covers_connecting_to_a_broker_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(waiting, "GRACE_S", 0.1)
    callers = []
    async with await asyncio.start_server(lambda _, w: callers.append(w), "127.0.0.1") as mute:
        port = mute.sockets[0].getsockname()[1]
        client = SyncClient(KafkaSettings(kafka_bootstrap=f"127.0.0.1:{port}"))
        with pytest.raises(NoAnswerError) as caught:
            await asyncio.to_thread(client.ask, "x", deadline_s=0.1)
        for caller in callers:
            caller.close()
        await asyncio.to_thread(client.close)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.request_id) == (str(caught.value), caught.value.request_id)
    assert isinstance(copy, TurnError)


@pytest.mark.parametrize(
    ("program", "lines"),
    [
        ("made_before_the_fork", said("child", "parent")),
        ("used_before_the_fork", said("before", "child", "grandchild", "parent")),
        ("forked_while_threads_call", said("child") * 4),
        ("forked_in_a_stream", [FORKED, *said("child", "parent")]),
        ("forked_by_a_signal_in_a_call", [FORKED, *said("child")]),
        ("given_to_a_process_pool", ["unknown_agent"]),
        ("left_open_in_mid_stream", said("main")),
        ("first_used_after_main_returns", said("thread", "exit handler")),
    ],
)
async def test_a_program_gets_its_replies_and_ends_without_a_word(shared, program, lines):
    # Python 3.12 warns of any fork in a process that has threads.
    warnings = ["-Wdefault", "-Wignore:This process:DeprecationWarning"]
    run = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, *warnings, "-m", "tests.system.sync_programs", program],
        env=os.environ | shared.credentials["client.default"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert (run.stdout.splitlines(), run.stderr, run.returncode) == (lines, "", 0)
