"""The proxy module."""
import os
import random
import socket
import ssl
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import process, tls
from support.build import KIB, MIB, SANITIZED, module_path, scaled
from support.client import frame, pattern
from support.peers import Peer, mock_resolver, read_to_end
from support.server import module
from support.wait import wait_for


@pytest.fixture
def proxy(start):
    return lambda upstream, **settings: start(
        modules=[module("proxy", upstream=upstream)], listen=["proxy"], **settings)


@pytest.fixture
def pair(stack, proxy):
    """A server, a client's socket, and the upstream's end of the same connection."""
    upstream = Peer(stack).listen()
    server = proxy(upstream.url("tcp"))
    return server, server.connect("proxy").socket, upstream.accept()


def fill(connection):
    """Sends until nothing more is taken for a while, and returns how much that was."""
    block, sent, patience = pattern(251 * 1024), 0, connection.gettimeout()
    connection.settimeout(0.3)
    with pytest.raises(TimeoutError):
        while sent < 256 * MIB:
            sent += connection.send(block[sent % 251:])
    connection.settimeout(patience)
    return sent


@pytest.mark.parametrize("scheme", ["frames", "frames+unix", "frames+tls"])
def test_many_pairs_keep_to_themselves_through_reloads(start, proxy, scheme):
    upstream = start(listen=[scheme]).url(scheme).replace("frames", "tcp", 1)
    server = proxy(upstream, workers=2, outbound_ca=tls.authority().path)
    clients = [server.connect("proxy") for _ in range(100)]
    for _ in range(3):
        for number, client in enumerate(clients):
            client.send(frame(b"%03d" % number))
        server.reload()
        for number, client in enumerate(clients):
            assert client.read(7) == frame(b"%03d" % number)
    server.settle()
    assert server.counter("connects") == 100


@pytest.mark.parametrize("first", ["client", "upstream"])
def test_either_side_may_half_close(pair, first):
    server, one, other = pair if first == "client" else (pair[0], pair[2], pair[1])
    one.sendall(b"question")
    one.shutdown(socket.SHUT_WR)
    assert read_to_end(other) == b"question"
    server.reload()
    server.settle()
    other.sendall(b"answer")
    other.shutdown(socket.SHUT_WR)
    assert read_to_end(one) == b"answer"
    server.wait_connections(0)


@pytest.mark.parametrize("first", ["client", "upstream"])
def test_a_reset_is_passed_on(pair, first):
    server, one, other = pair if first == "client" else (pair[0], pair[2], pair[1])
    one.sendall(b"x")
    assert other.recv(1) == b"x"
    one.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if first == "client":
        server.close_clients()
    one.close()
    with pytest.raises(ConnectionResetError):
        other.recv(1)


@pytest.mark.parametrize("first", ["client", "upstream"])
def test_a_blocked_direction_holds_back_its_sender_and_not_the_other_direction(pair, first):
    server, one, other = pair if first == "client" else (pair[0], pair[2], pair[1])
    sent = fill(one)
    for _ in range(2):
        other.sendall(b"x")
        assert one.recv(1) == b"x"
        server.reload()
        server.settle()
    one.shutdown(socket.SHUT_WR)
    assert read_to_end(other) == pattern(sent)


def test_a_client_is_held_back_while_the_upstream_does_not_answer(stack, proxy):
    upstream = Peer(stack).jam()
    client = proxy(upstream.url("tcp"), connect_timeout="1h").connect("proxy")
    sent = fill(client.socket)
    client.half_close()
    upstream.accept()
    assert read_to_end(upstream.accept()) == pattern(sent)


def test_a_tls_upstream_is_named_and_may_close_without_notice(stack, proxy):
    own, names = tls.Certificate("localhost", "localhost"), []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own.path, own.key)
    context.sni_callback = lambda connection, name, context: names.append(name)
    upstream = Peer(stack).listen()
    server = proxy(f"tcp+tls://localhost:{upstream.port}", outbound_ca=own.path,
                   env=mock_resolver())
    client = server.connect("proxy")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(client.read_to_end)
        with context.wrap_socket(upstream.accept(), server_side=True) as secured:
            secured.sendall(pattern(8 * MIB))
        assert received.result() == pattern(8 * MIB)
    assert names == ["localhost"]


