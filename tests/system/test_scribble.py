"""A module that writes over the shared memory may cost workers, but never the master."""
import contextlib
import re
import signal
from random import Random

import pytest

from support.build import scaled
from support.server import Server
from support.wait import wait_for

# Damage can leave any worker waiting for ever, and these bound how long that is borne.
IMPATIENT = {"stall_timeout": "1s", "stop_timeout": "50ms", "drain_timeout": "50ms"}


@pytest.fixture
def server(folder):
    """Spared the usual last checks, since its workers may do anything."""
    server = Server(folder, modules=["demo", "scribble"], workers=2, **IMPATIENT)
    try:
        yield server.start()
    finally:
        server.destroy()
        print(*server.log.splitlines()[-60:], sep="\n")


def traffic(rooms):
    return [call for room in rooms for call in [
        ("visit", room), ("incr", room), ("work", 0), ("subscribe", room), ("publish", room, 1)]]


def use(server, rooms):
    """Leaves tasks, actors, handles, messages and keys in the memory."""
    client = server.rpc()
    for call in client.begin_all(traffic(rooms)):
        client.result(call)
    return client


def kill_workers(server):
    for worker in server.status()["workers"]:
        with contextlib.suppress(ProcessLookupError):
            if worker["pid"]:
                server.signal(signal.SIGKILL, worker["pid"])


def expect_master_to_stop(server):
    server.command("stop")
    assert server.wait_exit() >= 0
    assert not re.search(rf"=={server.pid}==", server.log)
    wait_for(lambda: not server.processes(), "every worker to end")


@pytest.mark.parametrize("seed", range(scaled(1, 10)))
@pytest.mark.parametrize("region, style, one_in, passes, command", [
    ("ferry-", "zeros", 1, 1, "reload"), ("ferry-", "ones", 1, 1, "upgrade"),
    ("ferry-", "noise", 1, 1, "reload"), ("ferry-", "near", 4, 1, "upgrade"),
    ("ferry-commons", "noise", 16, 20, "reload"), ("ferry-generation", "near", 64, 20, "upgrade")])
def test_the_master_outlasts_scribbling(server, region, style, one_in, passes, command, seed):
    clients = [use(server, "abcd"), use(server, "efgh")]
    clients[0].begin("scribble", region, style, one_in, passes, Random(seed).getrandbits(64))

    def scribbled():
        """The traffic goes on until the scribbler has finished or a worker has died, and after."""
        done = re.search("scribbled on [1-9]| error ", server.log)
        for client in clients:
            with contextlib.suppress(ConnectionError):
                client.begin_all(traffic("aeijkl"))
        return done

    wait_for(scribbled, "the damage")
    server.status()
    kill_workers(server)
    wait_for(lambda: server.command(command).returncode == 0, f"a {command} to succeed")
    assert server.rpc().call("work", 0) == 0
    expect_master_to_stop(server)
