"""RPC calls that use handles, topics and actors, and the replies that they must get."""
from dataclasses import replace

from .payloads import noises, piece
from .rpc import ADD, call, calls, packed, unordered
from .script import Exchange, Workload, joined


def flood(count: int) -> Workload:
    ticks = b"".join(packed(2, "tick", [piece(n)]) for n in range(count))
    batch = Exchange(packed(2, "flood", [count]), ticks)
    return Workload("rpc", ADD, batch, count, 1)


def tells(connections: int, depth: int) -> Workload:
    """A question ends each batch, and its answer is the sum of what was told."""
    payments = [Exchange(packed(2, "pay", [n]), b"") for n in range(1, depth)]
    return calls(connections, [*payments, call(0, "settle", [0], sum(range(depth)))])


def asks(connections: int, depth: int) -> Workload:
    return calls(connections, [call(n, "settle", [n], n) for n in range(depth)])


def watched(connections: int) -> Workload:
    enter = call(0, "enter", [], None)
    return Workload("rpc", enter, enter, 1, connections, "churn")


def publish(topic: str, payload: bytes) -> Exchange:
    return Exchange(packed(2, "publish", [topic, payload]), packed(2, topic, [payload]))


def fanout(subscribers: int, burst: int, method: str = "subscribe") -> Workload:
    subscribe = call(0, method, ["news"], 0)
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


def credit(connections: int, depth: int, method: str = "credit") -> Workload:
    return calls(connections, [unordered(call(n, method, [f"account-{n:03}", 5], 5))
                               for n in range(depth)])


def actors(count: int) -> Workload:
    """Makes each actor by visiting it."""
    batch = joined(unordered(call(n, "visit", [f"room-{n:06}"], 1)) for n in range(count))
    return Workload("rpc", ADD, batch, count, 1)
