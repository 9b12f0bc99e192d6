"""For modules/messaging.c and modules/actors.c."""
import collections
import contextlib

from support.server import module
from support.wait import wait_for

Description = collections.namedtuple("Description", "key handle pid generation count was_reset")

# The same method on an I/O loop, and in a task worker.
ROLES = {"argnames": "far", "argvalues": ["", "far_"], "ids": ["loop", "task"]}


def release(*, on_start="", singleton=None, **counter):
    """The settings of a server that runs both, and modules/counter.c to make a reload fail."""
    actors = module("actors", singleton=singleton) if singleton else "actors"
    return {"modules": ["demo", module("messaging", on_start=on_start), actors,
                        module("counter", **counter)], "listen": ["rpc", "counter"]}


def subscriber(server, topic, **options):
    client = server.rpc(**options)
    client.call("subscribe", topic)
    return client


def auditor(client, topic, delay_us=0):
    """Has the server check the order of the topic's numbered messages for this client."""
    client.call("audit", topic, delay_us)
    return client


def wait_audited(client, sender, count):
    wait_for(lambda: client.call("audited", sender) >= count, f"{count} messages from {sender}")
    assert client.call("audited", sender) == count


def describe(client, key, kind="tally"):
    return Description(*client.call("actor_ask", kind, key, "describe"))


def heard_so_far(client):
    """The notifications up to one that the client now sends to itself by the bus."""
    client.call("note", client.call("handle"), "mark")
    return list(iter(client.notification, ["note", ["mark"]]))


@contextlib.contextmanager
def flood(client, gate, method, *args):
    """A task sends numbered messages as fast as it can. Afterwards the list holds how many."""
    call, sent = client.begin(method, *args, gate.name), []
    gate.wait()
    try:
        yield sent
    finally:
        gate.open()
    sent.append(client.result(call))
