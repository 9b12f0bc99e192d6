"""The RPC client: calls, failures, notifications, and all of them through reloads."""
import itertools
import signal
import socket
import struct
import threading

import msgpack
import pytest

from support import tls
from support.build import MIB
from support.peers import Peer, messages, running
from support.server import module


class Scripted:
    """A client whose connection "far" ends at a socket that the test answers by hand."""

    def __init__(self, stack, server):
        peer = Peer(stack).listen()
        self.server, self.client = server, server.rpc()
        self.client.call("connect", "connection", "far", peer.url())
        self.far = peer.accept()
        self.received = messages(self.far)

    def begin(self, *call):
        """The call's id at the client, and its id at the far end."""
        return self.client.begin("ask", "connection", "far", *call), next(self.received)[1]

    def send(self, *message):
        self.far.sendall(msgpack.packb(message))


@pytest.mark.parametrize("owner", ["connection", "worker", "actor"])
def test_calls_another_ferry(server, near, owner):
    front = near()
    client = front.rpc()
    assert client.call("ask_at", owner, "far", server.url(), "add", 1, 2) == 3
    value = {"nested": [1.5, None, b"\0", "é"], "large": "x" * MIB}
    assert client.call("ask", owner, "far", "echo", value) == value
    assert str(client.error("ask", owner, "far", "add", 1)) == "args: add takes two integers"
    assert client.error("ask", owner, "none", "add", 1, 2).code == "closed"
    assert front.stop() == 0


def test_a_task_waits_for_a_call(server, near):
    client = near().rpc()
    assert [client.call("ask_blocking", server.url(), "count") for _ in range(3)] == [1, 2, 3]


def test_calls_neovim(stack, near, folder):
    path = folder / "nvim"
    stack.enter_context(running("nvim", "--clean", "--headless", "--listen", path, path=path))
    client = near().rpc()
    client.call("connect", "connection", "far", f"rpc+unix://{path}")
    assert client.call("ask", "connection", "far", "nvim_eval", "6*7") == 42
    assert "failed: Invalid method" in str(client.error("ask", "connection", "far", "nothing"))


def test_replies_are_read_while_calls_wait_to_be_sent(stack, near):
    s = Scripted(stack, near())
    call, far_id = s.begin("first")
    s.client.call("fill", "connection", "far", 40 * MIB)
    assert s.client.error("ask", "connection", "far", "more").code == "busy"
    s.send(1, far_id, None, "heard")
    assert s.client.result(call) == "heard"


def test_replies_may_come_in_any_order_and_in_pieces(stack, near):
    s = Scripted(stack, near())
    calls = [s.begin("square", n) for n in range(5)]
    s.send(1, 999999, None, "for nobody")
    for n, (_, far_id) in reversed(list(enumerate(calls))):
        for byte in msgpack.packb([1, far_id, None, [n * n]]):
            s.far.sendall(bytes([byte]))
    assert [s.client.result(call) for call, _ in calls] == [[n * n] for n in range(5)]


def test_any_error_becomes_a_cause(stack, near):
    s = Scripted(stack, near())
    for error, told in [("plain", "failed: plain"), ("busy: later", "busy: later"),
                        ("odd: x", "failed: odd: x"), ([0, "paired"], "failed: paired"),
                        ({"a": 1}, "failed: the server's error has no text"),
                        (0, "failed: the server's error has no text")]:
        call, far_id = s.begin("fail")
        s.send(1, far_id, error, None)
        assert str(s.client.outcome(call)) == told


def test_a_request_from_the_server_is_refused(stack, near):
    s = Scripted(stack, near())
    s.send(0, 7, "add", [1, 2])
    assert next(s.received) == [1, 7, "unknown: a client has no methods", None]


@pytest.mark.parametrize("end, told", [
    ("close", "lost: the connection to 127.0.0.1 ended before the reply came"),
    ("reset", "lost: the connection to 127.0.0.1 ended before the reply came"),
    (b"HTTP/1.1 400", "protocol: the server's message is not MessagePack-RPC"),
    (b"\x94\1\1\xc0\xc6\xff\0\0\0", "toobig: the server's message is larger than max_message"),
    (b"\x94\1\1\xc0" + b"\x91" * 99 + b"\0",
     "toobig: the server's message nests deeper than max_depth"),
], ids=["close", "reset", "garbage", "large", "deep"])
def test_calls_in_flight_fail_when_the_server_goes_wrong(stack, near, end, told):
    s = Scripted(stack, near())
    calls = [s.begin("wait")[0] for _ in range(20)]
    if end == "reset":
        s.far.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if isinstance(end, bytes):
        s.far.sendall(end)
    else:
        s.far.close()
    assert [str(s.client.outcome(call)) for call in calls] == [told] * 20
    assert s.client.call("describe", "connection", "far") is None


def test_calls_past_max_calls_are_refused(stack, near):
    s = Scripted(stack, near(max_calls=4, listen=[{"url": "rpc", "max_calls": 100}]))
    calls = [s.begin("wait") for _ in range(4)]
    assert s.client.error("ask", "connection", "far", "wait").code == "busy"
    for call, far_id in calls:
        s.send(1, far_id, None, far_id)
        assert s.client.result(call) == far_id


def test_a_late_reply_is_not_taken_for_another_call_even_after_a_move(stack, near):
    s = Scripted(stack, near())
    assert s.client.error("ask_within", "connection", "far", 10, "slow").code == "timeout"
    late_id = next(s.received)[1]
    s.server.reload()
    s.server.settle()
    call, far_id = s.begin("quick")
    s.send(1, late_id, None, "late")
    s.send(1, far_id, None, "right")
    assert s.client.result(call) == "right"


