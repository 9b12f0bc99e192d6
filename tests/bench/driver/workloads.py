"""The requests of frames, RPC and RESP, and the replies that they must get."""
import struct
from dataclasses import replace
from itertools import chain
from typing import Iterable, Iterator, Literal

import msgpack  # type: ignore[import]

from .payloads import letters, noise, noises, piece, shuffled
from .script import Exchange, Service, Workload

BULK = 2**16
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


def echoed(service: Service, connections: int, messages: list[bytes]) -> Workload:
    each = [Exchange(message, message) for message in messages]
    return Workload(service, each[0], joined(each), len(each), connections,
                    bulk=len(messages[0]) >= BULK)


def frames(size: int, connections: int, depth: int = 1, service: Service = "frames") -> Workload:
    return echoed(service, connections,
                  [struct.pack(">I", size - 4) + noise(n, size - 4) for n in range(depth)])


def calls(connections: int, exchanges: list[Exchange]) -> Workload:
    return Workload("rpc", ADD, joined(exchanges), len(exchanges), connections)


def add(connections: int, depth: int = 1) -> Workload:
    return calls(connections, [call(n, "add", [n, 1000], n + 1000) for n in range(depth)])


def echo(size: int, connections: int, depth: int = 1, method: str = "echo") -> Workload:
    batch = [call(n, method, [noise(n, size)], noise(n, size)) for n in range(depth)]
    return replace(calls(connections, batch), bulk=size >= BULK)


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


def credit(connections: int, depth: int) -> Workload:
    return calls(connections, [unordered(call(n, "credit", [f"account-{n:03}", 5], 5))
                               for n in range(depth)])


def timers(connections: int, depth: int) -> Workload:
    return calls(connections, [unordered(call(n, "later", [1], None)) for n in range(depth)])


def forward(connections: int, depth: int) -> Workload:
    batch = [unordered(call(n, "forward", [1, 2], 3)) for n in range(depth)]
    return replace(calls(connections, batch), calls_out=True)


def churn(workload: Workload) -> Workload:
    return replace(workload, pattern="churn")


def work(connections: int, depth: int) -> Workload:
    return calls(connections, [unordered(call(n, "work", [0], 0)) for n in range(depth)])


def relay(count: int, width: int) -> Workload:
    batch = call(0, "relay", [count, width], count * (count + 1) // 2)
    return Workload("rpc", ADD, batch, count, 1, two_cpus=True)


def flood(count: int) -> Workload:
    ticks = b"".join(packed(2, "tick", [piece(n)]) for n in range(count))
    batch = Exchange(packed(2, "flood", [count]), ticks)
    return Workload("rpc", ADD, batch, count, 1)


def publish(topic: str, payload: bytes) -> Exchange:
    return Exchange(packed(2, "publish", [topic, payload]), packed(2, topic, [payload]))


def fanout(subscribers: int, burst: int) -> Workload:
    subscribe = call(0, "subscribe", ["news"], 0)
    greeting = replace(subscribe, varying=(range(len(subscribe.reply) - 1, len(subscribe.reply)),))
    batch = joined(publish("news", payload) for payload in noises(burst))
    return Workload("rpc", greeting, batch, burst, subscribers, "broadcast")


def bus(workers: int, burst: int) -> Workload:
    """Each worker has one subscriber."""
    return replace(fanout(workers, burst), workers=workers)


def bridged(burst: int) -> Workload:
    """A batch is answered on two connections, so each counts for half of its messages."""
    return replace(fanout(2, burst), service="bridge", operations=burst // 2)


def topics(count: int) -> Workload:
    """Makes each topic by subscribing to it, then publishes to each."""
    names = [f"topic-{n:06}" for n in range(count)]
    subscribes = [Exchange(packed(2, "subscribe", [name]), b"") for name in names]
    publishes = map(publish, names, noises(count))
    return Workload("rpc", ADD, joined([*subscribes, *publishes]), count, 1)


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
    sets = joined(command(b"+OK\r\n", b"SET", key, noise(n)) for n, key in enumerate(keys))
    gets = joined(command(bulk_string(noise(n)), b"GET", key) for n, key in enumerate(keys))
    return Workload("kv", sets, gets if verb == "GET" else sets, depth, connections)


def over_tls(workload: Workload) -> Workload:
    return replace(workload, tls=True)


def on_two_workers(workload: Workload) -> Workload:
    return replace(workload, workers=2, spread=True)


def among_idle(workload: Workload, total: int) -> Workload:
    return replace(workload, idle=total - workload.connections)
