"""A connection's life: addresses, closing, back-pressure and limits."""
import socket
import struct
import time
from pathlib import Path

import pytest

from support import process
from support.build import KIB, MIB, SANITIZED
from support.client import frame, pattern
from support.load import Load, background, count_up
from support.wait import PATIENCE, wait_for

SHELL = {"modules": ["demo", "shell"], "listen": ["rpc", "shell", "frames"]}
# More than the kernel buffers for a client with a small window.
LARGE = 12 * MIB

real_allocator = pytest.mark.skipif(SANITIZED, reason="the sanitizer's allocator keeps memory")


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("url, peer", [
    ("rpc", "127.0.0.1"), ("rpc+unix", "unix"),
    pytest.param("rpc://[::1]:0", "::1", marks=pytest.mark.skipif(not has_ipv6(), reason="no ::1")),
])
def test_a_handler_knows_its_peer(start, url, peer):
    client = start(modules=["probe"], listen=[url]).rpc(url.partition(":")[0])
    port = 0 if peer == "unix" else client.socket.getsockname()[1]
    assert client.call("peer") == [peer, port]


def test_output_is_delivered_after_a_half_close(start):
    client = start(**SHELL).connect("shell", window=16 * KIB)
    client.send(b"blob %d\n" % LARGE)
    client.half_close()
    assert client.read_to_end() == pattern(LARGE)


def test_a_close_with_unread_input_loses_no_output(start):
    client = start(**SHELL, high_water="32MiB").connect("shell", window=16 * KIB)
    client.send(b"blob %d\nclose\n" % LARGE)
    received = client.read(1)
    for _ in range(11):
        client.send(b"never read\n")
        received += client.read(MIB)
    assert received + client.read_to_end() == pattern(LARGE)


def test_a_close_gives_up_on_a_client_that_never_reads(start):
    server = start(**SHELL, high_water="32MiB", close_timeout="200ms")
    client = server.connect("shell", window=16 * KIB)
    client.send(b"blob %d\nclose\n" % LARGE)
    client.read(1)
    server.wait_connections(0)
    assert len(client.wait_closed()) < LARGE - 1


def test_an_abort_drops_unsent_output(start):
    client = start(**SHELL, high_water="32MiB").connect("shell", window=16 * KIB)
    client.send(b"blob %d\nabort\n" % LARGE)
    assert len(client.wait_closed()) < LARGE


def test_a_shutdown_ends_the_output_and_goes_on_reading(start):
    server = start(**SHELL)
    client = server.connect("shell")
    client.send(b"last\nshutdown\n")
    assert client.read_to_end() == b"? last\n"
    client.send(b"log 7\n")
    server.wait_log("logged 7")


def test_a_reset_in_the_middle_of_output_harms_nobody(start):
    server = start(**SHELL)
    bystander = server.rpc()
    for count in range(1, 6):
        client = server.connect("shell", window=16 * KIB)
        client.send(b"blob %d\n" % LARGE)
        client.read(1)
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
        assert bystander.call("count") == count
    server.wait_connections(1)


def test_flush_and_close_futures_wait_for_the_client(start):
    server = start(**SHELL, high_water="32MiB")
    client = server.connect("shell", window=16 * KIB)
    client.send(b"blob %d\nflushed\nclosed\nlog 1\n" % LARGE)
    server.wait_log("logged 1")
    server.rpc().call("pid")
    assert "flushed:" not in server.log
    client.read(LARGE)
    server.wait_log("flushed: done")
    assert "closed:" not in server.log
    client.close()
    server.wait_log("closed: done")


def test_reading_pauses_while_output_is_backed_up(start):
    server = start(**SHELL)
    client = server.connect("shell", window=16 * KIB)
    client.send(b"blob %d\nlog 1\n" % LARGE)
    client.read(1)
    assert server.rpc().call("add", 1, 2) == 3
    assert "logged 1" not in server.log
    client.read(LARGE - 1)
    server.wait_log("logged 1")