def test_a_call_in_flight_keeps_the_pair_on_the_old_code_until_it_ends(stack, near):
    s = Scripted(stack, near())
    old = s.client.call("pid")
    call, far_id = s.begin("slow")
    s.server.reload()
    assert old in s.server.pids()
    s.send(1, far_id, None, "done")
    assert s.client.result(call) == "done"
    s.server.settle()
    assert s.client.call("describe", "connection", "far")[3] != old


def test_a_graceful_stop_waits_for_the_reply(stack, near):
    s = Scripted(stack, near())
    call, far_id = s.begin("slow")
    s.server.signal(signal.SIGTERM)
    s.server.wait_log("stopping")
    s.send(1, far_id, None, "done")
    assert s.client.result(call) == "done"
    s.client.close()
    assert s.server.wait_exit() == 0


@tls.over("rpc")
@pytest.mark.parametrize("owner", ["connection", "actor"])
def test_a_busy_connection_moves_with_its_owner(start, near, scheme, owner):
    url = start(listen=[scheme]).url(scheme)
    server = near(workers=2, outbound_ca=tls.authority().path)
    client, done, counts = server.rpc(), threading.Event(), []
    client.call("connect", owner, "far", url)

    def keep_busy():
        flying = client.begin_all([("ask", owner, "far", "count")] * 8)
        while flying:
            counts.append(client.outcome(flying.pop(0)))
            if not done.is_set():
                flying.append(client.begin("ask", owner, "far", "count"))

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        for _ in range(4):
            server.reload()
            server.settle()
    finally:
        done.set()
        busy.join()
    assert counts and counts == list(range(1, len(counts) + 1))
    assert server.counter("connects") == 1
    assert server.stop() == 0


def test_notifications_reach_the_owner_through_a_reload(server, near):
    front = near()
    client, publisher = front.rpc(), server.rpc()
    client.call("ask_at", "connection", "far", server.url(), "subscribe", "news")
    for number in range(3):
        publisher.call("publish", "news", number)
        assert client.notification() == ["news", [number]]
        front.reload()


def test_an_actor_that_its_feed_keeps_pinned_still_moves(stack, near):
    peer = Peer(stack).listen()
    server = near(drain_timeout="1h")
    client, done, numbers = server.rpc(), threading.Event(), itertools.count()
    client.call("subscribe", "heard")
    client.call("connect", "actor", "far", peer.url())
    far = peer.accept()

    def feed():
        while not done.wait(0.002):
            far.sendall(msgpack.packb([2, "tick", [next(numbers)]]))

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        assert client.notification() == ["heard", [0]]
        server.reload()
        server.settle()
    finally:
        done.set()
        feeder.join()
    for number in range(1, next(numbers)):
        assert client.notification() == ["heard", [number]]


def test_tls_starts_a_worker_on_demand_and_keeps_it(start, near):
    url = start(listen=["rpc+tls"]).url("rpc+tls").replace("127.0.0.1", "localhost")
    server = near(outbound_ca=tls.authority().path)
    client = server.rpc()
    assert not server.pids("tls")
    assert client.call("ask_at", "connection", "far", url, "count") == 1
    assert client.call("describe", "connection", "far")[2] == "TLSv1.3"
    assert client.call("ask_blocking", url, "add", 1, 2) == 3
    pool = server.pids("tls")
    server.reload()
    server.settle()
    assert client.call("ask", "connection", "far", "count") == 2
    assert server.pids("tls") == pool
    server.succeeds("upgrade")
    assert client.call("ask", "connection", "far", "count") == 3
    assert client.call("ask_at", "connection", "new", url, "count") == 1


def test_tls_works_from_a_start_hook(start, near):
    url = start(listen=["rpc+tls"]).url("rpc+tls")
    server = near(modules=["demo", module("outbound", start=url)], outbound_ca=tls.authority().path)
    assert server.rpc().call("ask", "worker", "start", "count") == 1


def test_tls_refuses_a_stranger_and_the_wrong_name(start, near):
    elsewhere = tls.authority().issue("other", "other.test", "127.0.0.9")
    url = start(listen=["rpc+tls"], **elsewhere.settings).url("rpc+tls")
    good = start(listen=["rpc+tls"]).url("rpc+tls")
    server = near(outbound_ca=tls.authority().path)
    client = server.rpc()
    for host, cause in ("127.0.0.1", "IP address mismatch"), ("localhost", "hostname mismatch"):
        error = client.error("connect", "connection", "far", url.replace("127.0.0.1", host))
        assert error.code == "io" and f"the TLS handshake failed: {cause}" in str(error)

    client.call("connect", "connection", "far", good)
    for authorities in None, tls.Certificate("another", issues=True).path:
        server.reload(outbound_ca=authorities)
        assert "unable to get local issuer" in str(client.error("connect", "connection", "x", good))


def test_a_tls_handshake_has_a_deadline_and_a_cause(stack, server, near):
    client = near(connect_timeout="200ms").rpc()
    assert client.error("connect", "connection", "far", Peer(stack).listen().url("rpc+tls")
                        ).code == "timeout"
    error = near().rpc().error("connect", "connection", "far",
                               server.url().replace("rpc", "rpc+tls", 1))
    assert "the TLS handshake failed" in str(error)


def test_a_bad_outbound_ca_is_refused_at_the_start(prepare, folder):
    (folder / "junk").write_text("junk")
    assert "cannot read the outbound_ca" in prepare(outbound_ca=folder / "none").start_fails()
    assert str(folder / "junk") in prepare(outbound_ca=folder / "junk").start_fails()
