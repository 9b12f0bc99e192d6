"""The kv module, as Redis's clients see it."""
import functools
import subprocess

import pytest

from support import redis
from support.load import Load, background
from support.redis import connect, request
from support.server import module
from support.wait import PATIENCE, wait_for

OK = "+OK"
NOT_A_NUMBER = "-ERR value is not an integer or out of range"
SYNTAX = "-ERR syntax error"


@pytest.fixture
def serve(start):
    return functools.partial(start, modules=["kv", "demo"], listen=["kv", "rpc"])


@pytest.fixture
def server(serve):
    return serve(workers=2)


# Each answer is the one that Redis 7.0 gives.
DIALOGUE = [
    ("PING", "+PONG"), ("ping hello", b"hello"), ("ECHO 'a b'", b"a b"),
    ("GET k", None), ("SET k v", OK), ("gEt k", b"v"), ("TTL k", -1), ("TTL none", -2),
    ("SET k w NX", None), ("SET k w XX", OK), ("SET none w XX", None), ("GET k", b"w"),
    ("SET n 5 EX 1000 NX", OK), ("INCR n", 6), ("INCRBY n -10", -4), ("DECR n", -5),
    ("DECRBY n 5", -10), ("GET n", b"-10"), ("INCR fresh", 1), ("EXISTS k n none k", 3),
    ("SET n 1", OK), ("PTTL n", -1), ("EXPIRE none 5", 0), ("EXPIRE n 0", 1), ("GET n", None),
    ("DEL k none fresh k", 2), ('SET "" ""', OK), ('GET ""', b""),
    (r'ECHO "\x41\n\"\q"', b'A\n"q'), (r"ECHO 'it\'s\n'", b"it's\\n"),
    ("SET t 01", OK), ("INCR t", NOT_A_NUMBER), ("INCRBY n +1", NOT_A_NUMBER),
    ("INCRBY n 9223372036854775808", NOT_A_NUMBER), ("SET t 9223372036854775807", OK),
    ("INCR t", "-ERR increment or decrement would overflow"),
    ("DECRBY n -9223372036854775808", "-ERR decrement would overflow"),
    ("INCRBY n -9223372036854775808", -2 ** 63),
    ("SET k v EX", SYNTAX), ("SET k v NX XX", SYNTAX), ("SET k v EX 1 PX 1", SYNTAX),
    ("SET k v what", SYNTAX), ("SET k v EX soon", NOT_A_NUMBER), ("EXPIRE t 1.5", NOT_A_NUMBER),
    ("SET k v EX 0", "-ERR invalid expire time in 'set' command"),
    ("SET k v EX 9223372036854775807", "-ERR invalid expire time in 'set' command"),
    ("EXPIRE t 9223372036854775807", "-ERR invalid expire time in 'expire' command"),
    ("GET", "-ERR wrong number of arguments for 'get' command"),
    ("PING a b", "-ERR wrong number of arguments for 'ping' command"),
    (r'NOPE a "b\r\n+OK"', "-ERR unknown command 'NOPE', with args beginning with: 'a' 'b  +OK' "),
    ("PUBLISH nobody x", 0), ("UNSUBSCRIBE", [b"unsubscribe", None, 0]),
    ("SUBSCRIBE a", [b"subscribe", b"a", 1]), ("SUBSCRIBE a", [b"subscribe", b"a", 1]),
    ("PING", [b"pong", b""]),
    ("GET k", "-ERR Can't execute 'get': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / "
              "RESET are allowed in this context"),
    ("UNSUBSCRIBE b", [b"unsubscribe", b"b", 1]), ("UNSUBSCRIBE", [b"unsubscribe", b"a", 0]),
    ("GET k", None), ("QUIT", OK),
]


def test_inline_commands_get_the_answers_of_redis(server):
    client = connect(server)
    client.send("".join(f"\r\n{line}\r\n" for line, _ in DIALOGUE).encode() + b"PING\r\n")
    assert [(line, client.reply()) for line, _ in DIALOGUE] == DIALOGUE
    assert client.read_to_end() == b""


