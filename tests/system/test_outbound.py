"""Making outbound connections: addresses, deadlines, owners, and foreign descriptors."""
import os

import pytest

from support import process
from support.build import MIB
from support.client import pattern
from support.peers import Peer, read_to_end
from support.server import module
from support.wait import wait_for


@pytest.mark.parametrize("listener", ["rpc", "rpc+unix", "rpc://[::1]:0"])
def test_connects_to_each_kind_of_address(start, near, listener):
    url = start(listen=[listener]).url(listener.partition(":")[0])
    server = near()
    client = server.rpc()
    assert client.call("connect", "connection", "far", url) is None
    assert client.call("ask", "connection", "far", "add", 1, 2) == 3
    address = {"rpc": "127.0.0.1", "rpc+unix": "unix"}.get(listener, "::1")
    assert client.call("describe", "connection", "far")[0] == address
    assert server.counter("connects") == 1


def test_a_name_is_one_connection_until_its_url_changes(stack, near):
    first, second = Peer(stack).listen(), Peer(stack).listen()
    server = near()
    client = server.rpc()
    for call in client.begin_all([("connect", "connection", "far", first.url())] * 3):
        client.result(call)
    client.call("connect", "connection", "far", first.url())
    assert server.counter("connects") == 1
    assert server.rpc().call("describe", "connection", "far") is None
    client.call("connect", "connection", "far", second.url())
    assert read_to_end(first.accept()) == b""
    assert client.call("describe", "connection", "far")[1] == second.port
    client.error("connect", "connection", "far", "no URL")
    assert client.call("describe", "connection", "far") is None


@pytest.mark.parametrize("url, code, cause", [
    ("127.0.0.1:1", "invalid", "must start with a pipeline"),
    ("rpc://127.0.0.1", "invalid", "needs a host and a port"),
    ("rpc://127.0.0.1:0", "invalid", "a port from 1"),
    ("rpc://:1", "invalid", "needs a host"),
    ("rpc://127.0.0.1:65536", "invalid", "a number from 0 to 65535"),
    ("rpc://::1:7000", "invalid", "goes in brackets"),
    ("rpc:///x.sock", "invalid", "write rpc+unix:///x.sock"),
    ("rpc+unix://", "invalid", "names no file"),
    ("rpc://127.1:1", "invalid", "not an IPv4 address"),
    ("rpc://" + "x" * 255 + ":1", "invalid", "can have 254 bytes"),
    ("rpc://[nothing]:1", "invalid", "not an IPv6 address"),
    ("rpc://secret@localhost:1", "invalid", "cannot hold a user"),
    ("rpc+unx:///x", "invalid", 'did you mean "+unix"'),
    ("rpc+unix:///" + "x" * 200, "invalid", "can have 107 bytes"),
    ("rpc://" + "x" * 600 + ":1", "invalid", "more than 512 bytes"),
    ("fed://127.0.0.1:1", "unknown", 'did you mean "feed"'),
    ("actor outbound-actor://127.0.0.1:1", "unknown", "no module registers"),
    ("rpc://nowhere.test:1", "io", "the name cannot be resolved"),
], ids=lambda value: value[:20])
def test_a_bad_url_names_its_fault(near, url, code, cause):
    error = near().rpc().error("connect", "connection", "far", url)
    assert error.code == code and cause in str(error) and "secret" not in str(error)


def test_a_refusal_names_each_address(stack, near, folder):
    port = Peer(stack).port
    Peer(stack, "127.0.0.2", port)
    server = near()
    client = server.rpc()
    assert str(client.error("connect", "connection", "far", f"rpc://2-1.test:{port}")) == (
        f"io: cannot connect to rpc://2-1.test:{port}: "
        "127.0.0.2: Connection refused; 127.0.0.1: Connection refused")
    error = client.error("ask_at", "connection", "far", f"rpc+unix://{folder}/none", "add")
    assert str(error).endswith(f"connect to rpc+unix://{folder}/none: No such file or directory")
    assert client.call("describe", "connection", "far") is None
    assert server.counter("connects_failed") == 2


def test_falls_back_past_a_refusing_and_a_silent_address(stack, near):
    good = Peer(stack).listen()
    Peer(stack, "127.0.0.2", good.port)
    Peer(stack, "127.0.0.3", good.port).jam()
    client = near(connect_timeout="1h").rpc()
    client.call("connect", "connection", "far", f"rpc://2-3-1.test:{good.port}")
    assert client.call("describe", "connection", "far")[:2] == ["127.0.0.1", good.port]


def test_connecting_has_a_deadline(stack, near, folder):
    client = near(connect_timeout="100ms").rpc()
    for url, cause in [(Peer(stack).jam().url(), "no answer in time"),
                       (Peer(stack, path=folder / "full").jam().url(), "no answer in time"),
                       ("rpc://hangs.test:1", "resolving the name did not end in time")]:
        error = client.error("connect", "connection", "far", url)
        assert str(error) == f"timeout: cannot connect to {url}: {cause}"


