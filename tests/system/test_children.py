"""The programs that a module runs start clean."""
import os
import pty
import re
import signal
import termios
from pathlib import Path

import pytest

from support import process, tls
from support.peers import mock_resolver
from support.wait import wait_for

WAYS = ["system", "popen", "posix_spawn", "fork"]
HANDLED = "HUP INT QUIT TERM USR1 USR2 PIPE XFSZ CHLD URG PWR ALRM SEGV ABRT"


def sleeper_of(worker):
    def found():
        return [pid for pid in process.children(worker)
                if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"sleep\0")]

    return wait_for(found, "the module's child")[0]


def signals(pid, kind):
    status = Path(f"/proc/{pid}/status").read_text()
    bits = int(re.search(rf"^{kind}:\s*(\w+)", status, re.M)[1], 16)
    return {each.name[3:] for each in signal.Signals if bits >> (each - 1) & 1}


def expect_clean_children(server, client):
    wait_for(lambda: len(server.pids() + server.pids("task")) == 2, "the old workers to go")
    for method, role in ("run", "io"), ("task_run", "task"):
        for way in WAYS:
            call = client.begin(method, way)
            child = sleeper_of(*server.pids(role))
            wait_for(lambda: sorted(os.listdir(f"/proc/{child}/fd")) == ["0", "1", "2"],
                     lambda: f"{way} to have three descriptors: {process.descriptors(child)}")
            assert not signals(child, "SigBlk"), way
            assert not signals(child, "SigIgn") & set(HANDLED.split()), way
            assert not re.search(r"FERRY_(WORKER|OUTER|UPGRADE)|NOTIFY_SOCKET",
                                 Path(f"/proc/{child}/environ").read_text())
            server.signal(signal.SIGTERM, child)
            assert client.result(call) == signal.SIGTERM


def test_a_modules_children_inherit_no_descriptor_and_no_signal_setting(start, folder):
    far = start(listen=["rpc", "rpc+tls"])
    server = start(modules=["demo", "outbound", "children"], listen=["rpc", "rpc+tls"],
                   log_file=folder / "log", admin="http://127.0.0.1:0", env=mock_resolver(),
                   outbound_ca=tls.authority().path)
    client, secure = server.rpc(), server.rpc("rpc+tls")
    for name in "rpc", "rpc+tls":
        client.call("connect", "connection", name, far.url(name))
    for count, command in enumerate(["status", "reload", "upgrade"], 1):
        assert secure.call("count") == count
        server.succeeds(command)
        expect_clean_children(server, client)
        for name in "rpc", "rpc+tls":
            assert client.call("ask", "connection", name, "count") == count


def test_a_signal_to_the_masters_group_leaves_a_tasks_child_to_finish(start):
    server = start(modules=["children"])
    client = server.rpc()
    call = client.begin("task_run", "posix_spawn")
    child = sleeper_of(*server.pids("task"))
    os.killpg(server.pid, signal.SIGINT)
    server.wait_log("stopping")
    server.signal(signal.SIGHUP, child)
    assert client.result(call) == signal.SIGHUP
    client.close()
    assert server.wait_exit() == 0


def test_signals_that_are_meant_for_the_master_do_not_end_a_worker(server):
    client, pids = server.rpc(), server.pids() + server.pids("task")
    for name in HANDLED.split()[:8]:
        call = client.begin("work", 5)
        for pid in pids:
            server.signal(signal.Signals[f"SIG{name}"], pid)
        assert client.result(call) == 5
    assert server.pids() + server.pids("task") == pids


@pytest.fixture
def strict_terminal(stack):
    """One that stops background writers: its screen, and its path."""
    screen, terminal = pty.openpty()
    for end in screen, terminal:
        stack.callback(os.close, end)
    modes = termios.tcgetattr(terminal)
    modes[3] |= termios.TOSTOP
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
    return screen, os.ttyname(terminal)


def test_workers_log_to_a_terminal_that_stops_background_writers(start, strict_terminal):
    screen, path = strict_terminal
    server = start(modules=["probe"], prefix=["sh", "-c", f'exec "$@" 2<>{path}', "sh"])
    assert os.tcgetpgrp(screen) == server.pid
    server.rpc().call("log", "from the background")
    wait_for(lambda: b"from the background" in os.read(screen, 65536), "the line")
    assert server.stop() == 0


def test_a_child_that_uses_the_terminal_stops_no_worker_when_the_log_goes_elsewhere(
        start, strict_terminal, folder):
    screen, path = strict_terminal
    (folder / "sleep").write_text("#!/bin/sh\necho from a child\nkill $$\n")
    (folder / "sleep").chmod(0o755)
    server = start(modules=["children"], env={"PATH": f"{folder}:{os.environ['PATH']}"},
                   prefix=["sh", "-c", f'exec "$@" 1<>{path}', "sh"])
    assert os.tcgetpgrp(screen) == server.pid
    assert server.rpc().call("run", "posix_spawn") == signal.SIGTERM
    assert b"from a child" in os.read(screen, 65536)
    assert server.stop() == 0
