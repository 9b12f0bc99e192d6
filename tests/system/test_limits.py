"""Each limit on what a client sends, at its default: the largest input is served, and one more is
refused before the rest of it is sent, and counted. The server runs under a cap on memory."""
import re

import msgpack
import pytest

from support import redis, web
from support.build import KIB, MIB, SANITIZED
from support.client import Connection, frame
from support.wait import wait_for

MESSAGE = 16 * MIB
ECHO = b"\x94\x00\x01\xa4echo\x91"
CHUNKED = web.request("/", "POST", Transfer_Encoding="chunked")
PROXY_BINARY = b"\r\n\r\n\0\r\nQUIT\n\x20\x00"


@pytest.fixture
def capped(start):
    """The sanitizer reserves more than any cap allows."""
    prefix = [] if SANITIZED else ["prlimit", f"--data={160 * MIB}"]
    return lambda **settings: start(prefix=prefix, **{"modules": ["demo", "kv"]} | settings)


def sized(head, size):
    return head + size.to_bytes(4, "big")


def nested(depth):
    return b"\x91" * depth + b"\x07"


def proxy_line(length):
    return b"PROXY UNKNOWN ".ljust(length - 2, b"a") + b"\r\n"


def chunk_line(length):
    return b"1;".ljust(length - 2, b"a") + b"\r\n"


def trailers(length):
    return b"0\r\n" + b"A:".ljust(length - 4, b"a") + b"\r\n\r\n"


# The scheme; the largest input and a part of its answer; one more, its answer and its counter.
LIMITS = {
    "rpc-bytes": lambda: (
        "rpc", sized(ECHO + b"\xc6", MESSAGE) + bytes(MESSAGE), bytes(MESSAGE),
        sized(ECHO + b"\xc6", MESSAGE + 1), b"larger than max_message", "messages_too_big"),
    "rpc-elements": lambda: (
        "rpc", sized(ECHO + b"\xdd", MESSAGE) + bytes(MESSAGE), bytes(MESSAGE),
        sized(ECHO + b"\xdd", MESSAGE + 1), b"larger than max_message", "messages_too_big"),
    "rpc-depth": lambda: (
        "rpc", ECHO + nested(64), nested(64),
        ECHO + nested(65), b"deeper than max_depth", "messages_too_big"),
    "rpc-method-name": lambda: (
        "rpc", msgpack.packb([0, 1, "a" * 1024, []]), b"no method is named",
        b"\x94\x00\x01\xda\x04\x01", b"not MessagePack-RPC", "messages_malformed"),
    "frame": lambda: (
        "frames", frame(bytes(MESSAGE)), bytes(MESSAGE),
        sized(b"", MESSAGE + 1), b"", "messages_too_big"),
    "http-chunk-line": lambda: (
        "http", CHUNKED + chunk_line(4096) + b"!\r\n0\r\n\r\n", b"\r\n\r\n!",
        CHUNKED + chunk_line(4097), b"400 Bad Request", "messages_malformed"),
    "http-trailers": lambda: (
        "http", CHUNKED + trailers(64 * KIB), b"200 OK",
        CHUNKED + trailers(64 * KIB + 1), b"longer than max_head", "messages_too_big"),
    "websocket-message": lambda: (
        "http", web.upgrade("/ws/echo") + sized(b"\x82\xff\0\0\0\0", MESSAGE) + bytes(4 + MESSAGE),
        bytes(MESSAGE), web.upgrade("/ws/echo") + sized(b"\x82\xff\0\0\0\0", MESSAGE + 1) + b"mask",
        b"\x03\xf1the message is larger", "messages_too_big"),
    "kv-argument": lambda: (
        "kv", redis.request("echo", bytes(MESSAGE)), bytes(MESSAGE),
        b"*2\r\n$4\r\necho\r\n$%d\r\n" % (MESSAGE + 1), b"invalid bulk length", "messages_too_big"),
    "kv-words": lambda: (
        "kv", redis.request(*["exists"] * 16384), b":0\r\n",
        b"*16385\r\n", b"invalid multibulk length", "messages_too_big"),
    "kv-inline-words": lambda: (
        "kv", b"del" + b" k" * 16383 + b"\n", b":0\r\n",
        b"del" + b" k" * 16384 + b"\n", b"too big inline request", "messages_too_big"),
    "kv-inline-line": lambda: (
        "kv", b"echo ".ljust(64 * KIB - 1, b"a") + b"\n", b"a\r\n",
        b"echo ".ljust(64 * KIB, b"a"), b"too big inline request", "messages_too_big"),
    "table-entry": lambda: (
        "kv", redis.request("set", "k", bytes(2 * KIB - 1)), b"+OK",
        redis.request("set", "k", bytes(2 * KIB)), b"table_entry_size", "table_too_big"),
    "proxy-line": lambda: (
        "frames+unix", proxy_line(107) + frame(b"!"), b"!",
        proxy_line(108)[:107], b"", "proxy_headers_refused"),
    "proxy-extensions": lambda: (
        "frames+unix", PROXY_BINARY + b"\xff\xff" + bytes(65535) + frame(b"!"), b"!",
        PROXY_BINARY + b"\xff\xff" + bytes(65535) + sized(b"", MESSAGE + 1), b"",
        "messages_too_big"),
}


