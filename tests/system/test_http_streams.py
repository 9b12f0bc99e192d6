"""Streamed uploads and responses, Server-Sent Events, and what connections cost."""
import socket
import sys

import pytest

from support import process
from support.build import MIB, SANITIZED
from support.client import pattern
from support.wait import wait_for
from support.web import BINARY, CONTINUATION, TEXT, chunks, connect, frame, plain_and_tls, request

measures_memory = pytest.mark.skipif(SANITIZED, reason="the sanitizer has an allocator of its own")


@pytest.fixture
def server(start):
    return start(modules=["demo", "web"], listen=["http", "rpc"], workers=2, dispatch="round-robin")


@plain_and_tls
def test_streams_are_larger_than_any_buffer(start, scheme):
    server = start(modules=["web"], listen=[scheme], max_message="64KiB", max_output="1MiB")
    client, body = connect(server, scheme, window=16384), pattern(12 * MIB)
    assert client.ok(f"/download/{len(body)}") == body
    assert client.ok(f"/download/{len(body)}?length={len(body)}") == body
    assert client.ok("/upload?rest=1", "PUT", body) == b"%d" % len(body)
    client.send(request("/upload", "PUT", Transfer_Encoding="chunked") + chunks(body[:5], body[5:]))
    assert client.response().body == b"%d" % len(body)
    assert client.ok("/upload", "PUT") == b"0"


def test_a_paused_upload_stops_the_client(server):
    client, body = connect(server), memoryview(pattern(64 * MIB))
    client.send(request("/upload?rest=600000", "PUT", Content_Length=len(body)))
    client.socket.settimeout(0.3)
    with pytest.raises(socket.timeout):
        client.send(body)
    assert server.counter("calls") == 0
    server.kill(*server.pids())


def test_an_uploads_handler_may_refuse_or_fail_midway(server):
    client = connect(server)
    assert client.fetch("/upload?most=1000", "PUT", pattern(MIB))[::2] == (413, b"enough")
    assert client.ok("/upload", "PUT", pattern(10)) == b"10"
    client.send(request("/upload", "PUT", b"not the pattern"))
    client.expect_refusal(500)


@pytest.mark.parametrize("target", ["/download/10?length=11", "/download/11?length=10",
                                    "/download/9000000?fail"])
def test_a_stream_that_goes_wrong_never_looks_whole(server, target):
    with pytest.raises(ConnectionError, match="closed after"):
        connect(server).fetch(target)


def test_a_failed_stream_to_an_old_client_ends_in_a_reset(server):
    with pytest.raises(ConnectionResetError):
        connect(server).fetch("/download/9000000?fail", version="1.0")


def test_events_reach_every_worker_and_their_text_forges_no_field(server):
    publisher, listeners = connect(server), [connect(server) for _ in range(4)]
    for listener in listeners:
        listener.send(request("/stream/news"))
        assert listener.read_head().headers["content-type"] == "text/event-stream"
    publisher.ok("/stream/sport", "POST", b"not subscribed")
    publisher.ok("/stream/news?event=a%0Aid:1", "POST", b"refused")
    publisher.ok("/stream/news?event=flash&id=7", "POST", b"a\r\n\nid: 1\rb\n")
    publisher.ok("/stream/everyone", "POST", b"")
    for listener in listeners:
        assert listener.read_event() == (b"data: a\ndata: \ndata: id: 1\ndata: b\ndata: \n"
                                         b"event: flash\nid: 7\n\n")
        assert listener.read_event() == b"data: \n\n"
        listener.close()
    server.wait_log("makes no Server-Sent Event")
    server.wait_connections(1)


def test_one_publish_reaches_rpc_websocket_and_event_subscribers(server):
    rpc, events = server.rpc(), connect(server)
    websocket = connect(server).open_socket("/ws/topic/news")
    events.send(request("/events/news"))
    events.read_head()
    for value in "text", b"bytes", 7:
        rpc.call("publish", "news", value)
    assert [websocket.read_frame() for _ in range(3)] == [
        (TEXT, b"text"), (BINARY, b"bytes"), (BINARY, b"\x07")]
    assert [events.read_event() for _ in range(3)] == [
        b"data: text\n\n", b"data: bytes\n\n", b"data: 7\n\n"]


def test_the_client_that_holds_a_workers_buffers_is_the_one_closed(start):
    server = start(listen=["http"], max_worker_buffers="2MiB")
    modest = connect(server)
    modest.send(request("/", "POST", b"body")[:-1])
    for hoard in (lambda client: client.send(request("/", "POST", Transfer_Encoding="chunked") +
                                             chunks(bytes(3 * MIB))[:-10]),
                  lambda client: client.open_socket("/ws/echo").send(
                      frame(BINARY, last=False) + frame(CONTINUATION, bytes(3 * MIB), last=False))):
        client = connect(server)
        try:
            hoard(client)
        except ConnectionError:
            pass
        assert client.wait_closed() == b""
    assert server.counter("closed_max_worker_buffers") == 2
    modest.send(b"y")
    assert modest.response().body == b"body"


@measures_memory
def test_an_idle_connection_costs_at_most_512_bytes(start):
    server = start(listen=["http"])
    [pid], count = server.pids(), 2000

    def memory_after_more():
        for _ in range(count):
            connect(server).ok("/plaintext")
        return process.memory(pid)

    before = memory_after_more()
    watcher, rounding = 8, 16 * 4096 / count  # libuv's table of descriptors; whole pages
    assert (memory_after_more() - before) / count <= 512 + watcher + rounding


@measures_memory
def test_steady_traffic_allocates_nothing_and_a_read_gets_one_write(start, compiled, folder):
    server = start(modules=["demo", "web"], listen=["http"],
                   env={"LD_PRELOAD": str(compiled("allocations")), "ALLOCATIONS": str(folder)})
    client, websocket = connect(server), connect(server)
    client.send(request("/plaintext") * 16)
    assert [client.response().status for _ in range(16)] == [200] * 16
    assert wait_for(lambda: server.counter("flushes"), "the count") == 1
    websocket.open_socket("/ws/echo")
    workers = server.pids() + server.pids("task")

    def allocations_after(rounds):
        for _ in range(rounds):
            for target in "/plaintext", "/users/a%20b?q=1", "/blocking/1", "/word/a", "/":
                client.ok(target, body=b"body")
            assert websocket.say("hello").read_text() == "hello"
        return [int.from_bytes((folder / str(pid)).read_bytes(), sys.byteorder) for pid in workers]

    warm = allocations_after(100)
    assert all(warm), "the counter is not in place"
    assert allocations_after(200) == warm
