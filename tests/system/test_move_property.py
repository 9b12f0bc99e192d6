"""Random traffic, split at random bytes, gives the same bytes with reloads as without."""
import random
import signal

import msgpack
import pytest

from support.build import KIB, scaled
from support.client import frame
from support.load import background
from support.wait import PATIENCE

MESSAGES = 60
RELOADS = 6


def some_bytes(chance):
    return chance.randbytes(chance.randrange(chance.choice([4, 100, 5 * KIB, 100 * KIB])))


def rpc_message(chance):
    method, *args = chance.choice([
        ["count"], ["add", chance.randrange(-999, 999), 1], ["echo", some_bytes(chance)],
        ["echo", {"list": [some_bytes(chance), [chance.random(), None]]}], ["absent"]])
    return msgpack.packb(chance.choice([[0, chance.randrange(2**32), method, args]] * 4
                                       + [[2, "count", []]]))


def counter_message(chance):
    return chance.choice([b"count\n"] * 20 + [b"stars\n", b"blob %d\n" % chance.randrange(2**20)])


MAKERS = {
    "rpc": rpc_message,
    "frames": lambda chance: frame(some_bytes(chance)),
    "line-echo": lambda chance: some_bytes(chance).replace(b"\n", b"") + b"\n",
    "counter": counter_message,
}


def cut_and_interleave(chance, streams):
    """[(index of the stream, piece)], with each stream's pieces in order."""
    pieces = []
    for messages in streams:
        pieces.append([])
        for message in messages:
            cuts = sorted(chance.randrange(len(message)) for _ in range(chance.randrange(3)))
            pieces[-1] += [message[a:b] for a, b in zip([0, *cuts], [*cuts, None])]
    turns = [index for index, each in enumerate(pieces) for _ in each]
    chance.shuffle(turns)
    return [(index, pieces[index].pop(0)) for index in turns]


def play(server, schemes, script, events):
    """Sends the script, runs events[step] before that step, and returns what each client got."""
    clients = [server.connect(scheme, window=16 * KIB) for scheme in schemes]
    readers = [background(client.read_to_end) for client in clients]
    for step, (index, piece) in enumerate(script):
        if step in events:
            events[step]()
        clients[index].send(piece)
    for client in clients:
        client.half_close()
    return [reader.result(PATIENCE) for reader in readers]


@pytest.mark.parametrize("seed", range(scaled(3, 100)))
def test_reloads_never_show_in_the_bytes(start, seed):
    server = start(modules=["demo", "example_lines", "counter"], listen=list(MAKERS), workers=2)
    chance, schemes = random.Random(seed), list(MAKERS) * 2
    streams = [[MAKERS[scheme](chance) for _ in range(MESSAGES)] for scheme in schemes]
    expected = play(server, schemes, list(enumerate(map(b"".join, streams))), {})

    script = cut_and_interleave(chance, streams)
    # The command returns after the move; the signal lets the move meet the traffic that follows.
    kinds = [server.reload, lambda: server.signal(signal.SIGHUP)] * (RELOADS // 2)
    events = dict(zip(chance.sample(range(len(script)), RELOADS), kinds))
    assert all(expected) and play(server, schemes, script, events) == expected
    assert server.counter("connections_moved") >= len(schemes)
