"""A workload, and its form as the files that the load generator and the floor read."""
import re
import ssl
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from .process import Process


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


@dataclass(frozen=True)
class Workload:
    service: Literal["frames", "rpc", "http", "https", "kv", "proxy", "bridge"]
    greeting: Exchange
    batch: Exchange
    operations: int  # in one batch, on one connection
    connections: int
    pattern: Literal["each", "churn", "broadcast"] = "each"
    two_cpus: bool = False  # the task worker or business thread runs on the load's CPU

    def write(self, folder: Path) -> Path:
        for name, exchange in ("greeting", self.greeting), ("batch", self.batch):
            (folder / f"{name}.request").write_bytes(exchange.request * exchange.times)
            (folder / f"{name}.reply").write_bytes(exchange.reply * exchange.times)
            (folder / f"{name}.mask").write_bytes(exchange.mask() * exchange.times)
        return folder

    def fitted(self, server: Process) -> "Workload":
        """The same, with each HTTP reply as this server spells it."""
        return replace(self, greeting=self._fit(self.greeting, server),
                       batch=self._fit(self.batch, server))

    def _fit(self, exchange: Exchange, server: Process) -> Exchange:
        if not exchange.reply.startswith(b"HTTP/"):
            return exchange
        head, body = self._fetch(exchange.request, server)
        wanted_head, wanted_body = exchange.reply.split(b"\r\n\r\n")
        lines = [line for line in wanted_head.lower().split(b"\r\n") if line[:5] != b"date:"]
        if body != wanted_body or not all(line in head.lower() for line in lines):
            raise server.failure(f"wrong reply: {head + body!r}")
        date = head.lower().find(b"\r\ndate:")
        varying = (range(date + 7, head.index(b"\r\n", date + 7)),) if date >= 0 else ()
        return replace(exchange, reply=head + body, varying=varying)

    def _fetch(self, request: bytes, server: Process) -> tuple[bytes, bytes]:
        connection = server.connect()
        if self.service == "https":
            trust = ssl.create_default_context(cafile=server.folder / "certificate.pem")
            connection = trust.wrap_socket(connection, server_hostname="localhost")
        with connection, connection.makefile("rb") as stream:
            connection.sendall(request)
            head = stream.readline()
            while not head.endswith(b"\r\n\r\n") and (line := stream.readline()):
                head += line
            size = re.search(rb"\ncontent-length: *(\d+)", head, re.IGNORECASE)
            return head, stream.read(int(size[1]) if size else 0)