def answer_to_end(client):
    client.half_close()
    return client.read_to_end()


@pytest.mark.parametrize("name", LIMITS)
def test_the_largest_input_is_served_and_one_more_is_refused(capped, name):
    scheme, largest, answer, excess, refusal, counter = LIMITS[name]()
    server = capped(listen=[{"url": scheme, "proxy_protocol": "+unix" in scheme}])
    client = server.connect(scheme)
    client.send(largest)
    assert answer_to_end(client).find(answer) >= 0
    assert server.counter(counter) == 0
    client = server.connect(scheme)
    client.send(excess)
    server.wait_counter(counter)
    assert refusal in answer_to_end(client)
    assert server.counter(counter) == 1


def test_the_largest_message_passes_through_a_task_and_a_topic(capped):
    server = capped(modules=["demo", "messaging"], workers=2)
    sender, subscriber = server.rpc_by_worker().values()
    subscriber.call("subscribe", "large")
    for method in "publish", "far_publish":
        sender.call(method, "large", bytes(MESSAGE))
        assert subscriber.notification() == ["large", [bytes(MESSAGE)]]


def test_a_connection_has_1024_calls_in_flight(capped, gate):
    server = capped(modules=["demo", "probe"])
    client = server.rpc()
    ids = client.begin_all([("task_fault", gate.name)] * 1023)
    assert client.call("add", 1, 2) == 3
    ids += client.begin_all([("task_fault", gate.name)] * 2)
    server.wait_counter("tasks_submitted", 1024)
    assert server.rpc().call("add", 1, 2) == 3
    assert server.counter("tasks_submitted") == 1024
    gate.open()
    assert [client.result(each) for each in ids] == [None] * 1025


def test_large_tasks_that_pile_up_are_refused_before_they_take_all_memory(capped, gate):
    server = capped(modules=["demo", "probe"], max_message="64KiB")
    client = server.rpc()
    client.begin("task_fault", gate.name)
    gate.wait()
    senders = []

    def send_more():
        senders.append(server.rpc())
        senders[-1].begin_all([("work", bytes(64 * KIB))] * 100)
        assert senders[-1].call("add", 1, 2) == 3 and len(senders) < 50
        return server.counter("tasks_busy")

    wait_for(send_more, "a refusal")
    assert senders[-1].outcome(100).code == "busy"
    gate.open()


@pytest.mark.parametrize("excess", [0, 1])
def test_a_connection_holds_64_mib_of_output(capped, excess):
    server = capped(modules=["shell"], listen=["shell"])
    client = server.connect("shell")
    client.send(b"blob %d\n" % (64 * MIB + excess))
    client.half_close()
    assert len(client.wait_closed()) == (0 if excess else 64 * MIB)
    assert server.counter("closed_max_output") == excess


def test_each_listener_has_its_own_web_limits(capped):
    server = capped(listen=["http", {"url": "http+unix", "max_head": 256, "max_fragments": 2}])
    filler = "a" * (256 - len(web.request("/plaintext", A="")))
    for scheme, roomy in ("http", True), ("http+unix", False):
        client = web.connect(server, scheme)
        assert client.ok("/plaintext", A=filler)
        assert client.fetch("/plaintext", A=filler + "a").status == (200 if roomy else 431)
        client = web.connect(server, scheme).open_socket("/ws/echo")
        client.send(web.fragments(web.TEXT, b"a", b"b") + web.fragments(web.TEXT, b"a", b"b", b"c"))
        assert client.read_text() == "ab"
        if roomy:
            assert client.read_text() == "abc"
        else:
            assert "max_fragments" in client.expect_close(1009)
    assert server.counter("messages_too_big") == 2


@pytest.mark.parametrize("length, status", [(8192, 200), (8193, 431)])
def test_the_admin_listener_takes_a_head_of_8_kib(capped, length, status):
    server = capped(admin="http://127.0.0.1:0")
    with Connection(re.search(r"health checks are on (\S+)", server.log)[1]) as client:
        client.send(b"GET /healthz HTTP/1.1\r\nA:".ljust(length - 4, b"a") + b"\r\n\r\n")
        assert client.read_to_end().startswith(b"HTTP/1.1 %d " % status)
