"""A move has one owner at every moment, whatever happens to either side."""
import contextlib
import random
import signal
import time

import pytest

from support import bus, process
from support.build import KIB, scaled
from support.counter import Counter, counters, generations, marked, release
from support.load import Load, background
from support.server import module
from support.wait import PATIENCE


def with_one_marked(server, count=150):
    """More than one batch of clients, and the one among them whose hooks raise faults."""
    clients = counters(server, count)
    [odd] = marked([clients[count * 2 // 3]])
    return clients, odd


def receiver_held_at(gate):
    """A release whose real receiver stops inside `restore`: after the offer, before the commit."""
    return release(on_restore=gate.name, pass_trial=True)


def survivors(clients):
    """Those whose state is whole. The others must be closed: a mute one times out."""
    alive = []
    for client in clients:
        with contextlib.suppress(ConnectionError):
            client.count()
            alive.append(client)
    return alive


@pytest.mark.parametrize("fault, pass_trial, cause", [
    ("fail", False, "restore"), ("fail", True, "restore"), ("crash", False, "SIGSEGV")])
def test_a_bad_restore_fails_the_reload_and_all_return(start, fault, pass_trial, cause):
    server = start(**release(), workers=2)
    clients, _ = with_one_marked(server)
    server.expect_crash()
    assert cause in server.reload_fails(**release(on_restore=fault, pass_trial=pass_trial))
    assert server.settle()["generation"] == 1
    assert set(generations(clients + counters(server, 2))) == {1}
    server.reload(**release())
    assert set(generations(clients)) == {server.generation()}


@pytest.mark.parametrize("fault", ["fail", "crash"])
def test_with_force_only_the_connection_with_the_bad_restore_stays(start, fault):
    server = start(**release())
    clients, odd = with_one_marked(server)
    server.expect_crash()
    assert "1 stay" in server.reload("--force", **release(on_restore=fault))
    assert generations(clients) == [1 if each is odd else 2 for each in clients]


def test_a_restore_that_hangs_fails_the_reload_and_silences_nobody(start, gate):
    server = start(**release())
    clients, _ = with_one_marked(server)
    server.expect_crash()
    reloading = background(server.reload_fails, **release(on_restore=gate.name))
    gate.wait()
    assert survivors(clients) == clients
    reloading.result(PATIENCE)
    process.wait_gone(*gate.arrivals())
    server.settle()
    assert set(generations(clients)) == {1}


def test_a_trial_worker_that_cannot_start_fails_the_reload(start):
    server = start(**release())
    clients = counters(server, 3)
    server.expect_crash()
    assert "the trial worker could not start" in server.reload_fails(**release(in_trial="fail"))
    server.settle()
    assert generations(clients) == [1] * 3


def test_a_save_that_fails_loses_no_connection(start):
    server = start(**release(on_save="fail"))
    clients, odd = with_one_marked(server, 10)
    server.expect_errors("save")
    assert "save" in server.command("reload").output
    assert survivors(clients) == clients and odd.generation == 1


def test_a_save_that_crashes_costs_its_workers_connections_and_the_command_says_so(start):
    server = start(**release(on_save="crash"))
    clients = marked(counters(server, 3))
    server.expect_crash()
    assert "3 were lost" in server.reload(**release())
    assert not survivors(clients) and generations(counters(server, 1)) == [2]


def test_a_receiver_killed_before_the_commit_loses_nothing_that_was_offered(start, gate):
    server = start(**release())
    clients = marked(counters(server, 100))  # so the first batch stops, and none has been taken
    reloading = background(server.reload_fails, **receiver_held_at(gate))
    server.kill(gate.wait())
    reloading.result(PATIENCE)
    server.settle()
    assert set(generations(clients)) == {1}


def test_a_receiver_that_was_stopped_past_the_withdrawal_touches_nothing(start, gate):
    server = start(**release())
    clients = marked(counters(server, 100))
    server.configure(**receiver_held_at(gate))
    server.expect_errors("reload")
    reloading = background(server.command, "reload")
    with server.frozen(gate.wait()):
        gate.open()
        assert set(generations(clients)) == {1}
    reloading.result(PATIENCE)
    assert set(generations(clients)) == {server.settle()["generation"]}


def test_a_receiver_killed_after_the_commit_loses_only_what_it_took(start, gate):
    server = start(**release(), workers=2)
    clients, odd = with_one_marked(server)
    reloading = background(server.reload_fails, **release(on_moved=gate.name))
    server.kill(gate.wait())
    reloading.result(PATIENCE)
    server.settle()
    alive = survivors(clients)
    assert odd not in alive and len(alive) >= len(clients) // 3


def test_a_sender_killed_while_it_saves_loses_only_its_own(start, gate):
    server = start(**release(on_save=gate.name), workers=2)
    clients, odd = with_one_marked(server)
    sender = odd.pid
    others = [client for client in clients if client.pid != sender]
    reloading = background(server.reload)
    server.kill(gate.wait())
    reloading.result(PATIENCE)
    assert set(others) <= set(survivors(clients)) - {odd}
    assert set(generations(others)) == {2}


def test_a_sender_killed_after_its_offer_leaves_no_mute_socket(start, gate):
    server = start(**release())
    clients, odd = with_one_marked(server, 10)
    sender = odd.pid
    reloading = background(server.reload, **receiver_held_at(gate))
    gate.wait()
    server.kill(sender)
    gate.open()
    reloading.result(PATIENCE)
    assert set(generations(survivors(clients) + counters(server, 1))) == {2}


@pytest.mark.parametrize("after_restore, flood", [("fail", 0), ("", 200)],
                         ids=["refused", "overrun"])
def test_an_actor_that_is_lost_in_transit_is_gone_once_and_reset(start, gate, after_restore, flood):
    def modules(**faults):
        return [*bus.release()["modules"], module("fragile", **faults)]

    server = start(modules=modules(), bus_size="64KiB")
    before = bus.describe(server.rpc(), "a", "fragile")
    reloading = background(server.reload, "--force",
                           modules=modules(on_restore=gate.name, after_restore=after_restore))
    gate.wait()
    server.expect_crash()
    watcher = server.rpc()
    watcher.call("watch", before.handle)
    server.kill(before.pid)
    server.wait_counter("worker_crashes")
    watcher.call("far_stream", "news", 0, KIB, flood)
    gate.open()
    reloading.result(PATIENCE)
    assert watcher.notification() == ["gone", [before.handle]]
    after = bus.describe(watcher, "a", "fragile")
    assert after.was_reset and after.handle != before.handle
    assert bus.heard_so_far(watcher) == []


def test_a_sender_stopped_after_its_offer_never_touches_what_was_taken(start, gate):
    server = start(**release())
    clients, odd = with_one_marked(server)
    sender = odd.pid
    server.configure(**receiver_held_at(gate))
    server.expect_errors("reload")
    reloading = background(server.command, "reload")
    gate.wait()
    with server.frozen(sender):
        gate.open()
        for client in clients:
            client.send(b"count\n")
            client.counted += 1
        server.status()
    assert [client.read_line() for client in clients] == [str(each.counted) for each in clients]
    reloading.result(PATIENCE)
    assert set(generations(clients)) == {server.settle()["generation"]}


def test_stopping_any_process_at_any_moment_of_a_reload_loses_nothing(start):
    server = start(**release(), workers=2)
    server.expect_errors("reload")
    clients, chance = counters(server, 200), random.Random(4)
    with Load(Counter.count, clients[:3]):
        for _ in range(scaled(4, 100)):
            reloading = background(server.command, "reload")
            while not reloading.done():
                pid = chance.choice(server.processes())
                with contextlib.suppress(ProcessLookupError):
                    server.signal(signal.SIGSTOP, pid)
                    time.sleep(chance.uniform(0, 0.02))
                    server.signal(signal.SIGCONT, pid)
    assert set(generations(clients)) == {server.settle()["generation"]}
