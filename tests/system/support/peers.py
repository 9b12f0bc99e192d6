"""The other end of outbound connections: sockets, Redis and HAProxy, all on loopback."""
import contextlib
import select
import socket
import subprocess
import threading

import msgpack

from support.build import module_path
from support.wait import PATIENCE, wait_for


def mock_resolver():
    """The environment of a server that resolves names with modules/resolver.c."""
    return {"LD_PRELOAD": str(module_path("resolver")), "ASAN_OPTIONS": "verify_asan_link_order=0"}


class Peer:
    """A port of the test's own. Until it listens, it refuses connections."""

    def __init__(self, stack, host="127.0.0.1", port=0, path=None):
        self._stack = stack
        self.socket = stack.enter_context(socket.socket(socket.AF_UNIX if path else socket.AF_INET))
        self.socket.settimeout(PATIENCE)
        self.socket.bind(str(path) if path else (host, port))
        self.port = None if path else self.socket.getsockname()[1]
        self._place = f"+unix://{path}" if path else f"://{host}:{self.port}"

    def url(self, scheme="rpc"):
        return scheme + self._place

    def listen(self):
        self.socket.listen(128)
        return self

    def jam(self):
        """Fills the backlog with one connection, so that the next gets no answer."""
        self.socket.listen(0)
        filler = self._stack.enter_context(socket.socket(self.socket.family))
        filler.connect(self.socket.getsockname())
        assert select.select([self.socket], [], [], PATIENCE)[0]
        return self

    def accept(self):
        accepted = self._stack.enter_context(self.socket.accept()[0])
        accepted.settimeout(PATIENCE)
        return accepted


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


def messages(connection):
    """The msgpack values that arrive."""
    unpacker = msgpack.Unpacker()
    while chunk := connection.recv(1 << 20):
        unpacker.feed(chunk)
        yield from unpacker


@contextlib.contextmanager
def running(*command, path):
    """Runs a program that listens on a Unix socket at `path`."""
    def listens():
        assert process.poll() is None, f"{command[0]} did not start"
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(path)) == 0

    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            wait_for(listens, f"{command[0]} to listen")
            yield process
        finally:
            process.kill()


class Redis:
    """It has a Unix socket alone, and a Wire gives it a port."""
    PASSWORD = "open sesame"

    def __init__(self, stack, folder):
        self.path = folder / "redis"
        self._stack, self._folder = stack, folder
        self.start()

    def start(self):
        self.process = self._stack.enter_context(running(
            "redis-server", "--port", "0", "--unixsocket", self.path, "--save", "", "--dir",
            self._folder, "--requirepass", self.PASSWORD, "--loglevel", "warning", path=self.path))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, *words):
        return subprocess.run(
            ["redis-cli", "-s", self.path, "--no-auth-warning", "-a", self.PASSWORD, *words],
            check=True, capture_output=True, text=True, errors="replace").stdout.strip()


@contextlib.contextmanager
def haproxy(folder, urls):
    """Balances over these listeners, with the PROXY protocol, and gives its own port."""
    with socket.create_server(("127.0.0.1", 0)) as front:
        servers = "".join(f"  server s{n} {url.partition('//')[2]} send-proxy-v2\n"
                          for n, url in enumerate(urls))
        (folder / "haproxy.cfg").write_text(
            f"global\n  maxconn 100\nlisten ferry\n  mode tcp\n  bind fd@{front.fileno()}\n"
            "  balance roundrobin\n  timeout connect 5m\n  timeout client 5m\n"
            f"  timeout server 5m\n{servers}")
        with subprocess.Popen(["haproxy", "-db", "-f", folder / "haproxy.cfg"],
                              pass_fds=[front.fileno()]) as process:
            try:
                yield front.getsockname()[1]
            finally:
                process.kill()


class Wire:
    """Relays a TCP port to a Unix socket, and fails on demand."""

    def __init__(self, stack, path):
        self.up = True  # while false, new connections are closed at once
        self.loses_replies = False
        self._path, self._lock, self._ends = str(path), threading.Lock(), []
        self._peer = Peer(stack).listen()
        self._peer.socket.settimeout(None)
        self.url = self._peer.url
        self._threads = []
        self._spawn(self._serve)
        stack.callback(self._stop)

    def _spawn(self, target, *args):
        self._threads.append(threading.Thread(target=target, args=args))
        self._threads[-1].start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._peer.socket.accept()[0], socket.socket(socket.AF_UNIX)
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with self._lock:
                    self._ends += [near, far]
                    if self.up and far.connect_ex(self._path) == 0:
                        self._spawn(self._pump, near, far, False)
                        self._spawn(self._pump, far, near, True)
                    else:
                        self._end(near)

    def _pump(self, source, sink, replies):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if not (replies and self.loses_replies):
                    sink.sendall(data)
        self._end(source, sink)

    @staticmethod
    def _end(*sockets):
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def cut(self, stays_down=False):
        with self._lock:
            self._end(*self._ends)
            self.up, self.loses_replies = not stays_down, False

    def _stop(self):
        self.cut(stays_down=True)
        self._end(self._peer.socket)
        for thread in self._threads:
            thread.join()
        for each in self._ends:
            each.close()
