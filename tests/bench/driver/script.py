"""A workload, and its form as the files that the load generator and the floor read."""
import re
import ssl
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterable, Literal

from .process import Process

BULK = 2**16  # the size from which a message is large
Service = Literal["frames", "layers", "watchdog", "lines", "rpc", "http", "kv", "proxy", "bridge"]


@dataclass(frozen=True)
class Exchange:
    request: bytes
    reply: bytes
    varying: tuple[range, ...] = ()  # the bytes of the reply that are not compared
    times: int = 1  # copies that are sent at once

    def mask(self) -> bytes:
        mask = bytearray(b"\xff" * len(self.reply))
        for span in self.varying:
            mask[span.start:span.stop] = bytes(len(span))
        return bytes(mask)

    def is_answered(self, server: Process) -> bool:
        """Tries it once, on a connection of its own."""
        with server.connect() as connection:
            connection.sendall(self.request)
            reply = b""
            while self.reply.startswith(reply) and reply != self.reply:
                if not (more := connection.recv(len(self.reply))):
                    break
                reply += more
        return reply == self.reply


def joined(exchanges: Iterable[Exchange]) -> Exchange:
    request, reply, varying = bytearray(), bytearray(), []
    for exchange in exchanges:
        varying += [range(len(reply) + span.start, len(reply) + span.stop)
                    for span in exchange.varying]
        request += exchange.request
        reply += exchange.reply
    return Exchange(bytes(request), bytes(reply), tuple(varying))


@dataclass(frozen=True)
class Workload:
    service: Service
    greeting: Exchange
    batch: Exchange
    operations: int  # in one batch, on one connection
    connections: int
    pattern: Literal["each", "churn", "broadcast"] = "each"
    two_cpus: bool = False  # the task worker or business thread runs on the load's CPU
    tls: bool = False
    resumes: bool = False  # each connection resumes the TLS session of the one before
    unix: bool = False  # the server listens on a Unix socket
    proxied: bool = False  # the server expects a PROXY header
    logs: bool = False  # the access log is on
    admin: bool = False  # ferry has an admin listener
    workers: int = 1  # I/O workers, or loops
    spread: bool = False  # they have a CPU each, which one shares with the load
    idle: int = 0  # more connections, which greet and then stay silent
    names: int = 0  # more methods and routes for the server to know
    calls_out: bool = False  # the server needs an RPC server behind it
    tls_out: bool = False  # the server behind has TLS
    bulk: bool = False  # messages are large, and Netty is tuned for that
    gathers: bool = False  # Netty's loop puts many messages in one buffer, not each in its own
    publisher: "Workload | None" = None  # what the first connection does, if it differs

    def write(self, folder: Path) -> Path:
        for name, exchange in ("greeting", self.greeting), ("batch", self.batch):
            (folder / f"{name}.request").write_bytes(exchange.request * exchange.times)
            (folder / f"{name}.reply").write_bytes(exchange.reply * exchange.times)
            (folder / f"{name}.mask").write_bytes(exchange.mask() * exchange.times)
        return folder

    def fitted(self, server: Process) -> "Workload":
        """The same, with each HTTP head as this server spells it. An exchange has one kind."""
        return replace(self, greeting=self._fit(self.greeting, server),
                       batch=self._fit(self.batch, server))

    def _fit(self, exchange: Exchange, server: Process) -> Exchange:
        if not exchange.reply.startswith(b"HTTP/"):
            return exchange
        wanted = exchange.reply[:exchange.reply.index(b"\r\n\r\n") + 4]
        head = self._fetch_head(exchange.request, server)
        lines = [line for line in wanted.lower().split(b"\r\n") if line[:5] != b"date:"]
        if not all(line in head.lower() for line in lines):
            raise server.failure(f"wrong reply: {head!r}")
        reply = exchange.reply.replace(wanted, head)
        dates = re.finditer(rb"\r\n[Dd]ate:([^\r]*)", reply)
        return replace(exchange, reply=reply, varying=tuple(range(*date.span(1)) for date in dates))

    def _fetch_head(self, request: bytes, server: Process) -> bytes:
        connection = server.connect()
        if self.tls:
            trust = ssl.create_default_context(cafile=server.folder / "certificate.pem")
            connection = trust.wrap_socket(connection, server_hostname="localhost")
        with connection, connection.makefile("rb") as stream:
            connection.sendall(request)
            head = stream.readline()
            while not head.endswith(b"\r\n\r\n") and (line := stream.readline()):
                head += line
            return head
