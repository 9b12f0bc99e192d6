"""HTTP connections and WebSockets through reloads and stops."""
import asyncio
import os
import re
import signal
import subprocess
import time

import pytest

from support import process
from support.build import MIB, scaled
from support.client import pattern
from support.load import Load, background
from support.wait import PATIENCE, wait_for
from support.web import (BINARY, TEXT, chunks, connect, fragments, frame, plain_and_tls,
                         real_socket, request, run)

pytestmark = plain_and_tls


@pytest.fixture
def server(start, scheme):
    return start(modules=["demo", "web"], listen=[scheme], workers=2, task_workers=2)


def replace_workers(server):
    old = server.pids()
    server.reload()
    process.wait_gone(*old)


def test_wrk_sees_no_error_and_never_reconnects(server, scheme):
    with subprocess.Popen(["wrk", "-t1", "-c100", "-d1h", "--timeout", "20s",
                           server.url(scheme) + "/plaintext"], stdout=subprocess.PIPE) as wrk:
        try:
            server.wait_connections(100)
            accepted = server.counter("connections_accepted")
            for _ in range(scaled(8, 20)):
                server.wait_counter("calls", server.counter("calls") + 200)
                server.reload()
            assert server.counter("connections_accepted") == accepted
        finally:
            wrk.send_signal(signal.SIGINT)
        report = wrk.communicate()[0].decode()
    assert re.search(r"[1-9]\d* requests in", report) and not re.search("errors|Non-2xx", report)


def test_a_request_moves_at_any_stage(server, scheme):
    body = pattern(100000)
    chunked = request("/echo", "POST", Transfer_Encoding="chunked") + chunks(body[:9], body[9:])
    counted = request("/private/echo", "POST", body, Authorization="ada")
    stages = [(sent, cut, body) for sent in (counted, chunked) for cut in (0, 30, -50000, -1)]
    stages.append((request("/upload", "PUT", body), -50000, b"100000"))
    stages.append((request("/missing", "POST", body) + counted, 50000, b"not found\n"))
    clients = [connect(server, scheme) for _ in stages]
    for client, (sent, cut, _) in zip(clients, stages):
        client.ok("/generation")
        client.send(sent[:cut])
    replace_workers(server)
    for client, (sent, cut, answer) in zip(clients, stages):
        client.send(sent[cut:])
        assert client.response().body == answer
    assert clients[-1].response().body == body
    assert {client.ok("/generation") for client in clients} == {b"2"}


def test_a_response_moves_while_its_client_is_not_reading(server, scheme):
    body, clients = pattern(12 * MIB), [connect(server, scheme, window=4096) for _ in range(3)]
    for client, sent in zip(clients, [request("/echo", "POST", body),
                                      request(f"/download/{len(body)}"),
                                      request(f"/download/{len(body)}?length={len(body)}")]):
        client.send(sent + request("/generation"))
    heads = [client.read_head() for client in clients]
    replace_workers(server)
    for client, head in zip(clients, heads):
        assert client.read_body(head) == body
        assert client.response().body == b"2"


def test_a_request_that_waits_for_a_task_is_answered_and_then_moves(server, scheme, gate):
    client, old = connect(server, scheme), server.pids()
    client.send(request(f"/blocking-obey?fault={gate.name}"))
    gate.wait()
    server.reload()
    gate.open()
    assert client.response().body == b"done"
    process.wait_gone(*old)
    assert client.ok("/generation") == b"2"


def test_events_neither_stop_nor_repeat(server, scheme):
    listeners = [connect(server, scheme) for _ in range(10)]
    for listener in listeners:
        listener.send(request("/stream/news"))
        listener.read_head()

    def step(publisher, number):
        publisher.ok("/stream/news", "POST", b"%d" % number)
        assert {listener.read_event() for listener in listeners} == {b"data: %d\n\n" % number}

    with Load(step, [connect(server, scheme)]) as load:
        for _ in range(4):
            replace_workers(server)
            load.advance()


def test_websockets_keep_their_order_and_state(server, scheme):
    reloads = scaled(6, 20)
    halfway = connect(server, scheme).open_socket("/ws/echo")
    sent = fragments(TEXT, b"cut in \xc3", b"\xa9 half")
    halfway.send(sent[:-3])

    async def converse(client, name):
        number = generation = 0
        while generation <= reloads:
            for ahead in range(1, 4):
                await client.send(f"{name}-{number + ahead}")
            for number in range(number + 1, number + 4):
                count, text, answering = (await client.recv()).split()
                assert (int(count), text) == (number, f"{name}-{number}")
                assert generation <= (generation := int(answering))
            await asyncio.sleep(0.02)
        await client.close()

    @run
    async def crowd():
        clients = [await real_socket(server, scheme, "/socket") for _ in range(scaled(100, 500))]
        await asyncio.gather(asyncio.to_thread(lambda: [server.reload() for _ in range(reloads)]),
                             *(converse(client, name) for name, client in enumerate(clients)))

    halfway.send(sent[-3:])
    assert halfway.read_text() == "cut in é half"


def test_a_topic_keeps_its_websockets(server, scheme):
    members = [connect(server, scheme).open_socket("/ws/topic/news") for _ in range(10)]

    def step(_, number):
        members[number % 10].send(frame(BINARY, b"%d" % number))
        assert {member.read_frame() for member in members} == {(BINARY, b"%d" % number)}

    with Load(step, [None]) as load:
        for _ in range(4):
            replace_workers(server)
            load.advance()


def test_a_slow_download_is_not_idle_but_a_silent_client_is(start, scheme):
    server = start(modules=["web"], listen=[scheme], idle_timeout="2s")
    reader, silent = connect(server, scheme, window=65536), connect(server, scheme)
    closed, size = background(silent.read_to_end), scaled(24, 64) * MIB
    reader.send(request(f"/download/{size}?length={size}"))
    reader.read_head()
    reloading = background(lambda: wait_for(lambda: server.reload() and time.sleep(0.5) or
                                            closed.done(), "the idle limit"))
    received = bytearray()
    while len(received) < size:
        received += reader.read(MIB // 4)
        time.sleep(scaled(0.03, 0.08))
    assert received == pattern(size) and closed.result(PATIENCE) == b""
    reloading.result(PATIENCE)


def test_a_stop_lets_requests_finish_and_says_goodbye_to_the_rest(server, scheme, gate):
    idle, waiting, sending, events, download = (connect(server, scheme) for _ in range(5))
    websocket = connect(server, scheme).open_socket("/ws/echo")
    idle.ok("/generation")
    sending.send(request("/echo", "POST", Expect="100-continue", Content_Length=4))
    events.send(request("/stream/news"))
    download.send(request(f"/download/{12 * MIB}"))
    heads = [client.read_head() for client in (sending, events, download)]
    waiting.send(request(f"/blocking-obey?fault={gate.name}"))
    gate.wait()
    os.killpg(server.pid, signal.SIGTERM)

    websocket.expect_close(1001)
    assert events.read_body(heads[1]).strip(b":\n") == idle.read_to_end() == b""
    gate.open()
    sending.send(b"body")
    assert (waiting.response().body, sending.response().body) == (b"done", b"body")
    assert download.read_body(heads[2]) == pattern(12 * MIB)
    assert waiting.read_to_end() == sending.read_to_end() == download.read_to_end() == b""
    server.close_clients()
    assert server.wait_exit() == 0
