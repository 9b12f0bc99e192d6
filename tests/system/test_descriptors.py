"""At the descriptor limit, as a user whom the kernel holds to it."""
import re
import time

from support import process
from support.build import scaled
from support.client import Rpc
from support.counter import counters, generations, release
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
    clients = counters(server, 400)
    clients[0].ask("mark")
    server.configure(**release(on_restore=gate.name))
    reloading = background(server.command, "reload")
    with server.frozen(gate.wait()):
        gate.open()
        generations(clients)
    reloading.result(PATIENCE)
    server.reload()
    assert set(generations(clients)) == {server.settle()["generation"]}


def test_fewer_workers_than_the_connections_need_lose_none(start):
    server = start(**release(), **limited(128), workers=3)
    server.expect_errors("reload")
    clients = counters(server, 200)
    server.configure(workers=1)
    server.command("reload")
    assert len(generations(clients)) == 200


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
