"""Every accepted message once and in its sender's order, whatever happens to the workers."""
import collections
import contextlib
import itertools
import random
import time

import pytest

from support import process
from support.build import KIB, MIB, SANITIZED, scaled
from support.bus import auditor, describe, flood, heard_so_far, release, subscriber, wait_audited
from support.counter import counters, marked
from support.load import Load, background
from support.wait import wait_for

BURST = 5


@pytest.mark.timeout(scaled(180, 900))
def test_numbered_messages_and_counts_are_exact_through_fifty_deploys(start):
    server = start(**release(), workers=2, bus_size="64KiB")
    senders = [server.rpc() for _ in range(3)]
    listeners = [subscriber(server, "news") for _ in range(3)]
    handles, counts = [each.call("handle") for each in listeners], []
    listeners[0].call("watch", senders[0].call("handle"))
    marked(counters(server, 20)[-1:])
    server.expect_errors("could not start")

    def send(client, number):
        me = senders.index(client)
        calls = [("visit", "hall"), ("incr", "key")]
        for each in range((number - 1) * BURST, number * BURST):
            calls += [("publish", "news", [me, each])] if each % 2 else \
                     [("note", handle, [me, each]) for handle in handles]
        counts.append([client.result(call) for call in client.begin_all(calls)][:2])

    def listen(client):
        expected = collections.Counter()
        for _, [(sender, number)] in iter(client.notification, ["news", ["end"]]):
            assert number == expected[sender]
            expected[sender] += 1
        return [expected[sender] for sender in range(len(senders))]

    def deploy(number):
        if number % 10 == 3:
            server.reload_fails(**release(on_restore="fail", pass_trial=True))
        elif number % 10 == 6:
            server.reload_fails(**release(on_start="fail"))
        else:
            server.configure(**release(), workers=1 + number % 3)
            server.succeeds("upgrade" if number % 10 == 8 else "reload")

    heard = [background(listen, each) for each in listeners]
    with Load(send, senders) as load:
        for number in range(scaled(20 if SANITIZED else 50, 1000)):
            deploy(number)
            load.advance(1)
    for client in senders:
        heard_so_far(client)
    senders[0].call("publish", "news", "end")
    for each in heard:
        assert each.result() == [rounds * BURST for rounds in load.rounds]
    visits, increments = zip(*counts)
    assert sorted(visits) == sorted(increments) == list(range(1, sum(load.rounds) + 1))
    assert server.counter("closed_overrun") == 0


def test_a_full_bus_holds_up_neither_results_nor_other_senders_nor_moves(start, gate):
    server = start(**release(), workers=2, task_workers=2, bus_size="64KiB")
    slow, client = auditor(server.rpc(), "news", 50), server.rpc()
    with flood(server.rpc(), gate, "far_stream", "news", 0, KIB) as sent:
        for number in range(1, 5):
            assert client.call("far_publish", "news", 1, number) is None
            client.call("publish", "other", number)
            assert client.call("visit", "hall") == number
            before = client.call("pid")
            server.reload()
            wait_for(lambda: client.call("pid") != before, "the sender's move")
    wait_audited(slow, 0, *sent)
    wait_audited(slow, 1, 4)


def test_senders_wait_for_a_slow_reader_and_nothing_grows(start):
    server = start(**release(), workers=2, bus_size="64KiB")
    (_, sender), (pid, reader) = server.rpc_by_worker().items()
    auditor(reader, "news")
    runner = server.rpc_by_worker()[sender.call("pid")]
    calls = [("stream", "flood", 0, MIB, 1)] * 60
    with server.frozen(pid):
        from_task = runner.begin("far_stream", "news", 0, MIB, 60)
        pending = sender.begin_all(calls)
        server.wait_counter("bus_messages", 2)
        time.sleep(0.1)  # room for a sender that is not held back to show it
        assert server.counter("bus_messages") < 10
    assert [sender.result(call) for call in pending] == [1] * 60
    assert runner.result(from_task) == 60
    wait_audited(reader, 0, 60)
    assert server.counter("bus_refused") == server.counter("closed_overrun") == 0
    assert SANITIZED or max(process.memory(each, "VmHWM") for each in server.processes()) < 32 * MIB


def test_a_sender_that_cannot_be_paused_is_refused_in_the_end(start):
    server = start(**release())
    listener = auditor(server.rpc(), "news")
    assert server.rpc().error("stream", "news", 0, MIB, 1000).code == "busy"
    server.wait_counter("bus_refused")
    wait_audited(listener, 0, server.counter("bus_messages"))


