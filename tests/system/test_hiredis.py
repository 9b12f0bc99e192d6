"""A library with a socket of its own, on the loop: hiredis, wired as the manual says."""
import pytest

from support.build import MIB
from support.load import Load
from support.peers import Redis
from support.server import module
from support.wait import wait_for


@pytest.fixture
def redis(stack, folder):
    return Redis(stack, folder)


@pytest.fixture
def server(start, redis):
    server = start(modules=[module("hiredis", path=redis.path, password=redis.PASSWORD)])
    server.kept_descriptors = 1
    return server


def test_each_query_is_answered_once_through_reloads(server, redis):
    assert server.rpc().call("append", bytes(4 * MIB)) == 4 * MIB  # more than the socket holds
    lengths = []
    with Load(lambda client, _: lengths.append(client.call("append", "x") - 4 * MIB),
              [server.rpc() for _ in range(3)]) as load:
        for _ in range(2):
            server.reload()
            server.settle()
            load.advance()
    assert sorted(lengths) == list(range(1, len(lengths) + 1))
    wait_for(lambda: len(redis.ask("CLIENT", "LIST").splitlines()) == 2, "old sockets to close")


def test_a_query_fails_when_redis_goes_and_the_next_connects_again(server, redis):
    client = server.rpc()
    assert client.call("append", "abc") == 3
    redis.ask("CLIENT", "PAUSE", "600000", "WRITE")
    waiting = client.begin("append", "x")
    wait_for(lambda: "blocked_clients:1" in redis.ask("INFO", "clients"), "the query to arrive")
    redis.kill()
    assert client.outcome(waiting).code == "lost"
    assert client.error("append", "x").code == "io"
    redis.start()
    assert client.call("append", "x") == 1