def test_config_tells_that_nothing_is_kept(server):
    client = connect(server)
    assert client.call("config", "get", "appendonly") == [b"appendonly", b"no"]
    assert client.call("config", "get", "other") == []
    assert client.call("config", "set", "save") == "-ERR unknown subcommand 'set'"


def test_redis_cli_runs_commands_and_bulk_loads(server):
    assert redis.run("redis-cli", server, "set", "greeting", "good day") == "OK\n"
    assert redis.run("redis-cli", server, input=b"get greeting\nincr n\n") == "good day\n1\n"
    load = b"".join(request("incr", "n") for _ in range(5000))
    assert "errors: 0, replies: 5000" in redis.run("redis-cli", server, "--pipe", input=load)
    assert server.rpc().call("incr", "n") == 5002


def test_redis_benchmark_runs_on_the_defaults(server):
    output = redis.run("redis-benchmark", server, "-q", "-t", "ping,set,get,incr", "-n", 20000,
                       "-P", 16, "-r", 100000, "-d", 1024, "-c", 8)
    assert output.count("requests per second") == 5


def test_pipelined_requests_of_every_shape_are_answered_in_order(server):
    client, keys = connect(server), [f"key{n}" for n in range(200)]
    client.send(b"".join(request("set", key, key) + request("exists", *[key] * (1 + n % 7))
                         + b"PING\r\n" * (n % 40 == 0) for n, key in enumerate(keys)))
    for n in range(len(keys)):
        assert (client.reply(), client.reply()) == (OK, 1 + n % 7)
        assert n % 40 or client.reply() == "+PONG"
    client.send(b"".join(request("get", key) for key in keys) + b"*2\r\n$3\r\nget\r\n$99999\r\n")
    assert [client.reply().decode() for _ in keys] == keys


def test_keys_expire(server):
    client = connect(server)
    assert client.call("set", "long", 1, "ex", 1000) == client.call("set", "short", 1, "px", 20)
    assert client.call("incr", "long") == 2
    wait_for(lambda: client.call("get", "short") is None, "the key to expire")
    assert 900 < client.call("ttl", "long") <= 1000
    assert client.call("expire", "long", 5000) == 1
    assert 4900_000 < client.call("pttl", "long") <= 5000_000
    assert client.call("pexpire", "long", 1) == 1
    wait_for(lambda: client.call("ttl", "long") == -2, "the key to expire")


def test_a_full_table_refuses_new_keys_until_one_goes(serve):
    server = serve(table_capacity=3, table_entry_size=300)
    client, largest = connect(server), bytes(range(256)) + b"\r\n" * 21 + b"."
    assert [client.call("set", key, largest) for key in "abc"] == [OK] * 3
    assert client.call("set", "d", "").startswith("-OOM ")
    assert server.rpc().error("incr", "d").code == "full"
    assert "table_entry_size" in client.call("set", "a", largest + b".")
    assert (server.counter("table_full"), server.counter("table_too_big")) == (2, 1)
    assert client.call("get", "a") == largest and client.call("set", "a", "new") == OK
    assert client.call("del", "a") == client.call("incr", "d") == client.call("pexpire", "b", 1)
    wait_for(lambda: client.call("set", "e", "") == OK, "the expired key to give way")


@pytest.mark.parametrize("sent, cause", [
    (b"*x\r\n", "invalid multibulk length"),
    (b"*16385\r\n", "invalid multibulk length"),
    (b"*" + b"0" * 20, "invalid multibulk length"),
    (b"*1\r\n:1\r\n", "expected '$', got ':'"),
    (b"*1\r\n$-1\r\n", "invalid bulk length"),
    (b"*1\r\n$1025\r\n", "invalid bulk length"),
    (request(*[b"x" * 1000] * 100), "invalid bulk length"),
    (b"*1\r\n$4\r\nPINGxx", "expected CRLF after a bulk string"),
    (b'GET "a\r\n', "unbalanced quotes in request"),
    (b'GET "a"b\r\n', "unbalanced quotes in request"),
    (b"x" * 65536, "too big inline request"),
    (b"x " * 20000 + b"\n", "too big inline request"),
], ids=lambda value: value if isinstance(value, str) else len(value))
def test_a_bad_request_is_told_why_and_closed(serve, sent, cause):
    server = serve(max_message="1KiB")
    client = connect(server)
    client.send(b"PING\r\n" + sent)
    assert client.read_to_end() == f"+PONG\r\n-ERR Protocol error: {cause}\r\n".encode()
    assert server.counter("messages_malformed") + server.counter("messages_too_big") == 1


