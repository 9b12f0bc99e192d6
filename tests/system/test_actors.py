"""Actors: one of each, through moves, idleness and crashes."""
import collections
import datetime
import itertools
import re
import time

import pytest

from support.build import KIB
from support.bus import ROLES, auditor, describe, flood, release, subscriber, wait_audited
from support.counter import counters, marked
from support.load import Load, background
from support.server import module
from support.wait import wait_for


@pytest.fixture
def server(start):
    return start(**release(), workers=2)


@pytest.mark.parametrize(**ROLES)
def test_each_kind_and_key_is_one_actor(server, far):
    first, second = server.rpc_by_worker().values()
    assert [client.call(far + "actor_ask", "tally", key, "count")
            for client in (first, second) for key in ("a", "a\0", "a")] == [1, 1, 2, 3, 2, 4]
    assert first.call("visit", "a") == 1
    first.call(far + "actor_tell", "tally", "a", "count")
    actor = describe(first, "a")
    assert (actor.key, actor.count, actor.was_reset) == ("a", 5, False)
    assert second.call(far + "ask", actor.handle, "count") == 6
    assert {describe(first, str(key)).pid for key in range(4)} == set(server.pids())
    assert first.error(far + "actor_ask", "no such kind", "a", "count").code == "unknown"


def test_an_actors_task_finds_no_state_beside_anything_else(server):
    client = server.rpc()
    assert client.error("ask", client.call("handle"), "demo-visit").code == "invalid"
    assert client.error("actor_ask", "tally", "a", "demo-visit").code == "invalid"
    assert client.call("actor_ask", "demo-room", "a", "demo-visit") == 1


def test_an_actor_that_stops_is_gone_and_the_next_message_starts_another(server):
    client = server.rpc()
    old = describe(client, "a")
    client.call("watch", old.handle)
    assert client.call("actor_ask", "tally", "a", "count_and_stop") == 1
    assert client.notification() == ["gone", [old.handle]]
    new = describe(client, "a")
    assert (new.count, new.was_reset) == (0, False) and new.handle != old.handle
    calls = client.begin_all([("actor_ask", "tally", "a", "count_and_stop")] * 200)
    assert [client.result(call) for call in calls] == [1] * 200


def test_no_message_is_lost_in_a_race_with_the_idle_stop(server):
    listener = subscriber(server, "ended")

    def step(client, number):
        time.sleep(number % 40 / 10000)
        client.call("actor_tell", "brief", str(id(client)), "count")
        assert client.call("actor_ask", "brief", str(id(client)), "count") >= 1

    with Load(step, [server.rpc() for _ in range(4)]) as load:
        for _ in range(3):
            load.advance(40)
            server.reload()
    counted, lives = 0, 0
    while counted < 2 * sum(load.rounds):
        counted, lives = counted + listener.notification()[1][0], lives + 1
    assert counted == 2 * sum(load.rounds) and lives > 4


def test_a_crash_resets_the_actors_of_that_worker_and_tells_them(server):
    clients = server.rpc_by_worker()
    victim, survivor = clients
    client, keys = clients[survivor], "abcdef"
    for key in keys:
        client.call("actor_ask", "tally", key, "count")
    before = [describe(client, key) for key in keys]
    server.kill(victim)
    server.wait_counter("worker_crashes")
    server.succeeds("upgrade")
    for old in before:
        new = describe(client, old.key)
        assert (new.count, new.was_reset, new.handle == old.handle) == \
            ((0, True, False) if old.pid == victim else (1, False, True))
        client.call("actor_ask", "tally", old.key, "count_and_stop")
        assert not describe(client, old.key).was_reset


def test_a_singleton_starts_once_ticks_through_reloads_and_returns_after_a_crash(start):
    server = start(**release(singleton="main"), workers=2)
    client = subscriber(server, "ticks")
    first, _ = client.notification()[1]
    for command in "reload", "upgrade", "rollback":
        server.succeeds(command)
    server.settle()
    clock = describe(client, "main", "clock")
    assert clock.generation == 4
    assert [client.notification()[1] for _ in range(first, clock.count + 3)] == \
        [[tick + 1, False] for tick in range(first, clock.count + 3)]
    assert server.log.count("has opened") == 1

    [client] = [each for pid, each in server.rpc_by_worker().items() if pid != clock.pid]
    client.call("subscribe", "ticks")
    server.kill(clock.pid)
    assert next(each for _, each in iter(client.notification, None) if each[1]) == [1, True]
    server.settle()
    assert server.log.count("has opened") == 2


def test_a_singleton_that_crashes_as_it_opens_waits_longer_each_time(start, gate):
    server = start(modules=["demo", module("actors", singleton="main", fatal_gate=gate.name)],
                   workers=2)
    server.expect_crash()
    owner = describe(server.rpc(), "main", "clock").pid
    gate.open()
    server.kill(owner)

    def openings():
        return [datetime.datetime.fromisoformat(each).timestamp()
                for each in re.findall(r"^(\S+)Z .* has opened$", server.log, re.M)]

    wait_for(lambda: len(openings()) >= 5, "five attempts")
    times = openings()
    assert times[3] - times[2] > 0.49 and times[4] - times[3] > 0.99
    server.reload(modules=["demo", module("actors", singleton="main")])
    server.settle()
    assert server.rpc().call("actor_ask", "clock", "main", "describe")[-1]


