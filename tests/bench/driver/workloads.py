"""Frames, lines and RESP with the replies that they must get, and variants of any workload."""
import struct
from dataclasses import replace
from typing import Literal

from .payloads import letters, noise
from .script import BULK, Exchange, Service, Workload, joined


def echoed(service: Service, connections: int, messages: list[bytes]) -> Workload:
    each = [Exchange(message, message) for message in messages]
    return Workload(service, each[0], joined(each), len(each), connections,
                    bulk=len(messages[0]) >= BULK)


def frames(size: int, connections: int, depth: int = 1, service: Service = "frames") -> Workload:
    return echoed(service, connections,
                  [struct.pack(">I", size - 4) + noise(n, size - 4) for n in range(depth)])


def lines(size: int, connections: int, depth: int) -> Workload:
    return echoed("lines", connections, [letters(n, size - 1) + b"\n" for n in range(depth)])


def bulk_string(word: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(word), word)


def command(reply: bytes, *words: bytes) -> Exchange:
    return Exchange(b"*%d\r\n" % len(words) + b"".join(map(bulk_string, words)), reply)


def kv(verb: Literal["GET", "SET"], connections: int, depth: int) -> Workload:
    keys = [b"key:%06d" % n for n in range(depth)]
    sets = joined(command(b"+OK\r\n", b"SET", key, noise(n)) for n, key in enumerate(keys))
    gets = joined(command(bulk_string(noise(n)), b"GET", key) for n, key in enumerate(keys))
    return Workload("kv", sets, gets if verb == "GET" else sets, depth, connections)


def churn(workload: Workload) -> Workload:
    return replace(workload, pattern="churn")


def over_tls(workload: Workload) -> Workload:
    return replace(workload, tls=True)


def resumed(workload: Workload) -> Workload:
    return replace(churn(over_tls(workload)), resumes=True)


def gathered(workload: Workload) -> Workload:
    return replace(workload, gathers=True)


def on_two_workers(workload: Workload) -> Workload:
    return replace(workload, workers=2, spread=True)


def among_idle(workload: Workload, total: int) -> Workload:
    return replace(workload, idle=total - workload.connections)