def test_the_body_of_an_http_request_runs_no_command(server):
    client = connect(server)
    client.send(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET k v\r\n")
    assert client.read_to_end() == b""
    assert connect(server).call("get", "k") is None


def test_a_request_may_be_cut_anywhere_by_a_reload(server):
    requests = request("set", "k", "a\r\nb") + b"*0\r\nECHO 'x y'\r\n"
    clients = [connect(server) for _ in requests]
    for cut, client in enumerate(clients):
        client.send(b"PING\r\n" + requests[:cut])
        assert client.reply() == "+PONG"
    server.reload()
    server.settle()
    for cut, client in enumerate(clients):
        client.send(requests[cut:] + request("get", "k"))
        assert [client.reply() for _ in range(3)] == [OK, b"x y", b"a\r\nb"]


def test_redis_cli_hears_messages_across_a_reload(server):
    with subprocess.Popen(redis.command_line("redis-cli", server, "subscribe", "news"),
                          stdout=subprocess.PIPE, text=True) as listener:
        def heard():
            lines = background(lambda: [listener.stdout.readline().strip() for _ in range(3)])
            return lines.result(PATIENCE)

        try:
            assert heard() == ["subscribe", "news", "1"]
            server.reload()
            server.settle()
            redis.run("redis-cli", server, "publish", "news", "hello")
            assert heard() == ["message", "news", "hello"]
        finally:
            listener.kill()


def test_subscribers_get_each_message_once_and_in_order_through_reloads(server):
    subscribers = [connect(server) for _ in range(4)]
    for client in subscribers:
        assert client.call("subscribe", "a", "b") == [b"subscribe", b"a", 1]
        assert client.reply() == [b"subscribe", b"b", 2]
    with Load(lambda client, n: client.call("publish", "a", n), [connect(server)]) as load:
        for _ in range(5):
            server.reload()
            load.advance()
    for client in subscribers:
        for n in range(1, load.rounds[0] + 1):
            assert client.reply() == [b"message", b"a", b"%d" % n]
        assert client.call("unsubscribe", "a") == [b"unsubscribe", b"a", 1]

    rpc = server.rpc()
    for topic, value in ("a", "unheard"), ("b", "text"), ("b", [1]), ("b", bytes(1 << 20)):
        rpc.call("publish", topic, value)
    for client in subscribers:
        assert [client.reply()[2] for _ in range(3)] == [b"text", b"\x91\x01", bytes(1 << 20)]
        assert client.call("unsubscribe") == [b"unsubscribe", b"b", 0]


def test_publish_counts_the_subscribers_in_its_worker(serve):
    server = serve()
    publisher, subscribers = connect(server), [connect(server) for _ in range(3)]
    for client in subscribers:
        client.call("subscribe", "a")
    server.reload()
    server.settle()
    subscribers[0].call("unsubscribe")
    assert publisher.call("publish", "a", "") == 2
    subscribers[1].close()
    wait_for(lambda: publisher.call("publish", "a", "") == 1, "a subscriber to go")


def test_subscriptions_are_limited(serve):
    client = connect(serve(modules=[module("kv", max_subscriptions=1)], listen=["kv"]))
    assert "1024 bytes" in client.call("publish", "x" * 1025, "")
    assert "1024 bytes" in client.call("subscribe", "x" * 1025)
    assert client.call("subscribe", "x" * 1024)[2] == 1
    assert "max_subscriptions" in client.call("subscribe", "b")
