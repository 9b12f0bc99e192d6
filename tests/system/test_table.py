"""The shared table outlasts reloads, upgrades and crashes, and its counters stay exact."""
import functools

import pytest

from support import redis
from support.build import scaled
from support.load import Load, background
from support.redis import connect
from support.wait import wait_for


@pytest.fixture
def serve(start):
    return functools.partial(start, modules=["kv", "demo", "tables"], listen=["kv", "rpc"],
                             workers=2)


def test_every_worker_counts_on_one_counter_through_reloads_and_upgrades(serve):
    server, sums = serve(task_workers=2), []

    def step(client, turn):
        sums.append(client.call("incr" if turn % 2 else "task_incr", "n"))

    with Load(step, [server.rpc() for _ in range(4)]) as load:
        for turn in range(scaled(8, 50)):
            server.succeeds("reload" if turn % 4 else "upgrade")
            load.advance()
    assert sorted(sums) == list(range(1, len(sums) + 1))


def test_redis_benchmark_loses_no_increment_to_reloads_and_upgrades(serve):
    server, runs, each = serve(), 0, 16000
    deploys = background(lambda: [server.succeeds(what) for what in ["reload", "upgrade"] * 3])
    while not deploys.done():
        # With one connection, it sends no more than it is told to.
        redis.run("redis-benchmark", server, "-n", each, "-P", 16, "-c", 1, "incr", "n")
        runs += 1
    deploys.result()
    assert redis.run("redis-cli", server, "get", "n") == f"{runs * each}\n"


def test_killed_io_workers_lose_no_increment_that_was_answered(serve):
    server, sums, unanswered = serve(), [], 0

    def count_until_cut(client):
        with pytest.raises(ConnectionError):
            while True:
                sums.append(client.call("incr", "n"))

    for _ in range(scaled(3, 8)):
        clients = [connect(server) for _ in range(4)]
        assert all(client.call("ping") == "+PONG" for client in clients)
        threads, goal = [background(count_until_cut, client) for client in clients], len(sums) + 200
        wait_for(lambda: len(sums) > goal, "some increments")
        server.kill(*server.pids())
        for thread in threads:
            thread.result()
        unanswered += len(clients)
        server.settle()
    total = int(connect(server).call("get", "n"))
    assert len(set(sums)) == len(sums) and max(sums) <= total <= len(sums) + unanswered


def test_a_stopped_writer_holds_nobody_up_and_a_killed_one_leaks_nothing(serve):
    server = serve(table_capacity=4)
    client, rpc = connect(server), server.rpc()
    for turn in range(1, scaled(10, 200)):
        [pid], before = server.pids("task"), client.call("get", "churned")
        churning = rpc.begin("churn", "key")
        wait_for(lambda: client.call("get", "churned") != before, "the task to write")
        with server.frozen(pid):
            assert client.call("set", "key", "mine") == "+OK"
            assert client.call("get", "key") == b"mine"
            assert client.call("incr", "turns") == turn
            server.kill(pid)
        assert rpc.outcome(churning).code == "lost"
        server.settle()
    assert client.call("del", "key", "turns", "churned") == 3
    assert [client.call("set", key, "")[:3] for key in "abcde"] == ["+OK"] * 4 + ["-OO"]


def test_a_value_can_be_the_next_key(serve):
    server = serve()
    client = connect(server)
    for key, value in ("a", "bb"), ("bb", "ccc"), ("ccc", "d"):
        client.call("set", key, value)
    assert server.rpc().call("follow", "a") == "d"


def test_a_modules_own_thread_is_refused(serve):
    assert serve().rpc().error("from_thread").code == "role"


def test_only_a_restart_resizes_the_table(serve):
    assert "restart" in serve().reload_fails(table_capacity=10)
