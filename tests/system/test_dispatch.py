"""Which worker a new connection goes to."""
import collections

import pytest

from support.load import background
from support.wait import PATIENCE

POLICIES = ["least-connections", "round-robin"]


def test_round_robin_takes_turns_whatever_the_load(start):
    server = start(workers=3, dispatch="round-robin", stall_skip="20s")
    order = []
    for turn in range(9):
        client = server.rpc()
        order.append(client.call("pid"))
        if turn % 3:
            client.close()
    assert sorted(order[:3]) == sorted(server.pids()) and order == order[:3] * 3


def test_least_connections_fills_the_emptiest_worker(start):
    server = start(workers=2, stall_skip="20s")
    clients = collections.defaultdict(list)
    for client in [server.rpc() for _ in range(10)]:
        clients[client.call("pid")].append(client)
    assert [len(each) for each in clients.values()] == [5, 5]
    emptied, closing = clients.popitem()
    for client in closing:
        client.close()
    server.wait_connections(5)
    assert [server.rpc().call("pid") for _ in range(5)] == [emptied] * 5


@pytest.mark.parametrize("dispatch", POLICIES)
def test_connections_are_taken_back_from_a_stopped_worker(start, dispatch):
    server = start(workers=2, dispatch=dispatch)
    stopped, healthy = server.pids()
    with server.frozen(stopped):
        clients = [server.rpc() for _ in range(20)]
        assert {client.call("pid") for client in clients} == {healthy}
    assert stopped in server.rpc_by_worker()
    assert [client.call("count") for client in clients] == [1] * 20


def test_connections_that_a_dead_worker_never_read_go_to_its_successor(start):
    server = start(stall_skip="20s")
    [doomed] = server.pids()
    with server.frozen(doomed):
        clients = [server.rpc() for _ in range(20)]
        ids = [client.begin("add", 1, 2) for client in clients]
        server.status()  # by its answer, the master has accepted them
        server.kill(doomed)
    assert [client.result(each) for client, each in zip(clients, ids)] == [3] * 20


@pytest.mark.parametrize("dispatch", POLICIES)
def test_when_every_worker_is_full_new_clients_wait_for_room(start, dispatch):
    server = start(workers=2, max_connections=2, dispatch=dispatch)
    served = [server.rpc() for _ in range(4)]
    pids = [client.call("pid") for client in served]
    waiting = background(server.rpc().call, "pid")
    assert [each["connections"] for each in server.workers()] == [2, 2]
    assert not waiting.done()
    served[1].close()
    assert waiting.result(PATIENCE) == pids[1]
