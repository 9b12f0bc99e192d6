"""Publishing and subscribing, and what subscribers may cost."""
import sys

import pytest

from support import process
from support.build import KIB, MIB, SANITIZED
from support.bus import auditor, heard_so_far, release, subscriber, wait_audited
from support.client import pattern
from support.load import background


def test_a_message_reaches_the_subscribers_of_every_worker(start):
    server = start(**release(), workers=3)
    first, second, third = clients = list(server.rpc_by_worker().values())
    for client in clients * 2:
        client.call("subscribe", "news")
    first.call("subscribe", "other")
    first.call("publish", "news", {"a": [1, None]})
    assert [client.notification() for client in clients] == [["news", [{"a": [1, None]}]]] * 3

    third.call("unsubscribe", "news")
    first.call("far_publish", "news", 1, 2)
    first.call("publish_to_others", "news", 3)
    assert heard_so_far(first) == [["news", [1, 2]]]
    assert heard_so_far(second) == [["news", [1, 2]], ["news", [3]]]
    assert heard_so_far(third) == []


def test_names_have_a_limit(start):
    client = subscriber(start(), "x" * 1024)
    assert client.error("subscribe", "x" * 1025).code == "toobig"
    assert client.error("publish", "x" * 1025, 1).code == "toobig"
    assert client.error("visit", "x" * 1025).code == "toobig"
    assert client.call("visit", "x" * 1024) == client.call("visit", "") == 1
    client.call("publish", "x" * 1024, 1)
    assert client.notification() == ["x" * 1024, [1]]


def test_state_and_subscriptions_survive_a_reload(start):
    server = start(workers=2)
    client = subscriber(server, "news")
    assert [client.call("count"), client.call("visit", "hall")] == [1, 1]
    server.reload(workers=3)
    server.settle()
    assert [client.call("count"), client.call("visit", "hall")] == [2, 2]
    server.rpc().call("publish", "news", "hello")
    assert client.notification() == ["news", ["hello"]]


def test_the_largest_messages_pass_through_the_smallest_bus(start):
    server = start(**release(), workers=2, bus_size="64KiB")
    sender, target = server.rpc_by_worker().values()
    target.call("subscribe", "big")
    handle, large = target.call("handle"), pattern(16 * MIB - 64)
    for method, to, topic in ("publish", "big", "big"), ("far_note", handle, "note"):
        sender.call(method, to, large)
        sender.call(method, to, "small")
        assert [target.notification() for _ in range(2)] == [[topic, [large]], [topic, ["small"]]]
    for method in "ask", "far_ask":
        assert sender.call(method, handle, "mirror", large) == large


def test_a_subscriber_that_stops_reading_is_closed_and_the_others_get_everything(start):
    server = start(**release(), workers=2, max_output="4MiB")
    slow, sender = subscriber(server, "news", window=4 * KIB), server.rpc()
    fast = [subscriber(server, "news") for _ in range(10)]
    sent = 0
    while sent < 256 or not server.counter("closed_max_output"):
        sender.call("stream", "news", 0, 32 * KIB, 32)
        sent += 32
        for client in fast:
            assert [client.notification()[1][1] for _ in range(32)] == list(range(1, 33))
    assert server.counter("closed_max_output") == 1
    with pytest.raises(ConnectionError):
        for number in range(sent):
            assert slow.notification()[1][1] == number % 32 + 1


def test_by_default_a_subscriber_that_stops_reading_costs_only_its_max_output(start):
    server = start(**release())
    subscriber(server, "news", window=4 * KIB)
    fast = auditor(server.rpc(), "news")
    assert server.rpc().call("far_stream", "news", 0, 64 * KIB, 4096) == 4096
    wait_audited(fast, 0, 4096)
    assert server.counter("closed_max_output") == 1
    assert SANITIZED or process.memory(server.pids()[0], "VmHWM") < 160 * MIB


def test_the_copies_of_one_message_keep_to_max_worker_buffers(start):
    server = start(**release(), max_worker_buffers="16MiB")
    clients = [subscriber(server, "news") for _ in range(200)]
    server.rpc().call("far_stream", "news", 0, MIB, 1)
    server.wait_counter("closed_max_worker_buffers", 180)
    assert SANITIZED or process.memory(server.pids()[0], "VmHWM") < 64 * MIB
    outcomes = [background(client.notification).exception() for client in clients]
    assert len(list(filter(None, outcomes))) == server.counter("closed_max_worker_buffers") < 200


@pytest.mark.skipif(SANITIZED, reason="the sanitizer has an allocator of its own")
@pytest.mark.parametrize("method", ["stream", "far_stream"])
def test_steady_messages_allocate_nothing(start, compiled, folder, method):
    server = start(**release(),
                   env={"LD_PRELOAD": str(compiled("allocations")), "ALLOCATIONS": str(folder)})
    client = subscriber(server, "news")
    handle, pids = client.call("handle"), [server.pid, *server.pids(), *server.pids("task")]

    def allocations_after(rounds):
        for to in ["news", handle] * rounds:
            client.call(method, to, 0, 64, 1)
            client.notification()
        return [int.from_bytes((folder / str(pid)).read_bytes(), sys.byteorder) for pid in pids]

    warm = allocations_after(100)
    assert all(warm), "the counter is not in place"
    assert all(after - before < 20 for before, after in zip(warm, allocations_after(500)))


def test_a_hundred_thousand_topics_move_with_their_subscriber(start):
    server = start(**release(), workers=2)
    client = auditor(server.rpc(), "0")
    client.call("audit_each", 100000)
    server.reload()
    client.call("far_publish_each", 100000)
    assert client.call("audited", 0) == 100000
