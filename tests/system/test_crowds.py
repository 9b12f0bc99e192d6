"""Crowds of clients that misbehave, on each protocol. Memory keeps to its limit, and ordinary
clients are served meanwhile."""
import contextlib
import dataclasses
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest

from support import process, redis, tls, web
from support.build import KIB, MIB, SANITIZED, scaled
from support.client import Connection, frame
from support.wait import PATIENCE, wait_for

CROWD = scaled(120, 3000)
BUFFERS = scaled(2, 32) * MIB  # max_worker_buffers
BUFFER_MEMORY = 4 * BUFFERS  # with the freed blocks that the pool and the allocator keep
CROWD_PATIENCE = scaled(1, 10) * PATIENCE
DECLARED = 16 * MIB

# What a process may take beside its buffers: once, and for each connection. TLS has OpenSSL's
# state, and the records on their way in each direction.
SLACK, EACH, EACH_TLS = 3 * MIB, 2 * KIB, 192 * KIB

pytestmark = pytest.mark.timeout(6 * CROWD_PATIENCE)


@dataclasses.dataclass
class Protocol:
    scheme: str
    request: bytes  # an ordinary one,
    answer: bytes  # and how its answer ends
    huge: bytes  # the start of one of DECLARED bytes
    loud: bytes = b""  # one with a large answer for its size
    quiet: bytes = b""  # something that gets no answer
    opening: bytes = b""

    def over_tls(self, scheme):
        return dataclasses.replace(self, scheme=scheme)


RPC = Protocol("rpc", msgpack.packb([0, 1, "add", [20, 22]]), b"\xc0*",
               huge=b"\x94\x00\x01\xa4echo\x91\xc6" + DECLARED.to_bytes(4, "big"),
               loud=msgpack.packb([0, 1, "", []]), quiet=msgpack.packb([1, 0, None, None]))
HTTP = Protocol("http", web.request("/plaintext"), b"Hello, World!",
                huge=web.request("/", "POST", Content_Length=DECLARED), loud=web.request("/none"))
CHUNKS = dataclasses.replace(
    HTTP, huge=web.request("/", "POST", Transfer_Encoding="chunked") + b"%x\r\n" % DECLARED,
    request=web.request("/", "POST", Transfer_Encoding="chunked") + web.chunks(b"a", b"!"),
    answer=b"a!", loud=b"")
WEBSOCKET = Protocol("http", web.fragments(web.TEXT, b"a", b"!"), b"\x81\x02a!",
                     huge=b"\x82\xff" + DECLARED.to_bytes(8, "big") + b"mask",
                     loud=web.frame(web.PING, bytes(125)), quiet=web.frame(web.PONG),
                     opening=web.upgrade("/ws/echo"))
FRAMES = Protocol("frames", frame(b"a!"), b"a!", huge=DECLARED.to_bytes(4, "big"), loud=frame(b""))
PROTOCOLS = {
    "rpc": RPC, "http": HTTP, "chunks": CHUNKS, "websocket": WEBSOCKET, "frames": FRAMES,
    "kv": Protocol("kv", redis.request("set", "k", "v" * 20), b"+OK\r\n",
                   huge=b"*2\r\n$4\r\nECHO\r\n$%d\r\n" % DECLARED, loud=b"?\n", quiet=b"*0\r\n\n"),
    "proxy-header": Protocol("frames+unix", b"PROXY TCP4 127.0.0.2 127.0.0.1 1 2\r\n" + frame(b"!"),
                             b"!", huge=b"\r\n\r\n\0\r\nQUIT\n\x21\x11\xff\xff"),
    "long-head": dataclasses.replace(
        HTTP, huge=web.request("/", "POST", Content_Length=DECLARED, A="a" * 60 * KIB)),
    "https": HTTP.over_tls("https"), "wss": WEBSOCKET.over_tls("https"),
}


def protocols(*names, full=()):
    names += scaled((), full)
    return pytest.mark.parametrize("protocol", [PROTOCOLS[name] for name in names], ids=names)


def read_until(client, end):
    received = b""
    while not received.endswith(end):
        received += (piece := client.socket.recv(4096))
        assert piece, f"closed after {received!r}"


