"""RPC calls, and the replies that they must get."""
from dataclasses import replace
from itertools import chain
from typing import Iterator

import msgpack  # type: ignore[import]

from .payloads import letters, noise, shuffled
from .script import BULK, Exchange, Workload, joined

FIRST_ID = 1000  # ids from here up all pack in three bytes
ID_BYTES = range(3, 5)


def packed(*message: object) -> bytes:
    return bytes(msgpack.packb(message))


def call(number: int, method: str, args: list[object], result: object) -> Exchange:
    ident = FIRST_ID + number % 60000
    return Exchange(packed(0, ident, method, args), packed(1, ident, None, result))


def unordered(exchange: Exchange) -> Exchange:
    """For calls with equal results, whose replies may overtake each other."""
    return replace(exchange, varying=(ID_BYTES,))


ADD = call(0, "add", [1, 2], 3)


def calls(connections: int, exchanges: list[Exchange]) -> Workload:
    return Workload("rpc", ADD, joined(exchanges), len(exchanges), connections)


def alike(connections: int, depth: int, method: str, args: list[object],
          result: object = None) -> Workload:
    """The same call again and again, answered in any order."""
    return calls(connections, [unordered(call(n, method, args, result)) for n in range(depth)])


def add(connections: int, depth: int = 1) -> Workload:
    return calls(connections, [call(n, "add", [n, 1000], n + 1000) for n in range(depth)])


def echo(size: int, connections: int, depth: int = 1, method: str = "echo") -> Workload:
    values = [noise(n, size) for n in range(depth)]
    batch = [call(n, method, [value], value) for n, value in enumerate(values)]
    return replace(calls(connections, batch), bulk=size >= BULK)


def pings(connections: int, depth: int) -> Workload:
    return calls(connections, [Exchange(packed(2, "ping", [300 + n]), packed(2, "pong", [300 + n]))
                               for n in range(depth)])


def parts(value: object) -> Iterator[object]:
    """The value and all that is nested in it, keys included."""
    yield value
    if isinstance(value, (dict, list)):
        for each in chain(*value.items()) if isinstance(value, dict) else value:
            yield from parts(each)


def nested(connections: int, depth: int) -> Workload:
    order = {"id": 918_273, "paid": True, "note": None,
             "customer": {"name": "Ada Byron", "address": {"city": "London", "at": [51.5, 0.25]}},
             "lines": [{"sku": f"SKU-{n:05}", "count": n * 40 - 50, "price": n + 0.5,
                        "options": {"gift": n % 2 == 0, "sizes": [n, 300, 70_000]}}
                       for n in range(10)]}
    values = list(parts(order))
    totals = {"values": len(values),
              "integers": sum(each for each in values if isinstance(each, int)),
              "text": sum(len(each) for each in values if isinstance(each, str)),
              "floats": sum(each for each in values if isinstance(each, float))}
    return calls(connections, [call(n, "survey", [order], totals) for n in range(depth)])


def strings(connections: int, depth: int) -> Workload:
    texts = [("/home/", "/var/")[n % 3 % 2] + "é" * (n % 2) + letters(n, n * 7 % 61 + 1).decode()
             for n in range(100)]
    stripped = [text.removeprefix("/home/") for text in texts]
    return calls(connections, [call(n, "strip", ["/home/", texts], stripped) for n in range(depth)])


def methods(count: int, connections: int) -> Workload:
    batch = [call(n, f"service.method{n:04}", [1], n + 1) for n in shuffled(count)]
    return replace(calls(connections, batch), names=count)


def table(keys: int, connections: int) -> Workload:
    """Stores each key at first. Then one call in ten stores, and the rest fetch."""
    stores = [call(n, "store", [f"key:{n:06}", noise(n)], None) for n in range(keys)]
    batch = [call(n, "fetch", [f"key:{n:06}"], noise(n)) if n % 10 else stores[n]
             for n in shuffled(keys)]
    return replace(calls(connections, batch), greeting=joined(stores))


def tally(connections: int, depth: int) -> Workload:
    return calls(connections, [call(n, "tally", ["hits"], None) for n in range(depth)])


def orders(connections: int, depth: int) -> Workload:
    return calls(connections, [call(n, "order", [n], None) for n in range(depth)])


def timers(connections: int, depth: int) -> Workload:
    return alike(connections, depth, "later", [1])


def forward(connections: int, depth: int) -> Workload:
    return replace(alike(connections, depth, "forward", [1, 2], 3), calls_out=True)


def work(connections: int, depth: int) -> Workload:
    return alike(connections, depth, "work", [0], 0)


def relay(count: int, width: int) -> Workload:
    batch = call(0, "relay", [count, width], count * (count + 1) // 2)
    return Workload("rpc", ADD, batch, count, 1, two_cpus=True)
