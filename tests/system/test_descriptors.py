"""At the descriptor limit, as a user whom the kernel holds to it."""
import contextlib
import re
import resource
import subprocess
import sys
import time

import pytest

from support import process
from support.build import scaled
from support.client import Rpc
from support.counter import counters, generations, marked, release
from support.load import Load, background
from support.wait import PATIENCE, wait_for

# The kernel counts descriptors in flight for each user. This keeps 200 there until its input ends.
HOARDER = """
import socket, sys
ends = socket.socketpair()
print(socket.send_fds(ends[0], [b"x"], [0] * 200))
sys.stdin.read()
"""


def limited(descriptors):
    return {"unprivileged": True, "prefix": ["prlimit", f"--nofile={descriptors}"]}


@contextlib.contextmanager
def out_of_descriptors(pid):
    """Keeps a process from getting another."""
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


def test_past_the_limit_clients_wait_their_turn_at_no_cost(start):
    server = start(**limited(64))
    server.expect_errors("descriptors|open files", "reload")
    first = server.rpc()
    assert first.call("count") == 1
    crowd = [server.rpc() for _ in range(200)]
    ids = {client: client.begin("add", 1, 2) for client in crowd}
    server.status()
    cpu = process.cpu_seconds(*server.processes())
    time.sleep(0.5)
    assert process.cpu_seconds(*server.processes()) - cpu < 0.1
    assert first.call("count") == 2

    reloaded = server.command("reload")
    assert reloaded.returncode == 0 or re.search("descriptor|open files", reloaded.output)
    assert first.call("count") == 3
    for client in crowd:
        assert client.result(ids[client]) == 3
        client.close()
    assert len(server.log.splitlines()) < 30
    server.reload()
    assert first.call("count") == 4


def test_a_master_with_no_descriptor_left_waits_and_recovers(start):
    server = start()
    first, url = server.rpc(), server.url()
    assert first.call("count") == 1
    with out_of_descriptors(server.pid):
        crowd = [server.adopt(Rpc(url)) for _ in range(20)]
        server.wait_log("cannot accept")
        cpu = process.cpu_seconds(server.pid)
        time.sleep(0.4)
        assert process.cpu_seconds(server.pid) - cpu < 0.1
        assert len(server.log.splitlines()) < 15
        assert first.call("count") == 2
    assert [client.call("count") for client in crowd] == [1] * 20


def test_a_connection_that_a_retiring_worker_takes_late_moves_too(start):
    server = start(drain_timeout="5m", stall_skip="20s")
    with out_of_descriptors(*server.pids()):
        client = server.rpc()
        server.wait_log("out of descriptors")
        server.reload()
    server.settle()
    assert client.call("count") == 1


def test_a_worker_stopped_during_a_burst_loses_no_connection(start, plan):
    server = start(**limited(200), env=plan.env, workers=3, stall_skip="20s")
    url, (stopped, *others) = server.url(), server.pids()
    with server.frozen(stopped):
        with server.frozen(others[0]), server.frozen(others[1]):
            crowd = [server.adopt(Rpc(url)) for _ in range(300)]
            ids = [client.begin("add", 1, 2) for client in crowd]
            wait_for(lambda: plan.too_many_references, "the kernel to refuse more in flight")
        server.wait_counter("calls", 150)
    assert [client.result(each) for client, each in zip(crowd, ids)] == [3] * 300
    assert server.counter("connections_dropped") == 0


def test_a_mass_move_with_too_many_descriptors_in_flight_loses_no_connection(start, plan, gate):
    server = start(**release(on_save=gate.name), **limited(150), env=plan.env, workers=2)
    clients = marked(counters(server, 200))
    reloading = background(server.reload)
    gate.wait()
    with subprocess.Popen([sys.executable, "-uc", HOARDER], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, cwd="/", **server.user) as hoarder:
        assert hoarder.stdout.readline()
        before = plan.too_many_references
        gate.open()
        wait_for(lambda: plan.too_many_references > before, "the kernel to refuse more in flight")
    reloading.result(PATIENCE)
    server.settle()
    assert set(generations(clients)) == {2}


@pytest.mark.parametrize("short", ["master", "receiver"])
def test_a_batch_cut_short_at_the_descriptor_limit_is_offered_again(start, plan, gate, short):
    server = start(**release(on_save=gate.name), env=plan.env)
    clients = marked(counters(server, 40))
    reloading = background(server.reload)
    sender = gate.wait()
    [receiver] = set(server.pids()) - {sender}
    with out_of_descriptors(server.pid if short == "master" else receiver):
        gate.open()
        wait_for(lambda: plan.truncations, "the kernel to drop descriptors")
        assert set(generations(clients)) == {1}
    reloading.result(PATIENCE)
    server.settle()
    assert set(generations(clients)) == {2}


def test_a_worker_stopped_during_a_mass_move_loses_no_connection(start, gate):
    server = start(**release(), **limited(200), workers=4)
    server.expect_errors("reload")
    clients = marked(counters(server, 400))
    server.configure(**release(on_restore=gate.name, pass_trial=True))
    reloading = background(server.command, "reload")
    with server.frozen(gate.wait()):
        gate.open()
        generations(clients)
    reloading.result(PATIENCE)
    server.reload()
    assert set(generations(clients)) == {server.settle()["generation"]}


def test_a_reload_to_workers_with_too_little_room_needs_force(start):
    server = start(**release(), **limited(128), workers=3)
    clients = counters(server, 200)
    assert re.search("room for.*200", server.reload_fails(workers=1))
    assert set(generations(clients)) == {1}


def test_live_connections_get_the_new_workers_room_before_those_that_wait(start):
    server = start(**release(), max_connections=8)
    clients = counters(server, 8)
    waiting = [server.rpc() for _ in range(8)]
    for client in clients:
        client.ask("pin")  # so that the room stands empty for a while
    server.reload()
    for client in clients:
        client.ask("unpin")
    server.settle()
    assert generations(clients) == [2] * 8
    clients[0].close()
    assert waiting[0].call("add", 1, 2) == 3


def test_with_force_what_finds_no_room_is_served_until_there_is_some(start):
    server = start(**release())
    clients = counters(server, 8)
    assert "4 wait for room" in server.reload("--force", max_connections=4)
    assert sorted(generations(clients)) == [1] * 4 + [2] * 4
    waiting = [client for client in clients if client.generation == 1]
    for client in set(clients) - set(waiting):
        client.close()
    server.settle()
    assert generations(waiting) == [2] * 4


@pytest.mark.timeout(scaled(180, 600))
def test_one_request_connections_never_fail_while_reloads_go_on(start):
    server = start(**limited(256), workers=2)
    url = server.url()

    def visit(_, number):
        with Rpc(url) as client:
            assert client.call("add", number, 1) == number + 1

    with Load(visit, range(4)) as load:
        while sum(load.rounds) < scaled(2000, 100000) or server.generation() < 5:
            server.reload()
            load.advance(scaled(2, 100))
    server.wait_connections(0)
    assert process.descriptors(server.pid).count("socket:TCP") == 1