class Scene:
    """A server, and the memory that each of its processes had before the crowd came."""

    def __init__(self, start, protocol, **settings):
        self.protocol = protocol
        listener = {"url": protocol.scheme, "proxy_protocol": "+unix" in protocol.scheme}
        self.server = start(modules=["demo", "kv"], listen=[listener, "rpc"], **{
            "max_worker_buffers": BUFFERS, "head_timeout": "1h", "handshake_timeout": "1h",
            "idle_timeout": "1h", "ping_interval": 0, "stall_skip": "1h"} | settings)
        self.regular = self.server.rpc()
        self.serve_ordinary()
        [self.worker], self.tls_workers = self.server.pids(), self.server.pids("tls")
        self._before = {pid: self._peak(pid) for pid in self.server.processes()}

    @staticmethod
    def _peak(pid):
        """Resident, and reserved: memory that is taken and never touched counts too."""
        return process.memory(pid, "VmHWM"), process.memory(pid, "VmPeak")

    def join(self):
        client = self.server.connect(self.protocol.scheme, window=4 * KIB, segment=KIB)
        if self.protocol.opening:
            client.send(self.protocol.opening)
            read_until(client, b"\r\n\r\n")
        return client

    def gather(self):
        with ThreadPoolExecutor(16) as pool:  # so that the handshakes' waits overlap
            crowd = list(pool.map(lambda _: self.join(), range(CROWD)))
        self.server.wait_connections(CROWD + 1)
        return crowd

    def serve_ordinary(self):
        """One that was there before the crowd, and a new one."""
        assert self.regular.call("add", 1, 2) == 3
        with self.join() as client:
            client.send(self.protocol.request)
            read_until(client, self.protocol.answer)

    def check_memory(self, buffers=0):
        for pid, before in self._before.items():
            grown = max(now - then for now, then in zip(self._peak(pid), before))
            allowed = SLACK + (CROWD * EACH_TLS if pid in self.tls_workers else
                               CROWD * EACH + buffers if pid == self.worker else 0)
            assert SANITIZED or grown < allowed, f"{pid} grew by {grown} bytes"


class Pusher:
    """Sends `first` and then `block` without end, as fast as it is taken, and never reads."""

    def __init__(self, client, first, block):
        self._socket, self._block, self.sent = client.socket, block, 0
        self._unsent = self._wire(first)
        self._raw = getattr(self._socket, "raw", self._socket)
        self._raw.setblocking(False)
        self._raw.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32 * KIB)

    def _wire(self, data):
        return memoryview(self._socket.seal(data) if isinstance(self._socket, tls.Socket) else data)

    def push(self):
        self._unsent = self._unsent or self._wire(self._block)
        with contextlib.suppress(BlockingIOError, ConnectionError):
            length = self._raw.send(self._unsent)
            self._unsent, self.sent = self._unsent[length:], self.sent + length