def test_a_client_that_sends_faster_than_it_reads_is_slowed_not_closed(start):
    client = start(**SHELL, max_output="1MiB").connect("frames", window=16 * KIB)
    sent = frame(pattern(1000)) * (LARGE // 1000)
    sending = background(client.send, sent)
    time.sleep(0.2)
    assert client.read(len(sent)) == sent
    sending.result(PATIENCE)


def test_a_handler_that_heeds_writability_streams_past_the_output_limit(start):
    client = start(**SHELL, max_output="1MiB").connect("shell", window=16 * KIB)
    client.send(b"stream %d\n" % LARGE)
    assert client.read(LARGE) == pattern(LARGE)


def test_a_handler_that_ignores_it_is_closed_at_the_output_limit(start):
    server = start(**SHELL, max_output="1MiB")
    client = server.connect("shell", window=16 * KIB)
    client.send(b"blob %d\n" % LARGE)
    assert len(client.wait_closed()) < LARGE
    server.wait_counter("closed_max_output")


def test_the_largest_holder_is_closed_when_a_workers_buffers_are_full(start):
    server = start(**SHELL, max_worker_buffers="1MiB")
    bystander, hoarder = server.rpc(), server.connect("frames")
    assert bystander.call("count") == 1
    background(hoarder.send, frame(bytes(LARGE))[:-1])
    assert hoarder.wait_closed() == b""
    assert bystander.call("count") == 2
    server.wait_counter("closed_max_worker_buffers")


def test_an_endless_stream_does_not_starve_its_neighbours(start):
    server = start(**SHELL)
    greedy = server.connect("shell")
    greedy.send(b"stream %d\n" % 2**60)
    with Load(lambda client, _: client.read(MIB), [greedy]):
        with Load(count_up, [server.rpc()]) as neighbour:
            neighbour.advance(20)


@pytest.mark.parametrize("command, settings", [
    (b"", {"idle_timeout": "300ms"}), (b"idle 300\n", {})], ids=["by setting", "by handler"])
def test_a_silent_connection_is_closed_at_the_idle_limit(start, command, settings):
    server = start(**SHELL, **settings)
    began = time.monotonic()
    client = server.connect("shell")
    client.send(command)
    assert client.read_to_end() == b""
    assert time.monotonic() - began > 0.28
    server.wait_counter("closed_idle")


def test_a_connection_that_awaits_a_reply_is_not_idle(start):
    assert start(idle_timeout="500ms").rpc().call("work", 800) == 800


@pytest.mark.parametrize("peer_timeout, probed", [("1m", True), (0, False)])
def test_the_kernel_is_told_to_probe_silent_peers(start, peer_timeout, probed):
    client = start(peer_timeout=peer_timeout).rpc()
    client.call("pid")
    ports = [f":{end[1]:04X}" for end in (client.socket.getpeername(), client.socket.getsockname())]

    def timer():
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        return next((row[5][:2] for row in rows if [row[1][-5:], row[2][-5:]] == ports), None)

    wait_for(lambda: timer() == ("02" if probed else "00"), "the keep-alive timer")


@real_allocator
def test_memory_follows_bytes_received_not_bytes_declared(server):
    [worker] = server.pids()
    before = process.memory(worker, "VmData")
    for _ in range(50):
        server.connect("frames").send((15 * MIB).to_bytes(4, "big") + b"x")
        server.rpc().send(b"\x94\x00\x01\xa4echo\x91\xc6\x00\xf0\x00\x00x")
    server.wait_connections(100)
    server.rpc().call("pid")
    assert process.memory(worker, "VmData") - before < 8 * MIB


@real_allocator
def test_an_idle_connection_keeps_no_buffer(server):
    [worker] = server.pids()
    before = process.memory(worker)
    for _ in range(500):
        server.rpc().call("echo", bytes(100 * KIB))
    assert (process.memory(worker) - before) / 500 < 4 * KIB