def test_a_reload_that_fails_starts_no_singleton(server):
    counters(server, 1)
    server.reload_fails(**release(singleton="main", version=5, min_version=5))
    server.settle()
    describe(server.rpc(), "a")
    assert "has opened" not in server.log


@pytest.mark.parametrize("kind, code", [("tally", "gone"), ("demo-room", "unknown")])
def test_old_code_is_told_when_the_new_lacks_its_actor_or_its_task(start, gate, kind, code):
    server = start(modules=["demo", "actors"])
    client = server.rpc()
    asked = client.begin("far_actor_ask_after_gate", gate.name, kind, "a", "count")
    gate.wait()
    server.reload(modules=["demo"])
    gate.open()
    assert client.outcome(asked).code == code


def test_a_reload_that_turns_back_strands_nobody_who_asks_for_new_actors(server):
    keys = itertools.count()
    with Load(lambda client, _: client.call("visit", str(next(keys))),
              [server.rpc() for _ in range(4)]) as load:
        marked(counters(server, 100)[-1:])
        for _ in range(3):
            server.reload_fails(**release(on_restore="fail", pass_trial=True))
            load.advance()
            server.settle()


def test_an_actor_with_calls_always_in_flight_moves(server):
    counted = []

    def step(client, _):
        calls = client.begin_all([("actor_ask", "tally", "a", "count_later")] * 8)
        counted.extend(map(client.result, calls))

    with Load(step, [server.rpc() for _ in range(4)]) as load:
        for generation in 2, 3:
            server.reload()
            server.settle()
            assert describe(server.rpc(), "a").generation == generation
            load.advance()
    assert sorted(counted) == list(range(1, len(counted) + 1))


@pytest.mark.parametrize("delay_us, padding", [(0, 0), (50, KIB)], ids=["quick", "slow"])
def test_an_actor_moves_while_it_is_flooded_and_sends(start, gate, delay_us, padding):
    server = start(**release(), workers=2, bus_size="256KiB")
    client, listener = server.rpc(), auditor(server.rpc(), "forwarded")
    client.call("actor_ask", "tally", "a", "slow_down", delay_us)
    with flood(server.rpc(), gate, "far_actor_stream", "tally", "a", "forward", 0, padding) as sent:
        for generation in 2, 3, 4:
            heard = listener.call("audited", 0)
            wait_for(lambda: listener.call("audited", 0) > heard + 500, "the flood to go on")
            server.reload()
            wait_for(lambda: describe(client, "a").generation == generation, "the actor's move")
    assert [client.call("actor_ask", "tally", "a", "report", 0)] == sent
    wait_audited(listener, 0, *sent)


def test_a_loop_serves_on_while_an_actor_is_far_behind_and_while_it_moves(start, gate):
    server, count = start(**release()), 3000
    client, bystander = server.rpc(), server.rpc()
    for call in client.begin_all([("actor_tell", "tally", "a", "dawdle", gate.name)] * count):
        client.result(call)
    published = client.begin("far_publish", "news", 1)  # its result waits for all of those
    server.wait_counter("bus_messages", count + 1)
    old = gate.wait(len(gate.arrivals()) + 5)
    assert bystander.call("pid") == old
    server.reload()
    wait_for(lambda: gate.arrivals()[-1] != old, "the actor's move")
    assert server.rpc().call("pid") == gate.arrivals()[-1]
    assert len(gate.arrivals()) < count
    gate.open()
    client.result(published)
    assert describe(client, "a").count == count


def test_an_actor_keeps_its_subscriptions_through_a_reload(server, gate):
    client = server.rpc()
    client.call("actor_ask", "tally", "a", "listen_to", "news")
    with flood(server.rpc(), gate, "far_stream", "news", 0, 0) as sent:
        server.reload()
        wait_for(lambda: describe(client, "a").generation == 2, "the actor's move")
    assert [client.call("actor_ask", "tally", "a", "report", 0)] == sent


def test_a_graceful_stop_keeps_actors_for_the_last_calls_and_then_closes_them(start, gate):
    server = start(**release(singleton="main"), workers=3)
    clients = server.rpc_by_worker()
    home = describe(next(iter(clients.values())), "loud").pid
    client = next(each for pid, each in clients.items() if pid != home)
    calls = client.begin_all([("actor_ask", "tally", "loud", "count_later")] * 100)
    last = client.begin("far_count_after_gate", gate.name)
    gate.wait()
    stopped = background(server.stop)
    for other in clients.values():
        if other is not client:
            assert other.read_to_end() == b""
            other.close()
    assert sorted(map(client.result, calls)) == list(range(1, 101))
    gate.open()
    assert client.result(last) == [101, 1]
    server.close_clients()
    assert stopped.result() == 0
    assert server.log.count("the loud tally has closed") == 1


def test_a_hundred_thousand_actors_are_made_moved_and_lost(server):
    client, count = server.rpc(), 100000

    def counts():
        calls = client.begin_all([("count_a_thousand", first) for first in range(0, count, 1000)])
        return collections.Counter(each for call in calls for each in client.result(call))

    assert counts() == {1: count}
    server.succeeds("upgrade")
    server.settle()
    assert counts() == {2: count}
    assert client.call("far_count_a_thousand", 0) == [3] * 1000
    server.kill(*server.pids())
    server.wait_counter("worker_crashes", 2)
    assert describe(server.rpc(), str(count - 1)).was_reset
