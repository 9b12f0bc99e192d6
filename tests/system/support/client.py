"""Clients: a plain connection, and MessagePack-RPC on top of it."""
import collections
import contextlib
import itertools
import socket
from urllib.parse import urlsplit

import msgpack

from support import tls
from support.wait import PATIENCE


def address(url):
    """The socket family and address of a listen URL."""
    parts = urlsplit(url)
    if "+unix" in parts.scheme:
        return socket.AF_UNIX, parts.path
    family = socket.AF_INET6 if ":" in parts.hostname else socket.AF_INET
    return family, (parts.hostname, parts.port)


def frame(payload):
    """A frame of the demo module's `frames` pipeline."""
    return len(payload).to_bytes(4, "big") + payload


def pattern(size):
    """The bytes that a test module's pattern_write sends."""
    return (bytes(range(251)) * (size // 251 + 1))[:size]


class Connection:
    """A blocking connection. A small `window` keeps the server's output in the server, and a small
    `segment` keeps the kernel from giving the server a send buffer of megabytes.
    `secure` are the options of a tls.Socket, for a URL with TLS. `source` is its own address."""

    def __init__(self, url, window=None, source=None, segment=None, **secure):
        family, where = address(url)
        self.socket = socket.socket(family)
        self.socket.settimeout(PATIENCE)
        if window:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
        if family != socket.AF_UNIX:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if segment:
                self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, segment)
        try:
            if source:
                self.socket.bind((source, 0))
            self.socket.connect(where)
            if tls.is_tls(url):
                self.socket = tls.Socket(self.socket, **secure)
        except OSError:
            self.socket.close()
            raise
        self._input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def close(self):
        self._input.close()
        self.socket.close()

    def half_close(self):
        self.socket.shutdown(socket.SHUT_WR)

    def send(self, data):
        self.socket.sendall(data)

    def read(self, size):
        data = self._input.read(size)
        if len(data) < size:
            raise ConnectionError(f"closed after {len(data)} of {size} bytes")
        return data

    def read_line(self):
        line = self._input.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError(f"closed after {line!r}")
        return line[:-1].decode()

    def ask(self, line):
        self.send(line.encode() + b"\n")
        return self.read_line()

    def read_to_end(self):
        """Everything up to an orderly close; a reset is an error."""
        return self._input.read()

    def wait_closed(self):
        """Everything up to a close of any kind."""
        data = bytearray()
        with contextlib.suppress(ConnectionError):
            while chunk := self._input.read1(1 << 20):
                data += chunk
        return bytes(data)


class RpcError(Exception):
    @property
    def code(self):
        """The stable word that leads the text, such as "busy"."""
        return self.args[0].partition(":")[0]


class Rpc(Connection):
    """Keeps the replies and notifications that arrive before they are asked for."""

    def __init__(self, url, window=None, **secure):
        super().__init__(url, window, **secure)
        self._ids = itertools.count(1)
        self._unpacker = msgpack.Unpacker(strict_map_key=False, max_buffer_size=1 << 30)
        self._notifications = collections.deque()
        self.replies = {}  # by id, in order of arrival

    def call(self, method, *args):
        return self.result(self.begin(method, *args))

    def error(self, method, *args):
        """The RpcError of a call that must fail."""
        outcome = self.outcome(self.begin(method, *args))
        assert isinstance(outcome, RpcError), f"{method} succeeded"
        return outcome

    def notify(self, method, *args):
        self.send(msgpack.packb([2, method, args]))

    def begin(self, method, *args):
        """Sends a request, and returns its id."""
        return self.begin_all([(method, *args)])[0]

    def begin_all(self, calls):
        """Sends each (method, argument...) in one write, and returns their ids."""
        requests = [[0, next(self._ids), method, args] for method, *args in calls]
        self.send(b"".join(map(msgpack.packb, requests)))
        return [request[1] for request in requests]

    def outcome(self, call_id):
        """The call's result, or its RpcError."""
        while call_id not in self.replies:
            self._sort(self.receive())
        return self.replies.pop(call_id)

    def result(self, call_id):
        outcome = self.outcome(call_id)
        if isinstance(outcome, RpcError):
            raise outcome
        return outcome

    def notification(self):
        """The next [method, arguments]."""
        while not self._notifications:
            self._sort(self.receive())
        return self._notifications.popleft()

    def receive(self):
        """The next message, whatever it is."""
        while True:
            for message in self._unpacker:
                return message
            if not (chunk := self._input.read1(1 << 20)):
                raise ConnectionError("the server closed the connection")
            self._unpacker.feed(chunk)

    def _sort(self, message):
        if message[0] == 2:
            self._notifications.append(message[1:])
            return
        kind, call_id, error, result = message
        assert kind == 1 and call_id not in self.replies
        assert error is None or (isinstance(error, str) and result is None)
        self.replies[call_id] = result if error is None else RpcError(error)