def test_a_stuck_resolver_holds_up_neither_the_loop_nor_the_exit(near):
    server = near(connect_timeout="1h", stop_timeout="1h")
    client = server.rpc()
    client.call("drop_off", "worker", "far", "rpc://hangs.test:1", "")
    assert client.error("connect", "connection", "far", "rpc://hangs.test:1", 50).code == "timeout"
    server.wait_connections(1)
    assert client.call("add", 1, 2) == 3


def test_a_full_unix_backlog_is_waited_for(stack, near, folder):
    peer = Peer(stack, path=folder / "full").jam()
    server = near(connect_timeout="1h")
    client = server.rpc()
    connecting = client.begin("connect", "connection", "far", peer.url())
    server.wait_connections(2)
    peer.accept()
    assert client.result(connecting) is None


def test_what_is_written_before_the_socket_is_there_survives_a_close(stack, near):
    peer = Peer(stack).listen()
    near().rpc().call("drop_off", "connection", "far", peer.url("feed"), "last words")
    assert read_to_end(peer.accept()) == b"last words"


def test_the_owners_end_closes_it_after_its_output_even_across_a_reload(stack, near):
    peer = Peer(stack).listen()
    server = near()
    client = server.rpc()
    client.call("connect", "connection", "far", peer.url("feed"))
    client.call("fill", "connection", "far", 20 * MIB)
    client.close()
    server.wait_connections(1)
    server.reload()
    server.settle()
    assert read_to_end(peer.accept()) == pattern(20 * MIB)


def test_a_group_is_limited_to_what_can_move_together(start, near):
    url = start().url()
    server = near()
    clients = [server.rpc() for _ in range(3)]
    for client in clients:
        for number in range(63):
            client.call("connect", "connection", str(number), url)
            for _ in range(number % 5):
                client.call("ask", "connection", str(number), "count")
        assert client.error("connect", "connection", "one more", url).code == "toobig"
    server.reload()
    server.settle()
    for client in clients:
        for number in range(63):
            assert client.call("ask", "connection", str(number), "count") == number % 5 + 1


def test_a_workers_own_connection_neither_moves_nor_holds_up_a_reload(stack, near):
    peer = Peer(stack).listen()
    server = near(modules=["demo", module("outbound", start=peer.url())], drain_timeout="1h")
    first, client = peer.accept(), server.rpc()
    assert "1 connection moved, 0 stayed" in server.reload()
    server.settle()
    assert read_to_end(first) == b""
    assert client.call("describe", "worker", "start")[1] == peer.port
    server.wait_connections(1)


def test_an_owner_stays_with_a_connection_that_cannot_move(start, near):
    url = start().url().replace("rpc", "staying", 1)
    server = near()
    client = server.rpc()
    client.call("connect", "connection", "far", url)
    old = client.call("pid")
    assert "outbound-stays" in server.reload()
    assert client.call("pid") == old
    assert client.call("ask", "connection", "far", "add", 1, 2) == 3


def test_dropping_the_owners_handler_needs_force_and_closes_the_connection(stack, near):
    peer = Peer(stack).listen()
    server = near()
    client = server.rpc()
    client.call("connect", "connection", "far", peer.url())
    server.configure(modules=["demo", module("outbound", owner=False)])
    assert "outbound-owner" in server.reload_fails()
    server.reload("--force")
    assert read_to_end(peer.accept()) == b""
    assert client.call("pid") in server.pids()


def test_an_actors_feed_loses_no_line_across_reloads(stack, near):
    peer = Peer(stack).listen()
    server = near(workers=2)
    client = server.rpc()
    client.call("subscribe", "heard")
    client.call("connect", "actor", "feed", peer.url("feed"))
    feed = peer.accept()
    for number in range(5):
        feed.sendall(b"".join(b"%d\n" % line for line in range(2000)) + b"half ")
        server.reload()
        feed.sendall(b"%d\n" % number)
        heard = [client.notification()[1][0] for _ in range(2001)]
        assert heard == [*map(str, range(2000)), f"half {number}"]
    server.settle()
    assert client.call("describe", "actor", "feed")[3] in server.pids()
    assert server.stop() == 0
    assert read_to_end(feed) == b""


def test_a_watch_can_be_changed_and_stopped(start):
    client = start(modules=["foreign"]).rpc()
    assert client.call("exchange") is None
    assert client.call("misuse") == ["invalid"] * 3


def test_an_actor_reopens_its_descriptor_after_a_move(start, stack, folder):
    os.mkfifo(path := folder / "fifo")
    fifo = stack.enter_context(open(path, "r+b", buffering=0))
    server = start(modules=["demo", module("foreign", path=path)])
    server.kept_descriptors = 1
    client = server.rpc()
    client.call("subscribe", "bytes")
    for _ in range(3):
        fifo.write(pattern(20000))
        server.reload()
        assert bytes(client.notification()[1][0] for _ in range(20000)) == pattern(20000)
    server.settle()
    pid, = server.pids()
    fifo.write(b"x")
    assert client.notification() == ["bytes", [ord("x"), pid]]
    wait_for(lambda: process.descriptors(pid).count(str(path)) == 1, "one copy of the FIFO")
