"""The requests of each protocol, and the replies that they must get."""
import struct
from dataclasses import replace
from itertools import cycle
from typing import Iterable, Literal

import msgpack  # type: ignore[import]

from .script import Exchange, Workload

PAYLOAD = b"x" * 64
FIRST_ID = 1000  # ids from here up all pack in three bytes
ID_BYTES = range(3, 5)


def packed(*message: object) -> bytes:
    return bytes(msgpack.packb(message))


def joined(exchanges: Iterable[Exchange]) -> Exchange:
    request, reply, varying = bytearray(), bytearray(), []
    for exchange in exchanges:
        varying += [range(len(reply) + span.start, len(reply) + span.stop)
                    for span in exchange.varying]
        request += exchange.request
        reply += exchange.reply
    return Exchange(bytes(request), bytes(reply), tuple(varying))


def call(number: int, method: str, args: list[object], result: object) -> Exchange:
    ident = FIRST_ID + number % 60000
    return Exchange(packed(0, ident, method, args), packed(1, ident, None, result))


def unordered(exchange: Exchange) -> Exchange:
    """For calls with equal results, whose replies may overtake each other."""
    return replace(exchange, varying=(ID_BYTES,))


ADD = call(0, "add", [1, 2], 3)


def frames(size: int, connections: int, service: Literal["frames", "proxy"] = "frames") -> Workload:
    frame = struct.pack(">I", size - 4) + b"x" * (size - 4)
    return Workload(service, Exchange(frame, frame), Exchange(frame, frame), 1, connections)


def add(connections: int, depth: int = 1) -> Workload:
    batch = joined(call(n, "add", [n, 1000], n + 1000) for n in range(depth))
    return Workload("rpc", ADD, batch, depth, connections)


def churn(workload: Workload) -> Workload:
    return replace(workload, pattern="churn")


def work(connections: int, depth: int) -> Workload:
    batch = joined(unordered(call(n, "work", [0], 0)) for n in range(depth))
    return Workload("rpc", ADD, batch, depth, connections)


def relay(count: int, width: int) -> Workload:
    batch = call(0, "relay", [count, width], count * (count + 1) // 2)
    return Workload("rpc", ADD, batch, count, 1, two_cpus=True)


def flood(count: int) -> Workload:
    batch = Exchange(packed(2, "flood", [count]), packed(2, "tick", [PAYLOAD]) * count)
    return Workload("rpc", ADD, batch, count, 1)


def publish(topic: str) -> Exchange:
    return Exchange(packed(2, "publish", [topic, PAYLOAD]), packed(2, topic, [PAYLOAD]))


def fanout(subscribers: int, burst: int) -> Workload:
    subscribe = call(0, "subscribe", ["news"], 0)
    greeting = replace(subscribe, varying=(range(len(subscribe.reply) - 1, len(subscribe.reply)),))
    batch = replace(publish("news"), times=burst)
    return Workload("rpc", greeting, batch, burst, subscribers, "broadcast")


def bridged(burst: int) -> Workload:
    """A batch is answered on two connections, so each counts for half of its messages."""
    return replace(fanout(2, burst), service="bridge", operations=burst // 2)


def topics(count: int) -> Workload:
    """Makes each topic by subscribing to it, then publishes to each."""
    names = [f"topic-{n:06}" for n in range(count)]
    subscribes = [Exchange(packed(2, "subscribe", [name]), b"") for name in names]
    return Workload("rpc", ADD, joined([*subscribes, *map(publish, names)]), count, 1)


def actors(count: int) -> Workload:
    """Makes each actor by visiting it."""
    batch = joined(unordered(call(n, "visit", [f"room-{n:06}"], 1)) for n in range(count))
    return Workload("rpc", ADD, batch, count, 1)


def bulk_string(word: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(word), word)


def command(reply: bytes, *words: bytes) -> Exchange:
    return Exchange(b"*%d\r\n" % len(words) + b"".join(map(bulk_string, words)), reply)


def kv(verb: Literal["GET", "SET"], connections: int, depth: int) -> Workload:
    keys = [b"key:%06d" % n for n in range(depth)]
    sets = joined(command(b"+OK\r\n", b"SET", key, PAYLOAD) for key in keys)
    gets = joined(command(bulk_string(PAYLOAD), b"GET", key) for key in keys)
    return Workload("kv", sets, gets if verb == "GET" else sets, depth, connections)


def plaintext(connections: int, depth: int = 1,
              service: Literal["http", "https"] = "http") -> Workload:
    get = Exchange(b"GET /plaintext HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n",
                   b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n"
                   b"Date: Thu, 01 Jan 1970 00:00:00 GMT\r\n\r\nHello, World!")
    return Workload(service, get, replace(get, times=depth), depth, connections)


def upgrade(path: bytes) -> Exchange:
    """The key and its answer are the example of RFC 6455."""
    return Exchange(b"GET %s HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
                    b"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
                    b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n" % path,
                    b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                    b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n")


def websocket_messages(size: int, times: int) -> Exchange:
    """Binary messages; `size` is below 126 or above 65,535."""
    code, length = (size, b"") if size < 126 else (127, struct.pack(">Q", size))
    key, payload = b"\x12\x34\x56\x78", b"x" * size
    masked = bytes(byte ^ mask for byte, mask in zip(payload, cycle(key)))
    return Exchange(bytes([0x82, 0x80 | code]) + length + key + masked,
                    bytes([0x82, code]) + length + payload, times=times)


def websocket_echo(size: int, connections: int, depth: int) -> Workload:
    batch = websocket_messages(size, depth)
    return Workload("http", upgrade(b"/ws/echo"), batch, depth, connections)


def websocket_fanout(subscribers: int, burst: int) -> Workload:
    batch = websocket_messages(len(PAYLOAD), burst)
    return Workload("http", upgrade(b"/ws/topic/news"), batch, burst, subscribers, "broadcast")