def test_a_client_is_reset_if_the_upstream_refuses(stack, proxy):
    server = proxy(Peer(stack).url("tcp"))
    with pytest.raises(ConnectionResetError):
        server.connect("proxy").read_to_end()
    server.wait_log("cannot connect to .*: Connection refused")


def test_a_reload_changes_the_upstream_of_new_clients_alone(stack, pair):
    server, client, old = pair
    new = Peer(stack).listen()
    server.reload(modules=[module("proxy", routes=[
        {"pipeline": "proxy", "upstream": new.url("tcp")}])])
    server.connect("proxy").send(b"new")
    client.sendall(b"old")
    assert (new.accept().recv(3), old.recv(3)) == (b"new", b"old")


def test_a_graceful_stop_ends_a_silent_pair(pair):
    server, client, _ = pair
    assert server.stop() == 0
    assert read_to_end(client) == b""


def test_an_upload_that_a_slow_upstream_is_reading_is_not_idle(stack, start, folder):
    peer, clock = Peer(stack).listen(), stack.enter_context((folder / "clock").open("wb", 0))
    clock.write(b"\0")
    ahead = {"LD_PRELOAD": module_path("clock"), "CLOCK_AHEAD": clock.name}
    server = start(modules=["demo", module("proxy", upstream=peer.url("tcp"))],
                   listen=["proxy", "rpc"], idle_timeout="3h", stall_timeout="1d",
                   stall_report="1d", env=mock_resolver() | ahead)
    silent, client, upstream = server.rpc(), server.connect("proxy").socket, peer.accept()
    sent, received = fill(client), 0
    client.shutdown(socket.SHUT_WR)
    for hours in 2, 4:
        os.pwrite(clock.fileno(), bytes([hours]), 0)
        server.rpc().call("pid")  # wakes the worker, which then looks at its timers
        while received < hours * 200 * KIB:  # too little to make room for another write
            received += len(upstream.recv(8192))
    assert silent.read_to_end() == b""
    assert received + len(read_to_end(upstream)) == sent
    assert server.counter("closed_idle") == 1


@pytest.mark.parametrize("settings, fault", [
    ({}, 'needs the setting "upstream"'),
    ({"upstream": "127.0.0.1:1"}, "an upstream is tcp://HOST:PORT"),
    ({"upstream": "tcp://127.0.0.1"}, "needs a host and a port"),
    ({"routes": [{"pipeline": "db"}]}, 'needs a "pipeline" and an "upstream"'),
])
def test_bad_settings_are_refused(prepare, settings, fault):
    result = prepare(modules=[module("proxy", **settings)]).check()
    assert result.returncode and fault in result.output


def test_a_gigabyte_each_way_is_whole_after_twenty_reloads_in_bounded_memory(pair):
    server, client, upstream = pair
    block, blocks = random.Random(1).randbytes(MIB), scaled(256, 1024) if SANITIZED else 1024
    reloads = peak = 0

    def send():
        checksum = 0
        for number in range(blocks):  # each reload falls within the stream
            wait_for(lambda: reloads >= (number + 1) * 20 // blocks, "a reload")
            for part in b"%8d" % number, block:
                client.sendall(part)
                checksum = zlib.crc32(part, checksum)
        client.shutdown(socket.SHUT_WR)
        return checksum

    def receive(source, sink=None):
        checksum, room = 0, memoryview(bytearray(MIB))
        while size := source.recv_into(room):
            checksum = zlib.crc32(room[:size], checksum)
            if sink:
                sink.sendall(room[:size])
        if sink:
            sink.shutdown(socket.SHUT_WR)
        return checksum

    with ThreadPoolExecutor() as pool:
        sums = [pool.submit(send), pool.submit(receive, upstream, upstream),
                pool.submit(receive, client)]
        for _ in range(20):
            peak = max(peak, process.memory(server.pids()[0], "VmHWM"))
            reloads += 1
            server.reload()
            server.settle()
        assert len({each.result() for each in sums}) == 1
    assert server.counter("connections_moved") >= 2 * 19
    assert SANITIZED or peak < 32 * MIB
