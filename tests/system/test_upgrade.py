"""A new binary takes over under the same pid."""
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import process
from support.build import FERRY
from support.client import Connection
from support.counter import Counter, counters, generations, release
from support.load import Load
from support.server import module


def install(path, content):
    draft = path.with_name("draft")
    draft.write_bytes(content)
    draft.chmod(0o755)
    draft.replace(path)


def marked(mark):
    """The same program in a file that can be told from the others."""
    return FERRY.read_bytes() + mark


def install_wrapper(path, first):
    """The real binary, run after a statement in C."""
    source = f'''#include <stdlib.h>
        #include <unistd.h>
        int main(int argc, char **argv) {{ {first}; return execv("{FERRY}", argv); }}'''
    path.unlink()
    subprocess.run(["cc", "-xc", "-", "-o", path], input=source, text=True, check=True)


def runs(pid, mark):
    return Path(f"/proc/{pid}/exe").read_bytes().endswith(mark)


@pytest.fixture
def binary(folder):
    install(folder / "ferry", marked(b"first"))
    return folder / "ferry"


@pytest.fixture
def server(start, binary):
    server = start(**release(), workers=2, binary=binary)
    server.binary = FERRY  # for commands, whatever becomes of the installed one
    return server


def test_an_upgrade_keeps_the_pid_the_connections_and_the_totals(server, binary):
    resting, before = counters(server, 20), server.status()
    install(binary, marked(b"second"))
    with Load(Counter.count, counters(server, 2)) as load:
        server.succeeds("upgrade")
        load.advance()
    after = server.settle()
    assert (after["pid"], after["listeners"]) == (before["pid"], before["listeners"])
    assert all(runs(pid, b"second") for pid in server.processes())
    assert generations(resting) == [2] * 20
    assert after["counters"]["connections_accepted"] == 22
    assert after["uptime_ms"] >= before["uptime_ms"]


def test_the_signal_upgrades_and_the_new_master_supervises(server, binary):
    clients, old = counters(server, 3), server.pids()
    install(binary, marked(b"second"))
    server.signal(signal.SIGUSR2)
    process.wait_gone(*old)
    assert runs(server.pid, b"second")
    server.succeeds("upgrade")
    server.reload()
    assert generations(clients) == [4] * 3
    server.settle()
    server.kill(*server.pids())
    assert generations(counters(server, 1)) == [4]


def test_a_rollback_after_an_upgrade_returns_to_the_old_binarys_workers(server, binary):
    clients = counters(server, 3)
    install(binary, marked(b"second"))
    server.succeeds("upgrade")
    server.succeeds("rollback")
    server.settle()
    assert generations(clients) == [3] * 3
    assert all(runs(pid, b"first") for pid in server.pids())


def test_calls_in_flight_and_workers_that_drain_outlive_an_upgrade(server):
    [pinned], client = counters(server, 1), server.rpc()
    pinned.ask("pin")
    server.reload()
    call_id = client.begin("work", 400)
    server.succeeds("upgrade")
    assert client.result(call_id) == 400 and generations([pinned]) == [1]
    pinned.ask("unpin")
    server.settle()
    assert generations([pinned]) == [3]


def test_a_broken_binary_is_refused(server, binary):
    clients = counters(server, 3)
    for content in (b"no program", FERRY.read_bytes()[:5000],
                    Path(shutil.which("true")).read_bytes(), b"#!/bin/sh\nkill -SEGV $$\n"):
        install(binary, content)
        assert str(binary) in server.fails("upgrade")
    binary.unlink()
    assert str(binary) in server.fails("upgrade")
    assert generations(clients) == [1] * 3 and runs(server.pid, b"first")


def test_a_refused_upgrade_leaves_the_admin_listeners_visitors_heard(start, binary):
    server = start(binary=binary, admin="http://127.0.0.1:0")
    server.binary, url = FERRY, server.status()["admin"]
    with Connection(url) as waiting, Connection(url) as later:
        waiting.send(b"GET /hea")
        later.send(b"GET /healthz HTTP/1.1\r\n\r\n")
        later.read_to_end()  # so the first has been accepted
        install(binary, b"no program")
        server.fails("upgrade")
        waiting.send(b"lthz HTTP/1.1\r\n\r\n")
        assert waiting.read_to_end().endswith(b"\r\n\r\nok\n")


def test_a_binary_with_another_shared_layout_is_refused(server, binary):
    clients = counters(server, 3)
    install_wrapper(binary, 'argv[2] = "0"')
    assert "layout" in server.fails("upgrade")
    assert generations(clients) == [1] * 3


def test_a_binary_that_cannot_take_the_state_over_is_refused(server, binary):
    clients = counters(server, 3)
    install_wrapper(binary, 'close(atoi(getenv("FERRY_UPGRADE_STATE")))')
    assert "running server's state" in server.fails("upgrade")
    assert generations(clients) == [1] * 3 and runs(server.pid, b"first")


def test_a_master_that_is_short_of_descriptors_does_not_risk_the_exec(server, binary):
    clients = counters(server, 3)
    install(binary, marked(b"second"))
    limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    used = len(list(Path(f"/proc/{server.pid}/fd").iterdir()))
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (used + 14, limits[1]))
    assert "descriptors to spare" in server.fails("upgrade")
    assert generations(clients) == [1] * 3 and runs(server.pid, b"first")
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
    server.succeeds("upgrade")


def test_a_bad_configuration_fails_an_upgrade_and_loses_nothing(server):
    clients = counters(server, 3)
    server.configure(modules=["absent.so"])
    assert "absent.so" in server.fails("upgrade")
    assert generations(clients) == [1] * 3
    server.reload(**release())
    assert set(generations(clients)) == {server.generation()}


def test_when_only_its_reload_fails_the_master_is_new_and_the_old_workers_serve_on(server, binary):
    clients, old = counters(server, 3), server.pids()
    install(binary, marked(b"second"))
    server.configure(modules=[*release()["modules"], module("lifecycle", on_start="fail")])
    assert "could not start" in server.fails("upgrade")
    assert runs(server.pid, b"second") and server.settle()["generation"] == 1
    assert server.pids() == old and generations(clients) == [1] * 3


def test_until_an_upgrade_every_new_worker_runs_the_old_binary(server, binary):
    install(binary, marked(b"second"))
    server.kill(server.pids()[0])
    server.settle()
    assert all(runs(pid, b"first") for pid in server.processes())
    server.reload()
    server.settle()
    assert all(runs(pid, b"first") for pid in server.processes())