def repeated(unit):
    return unit * (64 * KIB // len(unit))


def push_until(scene, pushers, condition):
    """The worker is stopped during each round, so that all of it falls into one turn."""
    def push_round():
        with scene.server.frozen(scene.worker):
            for pusher in pushers * 2:
                pusher.push()
        scene.serve_ordinary()
        return condition()

    wait_for(push_round, "the crowd to have its effect", CROWD_PATIENCE)


@protocols("rpc", "chunks", "websocket", "kv", "proxy-header", full=("http", "frames", "https"))
def test_clients_that_trickle_are_all_answered(start, protocol):
    scene = Scene(start, protocol)
    crowd = scene.gather()
    for byte in protocol.request:
        for client in crowd:
            client.send(bytes([byte]))
        assert scene.regular.call("add", 1, 2) == 3
    for client in crowd:
        read_until(client, protocol.answer)
    scene.check_memory()


@protocols("http", "chunks", "websocket", "kv", "proxy-header", full=("rpc", "frames", "https"))
def test_declaring_a_huge_size_takes_no_memory(start, protocol):
    scene = Scene(start, protocol)
    for client in scene.gather():
        client.send(protocol.huge + b"a")
    scene.serve_ordinary()
    scene.server.wait_connections(CROWD + 1)
    scene.check_memory()


@protocols("rpc", "chunks", "websocket", full=("http", "long-head", "frames", "kv", "wss"))
def test_clients_that_never_finish_a_message_keep_to_max_worker_buffers(start, protocol):
    scene = Scene(start, protocol)
    pushers = [Pusher(client, protocol.huge, repeated(b"a")) for client in scene.gather()]
    push_until(scene, pushers,
               lambda: scene.server.counter("closed_max_worker_buffers") > CROWD * 0.9)
    scene.check_memory(BUFFER_MEMORY)


@protocols("rpc", "http", "websocket", "kv", "https", full=("frames",))
def test_clients_that_never_read_keep_to_max_worker_buffers(start, protocol):
    scene = Scene(start, protocol)
    pushers = [Pusher(client, b"", repeated(protocol.loud)) for client in scene.gather()]
    push_until(scene, pushers,
               lambda: scene.server.counter("closed_max_worker_buffers") > CROWD / 2)
    scene.check_memory(BUFFER_MEMORY)


@protocols("websocket", "kv", full=("rpc", "wss"))
def test_a_flood_of_messages_that_need_no_answer_takes_no_memory(start, protocol):
    records = CROWD * 32 * KIB if tls.is_tls(protocol.scheme) else 0  # a part of one for each
    scene = Scene(start, protocol, max_worker_buffers=BUFFERS + records)
    pushers = [Pusher(client, b"", repeated(protocol.quiet)) for client in scene.gather()]
    push_until(scene, pushers, lambda: min(each.sent for each in pushers) > 192 * KIB)
    scene.server.close_clients()
    wait_for(lambda: not scene.server.workers()[0]["connections"], "the rest of the flood",
             CROWD_PATIENCE)
    assert scene.server.counter("closed_max_worker_buffers") == 0
    scene.check_memory(records)


def test_the_rest_of_a_long_turn_reads_little_from_each_client(start, gate):
    server = start(modules=["demo", "probe"], listen=["rpc+unix"])
    ordinary, flooder, slow = clients = [server.rpc("rpc+unix") for _ in range(3)]
    for client in clients:
        client.call("pid")
    with server.frozen(server.pids()[0]):
        slow.begin_all([("fault", gate.name)] + [("pid",)] * 1000)
        flood = flooder.begin_all([("incr", "n")] * 4000)
        place = ordinary.begin("incr", "n")
    gate.wait()
    time.sleep(0.15)  # makes the turn a long one
    gate.open()
    assert ordinary.result(place) < 500
    assert flooder.result(flood[-1]) == 4001


@pytest.mark.parametrize("sent", [
    lambda hello: hello[:-1],
    lambda hello: hello,
    lambda hello: b"\x16\x03\x01\x00\x06\x01\x02\x00\x00\x03\x03",  # the start of one of 128 KiB
], ids=["short-hello", "whole-hello", "huge-hello"])
def test_handshakes_that_never_finish_keep_nobody_out(start, sent):
    scene = Scene(start, PROTOCOLS["https"])
    for _ in range(CROWD):
        client = scene.server.connect("https", shake=False).socket
        client.raw.sendall(sent(client.hello()))
    scene.serve_ordinary()
    scene.check_memory()


@pytest.mark.parametrize("sent", [b"GET /heal", b"GET /metrics HTTP/1.1\r\n\r\n", b"a" * 16 * KIB],
                         ids=["stops-short", "never-reads", "too-long"])
def test_a_crowd_at_the_admin_listener_costs_the_master_little(start, sent):
    scene = Scene(start, RPC, admin="http://127.0.0.1:0")
    url = re.search(r"health checks are on (\S+)", scene.server.log)[1]
    for _ in range(CROWD):
        scene.server.adopt(Connection(url, window=KIB)).send(sent)
    with Connection(url) as client:
        client.send(web.request("/readyz"))
        assert client.read_to_end().endswith(b"ready\n")
    scene.serve_ordinary()
    scene.check_memory()