def test_a_stopped_worker_is_overrun_closes_those_affected_and_recovers(start):
    server = start(**release(), workers=2, dispatch="round-robin", stall_skip="20s",
                   bus_size="64KiB", stall_report="1s")
    clients = [server.rpc() for _ in range(8)]
    pid = clients[0].call("pid")
    subscribed, named, sending, plain = [each for each in clients if each.call("pid") == pid]
    healthy = next(each for each in clients if each.call("pid") != pid)
    subscribed.call("subscribe", "news")
    sending.call("publish", "other", 1)
    healthy.call("watch", handle := named.call("handle"))
    key = next(key for key in map(str, itertools.count()) if describe(healthy, key).pid == pid)
    auditor(healthy, "news")

    with server.frozen(pid):
        assert healthy.call("far_stream", "news", 0, KIB, 1000) == 1000
        wait_audited(healthy, 0, 1000)
        question = healthy.begin("actor_ask", "tally", key, "count")
    server.wait_log("fell a whole bus_size behind")
    assert subscribed.read_to_end() == named.read_to_end() == b""
    assert healthy.outcome(question).code == "lost"
    assert healthy.notification() == ["gone", [handle]]
    assert server.counter("closed_overrun") == 2
    assert describe(sending, key).was_reset and not healthy.call("alive", handle)
    plain.call("subscribe", "other")
    sending.call("publish", "other", 2)
    assert plain.notification() == ["other", [2]]


def test_a_stopped_worker_loses_nothing_while_the_bus_has_room(start):
    server = start(**release(), workers=2, stall_report="200ms")
    (_, sender), (pid, reader) = server.rpc_by_worker().items()
    auditor(reader, "news")
    with server.frozen(pid):
        sender.call("far_stream", "news", 0, KIB, 1000)
        server.wait_log(rf"worker {pid} has been stalled")
        sender.call("far_stream", "news", 1, KIB, 1000)
    wait_audited(reader, 0, 1000)
    wait_audited(reader, 1, 1000)


def test_a_worker_that_is_starting_neither_holds_up_the_bus_nor_falls_behind(start, gate):
    server = start(**release(), bus_size="64KiB")
    client = auditor(server.rpc(), "news")
    reloaded = background(server.reload, **release(on_start=gate.name))
    gate.wait()
    client.call("far_stream", "news", 0, KIB, 1000)
    gate.open()
    reloaded.result()
    client.call("far_stream", "news", 1, KIB, 1000)
    assert [client.call("audited", sender) for sender in (0, 1)] == [1000, 1000]


def test_senders_that_are_killed_leave_whole_messages_in_order(start, new_gate):
    server = start(**release(), workers=2, bus_size="64KiB")
    client = server.rpc()
    listeners = [auditor(each, "news") for each in server.rpc_by_worker().values()]
    for sender in range(8):
        gate = new_gate()
        call = client.begin("far_stream", "news", sender, random.randrange(100 * KIB), gate.name)
        wait_for(lambda: listeners[0].call("audited", sender), "the first message")
        server.kill(gate.wait())
        assert client.outcome(call).code == "lost"
    for each in listeners:
        heard_so_far(each)
    assert len({tuple(each.call("audited", sender) for sender in range(8))
                for each in listeners}) == 1


@pytest.mark.parametrize("seed", range(scaled(2, 100)))
def test_crashes_during_reloads_lose_only_what_those_workers_held(start, gate, seed):
    chance = random.Random(seed)
    server = start(**release(), workers=3, bus_size="256KiB")
    server.expect_errors("reload failed")
    clients = {(client := auditor(server.rpc(), "news")).call("handle"): client for _ in range(60)}
    sender = server.rpc()
    sender.notify("far_stream", "news", 0, 200, gate.name)
    gate.wait()
    for _ in range(2):
        victim, reloaded = chance.choice(server.pids()), background(server.command, "reload")
        time.sleep(chance.random() / 10)
        with contextlib.suppress(ProcessLookupError):
            server.kill(victim)
        reloaded.result()
    gate.open()
    server.settle()
    witness, heard = server.rpc(), set()
    for handle, client in clients.items():
        try:
            heard_so_far(client)
            heard.add(client.call("audited", 0))
        except ConnectionError:
            wait_for(lambda: not witness.call("alive", handle), "a lost handle's end")
        else:
            assert witness.call("ask", handle, "whereabouts") == [handle, client.call("pid")]
    assert len(heard) <= 1
