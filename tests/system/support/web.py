"""HTTP and WebSocket clients that send exactly the bytes a test asks for, and read strictly."""
import asyncio
import base64
import collections
import hashlib
import os
import struct

import pytest
import websockets

from support import tls
from support.client import Connection

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10

Response = collections.namedtuple("Response", "status headers body")

plain_and_tls = pytest.mark.parametrize("scheme", ["http", "https"])


def request(target, method="GET", body=None, version="1.1", **headers):
    """Underscores in a header's name become dashes, and None leaves a header out."""
    headers = {"Host": "test", "Content_Length": None if body is None else len(body)} | headers
    lines = [f"{method} {target} HTTP/{version}",
             *(f"{name.replace('_', '-')}: {value}"
               for name, value in headers.items() if value is not None)]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + (body or b"")


def chunks(*pieces):
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])


def upgrade(target, **headers):
    return request(target, **{"Upgrade": "websocket", "Connection": "Upgrade",
                              "Sec_WebSocket_Version": 13,
                              "Sec_WebSocket_Key": "ZmVycnkgdGVzdCBub25jZQ=="} | headers)


def frame(opcode, payload=b"", last=True, reserved=0, masked=True):
    size, flag = len(payload), 0x80 * masked
    length = (bytes([flag | size]) if size < 126 else
              struct.pack(">BH", flag | 126, size) if size < 65536 else
              struct.pack(">BQ", flag | 127, size))
    if masked:
        key = os.urandom(4)
        stream = int.from_bytes((key * (size // 4 + 1))[:size], "big")
        payload = key + (int.from_bytes(payload, "big") ^ stream).to_bytes(size, "big")
    return bytes([0x80 * last | reserved << 4 | opcode]) + length + payload


def fragments(opcode, *pieces):
    return b"".join(frame(CONTINUATION if index else opcode, piece, index == len(pieces) - 1)
                    for index, piece in enumerate(pieces))


def close_frame(code, reason=b""):
    return frame(CLOSE, struct.pack(">H", code) + reason)


class Http(Connection):
    def _line(self):
        line = self.read_line()
        assert line.endswith("\r"), line
        return line[:-1]

    def read_head(self):
        """A Response with no body. The headers' names are in lower case."""
        version, status, _ = self._line().split(" ", 2)
        assert version == "HTTP/1.1"
        headers = {}
        while line := self._line():
            name, value = line.split(": ", 1)
            assert name.lower() not in headers, line
            headers[name.lower()] = value
        return Response(int(status), headers, b"")

    def read_chunk(self):
        piece = self.read(int(self._line(), 16))
        assert self._line() == ""
        return piece

    def read_body(self, head):
        if head.status in (204, 304):
            return b""
        if "transfer-encoding" in head.headers:
            return b"".join(iter(self.read_chunk, b""))
        if "content-length" in head.headers:
            return self.read(int(head.headers["content-length"]))
        return self.read_to_end()

    def response(self):
        head = self.read_head()
        return head._replace(body=self.read_body(head))

    def fetch(self, *args, **options):
        self.send(request(*args, **options))
        return self.response()

    def ok(self, *args, **options):
        """The body of a response that must be a 200."""
        response = self.fetch(*args, **options)
        assert response.status == 200, response
        return response.body

    def inspect(self, *args, **options):
        """What the test module's route has seen."""
        return dict(line.split("=", 1) for line in self.ok(*args, **options).decode().splitlines())

    def expect_refusal(self, status):
        response = self.response()
        assert (response.status, response.headers.get("connection")) == (status, "close"), response
        assert self.read_to_end() == b""
        return response.body

    def read_event(self):
        while (event := self.read_chunk()) == b":\n\n":
            continue
        return event

    def open_socket(self, target, **headers):
        key = base64.b64encode(os.urandom(16))
        self.send(upgrade(target, Sec_WebSocket_Key=key.decode(), **headers))
        self.accepted = self.read_head()
        digest = hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
        assert self.accepted.status == 101, self.accepted
        assert self.accepted.headers["sec-websocket-accept"] == base64.b64encode(digest).decode()
        return self

    def read_frame(self):
        """(opcode, payload) of a frame that must be whole, unmasked, and as short as it can be."""
        first, size = self.read(2)
        assert first >> 4 == 8 and size < 128
        if size >= 126:
            width, least = (2, 126) if size == 126 else (8, 65536)
            assert (size := int.from_bytes(self.read(width), "big")) >= least
        return first & 15, self.read(size)

    def read_text(self):
        opcode, payload = self.read_frame()
        while opcode == PING:  # the server sends one after a long silence
            opcode, payload = self.read_frame()
        assert opcode == TEXT, (opcode, payload)
        return payload.decode()

    def say(self, text):
        self.send(frame(TEXT, text.encode()))
        return self

    def expect_close(self, code):
        """Returns the reason. Nothing may follow the frame."""
        opcode, payload = self.read_frame()
        assert (opcode, int.from_bytes(payload[:2], "big")) == (CLOSE, code), payload
        assert self.read_to_end() == b""
        return payload[2:].decode()


def connect(server, scheme="http", **options):
    return server.adopt(Http(server.url(scheme), **options))


def real_socket(server, scheme, target, **options):
    """A client of the websockets package, for `async with`."""
    secure = {"ssl": tls.context()} if tls.is_tls(scheme) else {}
    return websockets.connect(server.url(scheme).replace("http", "ws", 1) + target, max_size=None,
                              open_timeout=None, ping_interval=None, **secure, **options)


def run(function):
    """A decorator that runs a coroutine function at once."""
    asyncio.run(function())
