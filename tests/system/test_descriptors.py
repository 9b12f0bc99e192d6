"""At the descriptor limit, as a user whom the kernel holds to it."""
import re
import resource
import time

from support import process
from support.build import scaled
from support.client import Rpc
from support.counter import counters, generations, marked, release
from support.load import Load, background
from support.wait import PATIENCE


def limited(descriptors):
    return {"unprivileged": True, "prefix": ["prlimit", f"--nofile={descriptors}"]}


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
    soft, hard = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, hard))
    crowd = [server.adopt(Rpc(url)) for _ in range(20)]
    server.wait_log("cannot accept")
    cpu = process.cpu_seconds(server.pid)
    time.sleep(0.4)
    assert process.cpu_seconds(server.pid) - cpu < 0.1 and len(server.log.splitlines()) < 15
    assert first.call("count") == 2
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (soft, hard))
    assert [client.call("count") for client in crowd] == [1] * 20


def test_a_worker_stopped_during_a_burst_loses_no_connection(start):
    server = start(**limited(200), workers=3)
    with server.frozen(server.pids()[0]), server.frozen(server.pids()[1]):
        crowd = [server.rpc() for _ in range(300)]
        ids = [client.begin("add", 1, 2) for client in crowd]
        assert crowd[0].result(ids[0]) == 3
    assert [client.result(each) for client, each in zip(crowd[1:], ids[1:])] == [3] * 299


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


def test_one_request_connections_never_fail_while_reloads_go_on(start):
    server = start(**limited(256), workers=2)
    url = server.url()

    def visit(_, number):
        with Rpc(url) as client:
            assert client.call("add", number, 1) == number + 1

    with Load(visit, range(4)) as load:
        while sum(load.rounds) < scaled(2000, 100000) or server.generation() < 5:
            server.reload()
            load.advance()
    server.wait_connections(0)
    assert process.descriptors(server.pid).count("socket:TCP") == 1
