"""System calls that fail, on the paths of accepting, moving, taking snapshots and logging."""
import errno
import os
import re
import signal

import msgpack
import pytest

from support import audit, process, web
from support.build import KIB
from support.client import pattern
from support.load import background
from support.server import module
from support.wait import PATIENCE, wait_for


@pytest.fixture
def server(start, plan):
    return start(env=plan.env, listen=["rpc", "rpc+tls"])


def newcomers(server):
    clients = [server.rpc(scheme) for scheme in ("rpc", "rpc+tls") for _ in range(3)]
    expect_count(clients, 1)
    return clients


def expect_count(clients, count):
    assert [client.call("count") for client in clients] == [count] * len(clients)


@pytest.mark.parametrize("call, errors", [
    ("accept4", "EMFILE ENFILE ENOMEM ENOBUFS ENOSPC EAGAIN EINTR ECONNABORTED EPROTO EPERM"),
    ("sendmsg", "ETOOMANYREFS ENOMEM ENOBUFS EAGAIN EINTR"),
    ("recvmsg", "ENOMEM EAGAIN EINTR"),
    ("poll", "ENOMEM EINTR")])
def test_no_new_connection_is_lost(server, plan, call, errors):
    for error in errors.split():
        with plan.failing(call, error):
            newcomers(server)


@pytest.mark.parametrize("error", ["ENOMEM", "EAGAIN"])
def test_a_lone_tls_client_is_not_forgotten_when_its_hand_over_fails(server, plan, error):
    with plan.failing("recvmsg", error, only_master=True):
        for _ in range(12):
            assert server.rpc("rpc+tls").call("count") == 1


def test_connections_wait_while_nothing_can_be_accepted(server, plan):
    with plan.failing("accept4", "EMFILE", percent=100):
        client = server.rpc()
        call = client.begin("add", 1, 2)
        server.wait_log("cannot accept: Too many open files")
    assert client.result(call) == 3


@pytest.mark.parametrize("error", ["ENOSPC", "EPERM"])
def test_an_accept_that_keeps_failing_does_not_spin(server, plan, error):
    with plan.failing("accept4", error, percent=100):
        client = server.rpc()
        server.wait_log(f"cannot accept: {errno_text(error)}")
    assert client.call("count") == 1


def test_the_admin_listener_outlasts_passing_failures(start, plan):
    server = start(env=plan.env, admin="http://127.0.0.1:0")
    url = server.status()["admin"]
    for call, error in [("accept4", "EMFILE"), *(
            ("write to a socket", each) for each in ("short", "EAGAIN", "EINTR", "ENOBUFS"))]:
        with plan.failing(call, error, only_master=True), web.Http(url) as client:
            assert b"\nferry_ready 1\n" in client.ok("/metrics")


def test_a_command_gets_through_after_a_shortage(server, plan):
    with plan.failing("accept4", "EMFILE", percent=100):
        status = background(server.status)
        wait_for(lambda: plan.failures, "the command to knock")
    assert status.result(PATIENCE)["generation"] == 1


def test_an_answer_waits_until_it_can_be_sent(server, plan):
    with plan.failing("sendmsg", "ENOBUFS", percent=100, only_master=True):
        status = background(server.status)
        wait_for(lambda: plan.failures >= 2 or status.done(), "the master to try again")
    assert status.result(PATIENCE)["generation"] == 1


@pytest.mark.parametrize("call, error", [
    ("sendmsg", "ETOOMANYREFS"), ("sendmsg", "ENOMEM"), ("sendmsg", "EAGAIN"),
    ("sendmsg", "EINTR"), ("recvmsg", "ENOMEM"), ("recvmsg", "EINTR"), ("recvmsg", "EAGAIN"),
    ("write", "short"), ("write", "EINTR"), ("read", "short"), ("read", "EINTR")])
def test_a_reload_outlasts_a_passing_failure(server, plan, call, error):
    clients = newcomers(server)
    with plan.failing(call, error, percent=40):
        server.reload()
        server.settle()
        expect_count(clients, 2)


def test_output_is_whole_however_little_the_kernel_takes(server, plan):
    clients, payload = newcomers(server)[2:4], pattern(300 * KIB)
    for error in "short", "EAGAIN", "EINTR", "ENOBUFS", "ENOMEM":
        with plan.failing("send", error, percent=70):
            for client in clients:
                assert client.call("echo", payload) == payload


@pytest.mark.parametrize("command", ["reload", "upgrade"])
def test_a_deploy_that_cannot_be_made_changes_nothing(server, plan, command):
    clients = newcomers(server)
    server.expect_errors("could not start")
    cases = [("memfd_create", "EMFILE"), ("memfd_create", "ENOMEM"), ("ftruncate", "ENOSPC"),
             ("write", "ENOSPC"), ("read", "EIO"), ("socketpair", "EMFILE"), ("fork", "EAGAIN"),
             ("fork", "ENOMEM"), ("open", "EMFILE"), ("open", "ENOMEM"), ("write", "ENOMEM")]
    if command == "reload":  # a new master needs one too, and finds the one that the old has freed
        cases += [("eventfd", "EMFILE"), ("mmap", "ENOMEM")]
    for count, (call, error) in enumerate(cases, 2):
        with plan.failing(call, error, percent=100, only_master=True):
            assert errno_text(error) in server.fails(command), call
        assert server.settle()["generation"] == 1
        expect_count(clients, count)
    server.succeeds(command)
    expect_count(clients, len(cases) + 2)


def errno_text(name):
    return os.strerror(getattr(errno, name))


@pytest.mark.parametrize("call, error", [("memfd_create", "ENOMEM"), ("write", "ENOSPC"),
                                         ("mmap", "ENOMEM")])
def test_a_large_state_waits_for_memory_to_move_in(server, plan, call, error):
    client, payload = server.rpc(), pattern(600 * KIB)
    request = msgpack.packb([0, 7, "echo", [payload]])
    client.call("count")
    client.send(request[:-1])
    server.expect_errors("reload failed", "could not start")
    with plan.failing(call, error, percent=10):
        wait_for(lambda: server.command("reload").returncode == 0, "a reload to get through")
        server.settle()
    client.send(request[-1:])
    assert client.result(7) == payload
    assert client.call("count") == 2


def test_a_batch_that_can_be_neither_sent_nor_kept_is_offered_again(server, plan):
    """A message that has to wait needs copies of its descriptors."""
    clients = newcomers(server)
    with plan.failing("sendmsg,fcntl", "ENOMEM", percent=60):
        for count in 2, 3, 4:
            server.reload()
            server.settle()
            expect_count(clients, count)


def test_a_worker_whose_master_dies_before_its_main_does_not_stay(start, plan, gate):
    server = start(env=plan.env)
    server.configure(modules=[module("lifecycle", on_init=gate.name)])
    with plan.failing("start", "EAGAIN", percent=100):
        server.signal(signal.SIGHUP)
        wait_for(lambda: len(process.children(server.pid)) == 4 and plan.failures, "new workers")
        server.kill(server.pid)
    gate.wait()
    wait_for(lambda: not server.processes(), "the workers to exit")


def test_a_worker_comes_back_once_it_can_be_started(server, plan):
    server.expect_errors("could not start")
    for call, error in ("fork", "EAGAIN"), ("socketpair", "EMFILE"):
        victim, = server.pids()
        with plan.failing(call, error, percent=100):
            server.kill(victim)
            client = server.rpc()
            wait_for(lambda: plan.failures >= 2, "two attempts")
        assert client.call("pid") != victim


@pytest.mark.parametrize("log_file", [None, "log"])
def test_a_full_disk_costs_only_lines_of_the_log(start, plan, log_file):
    server = start(env=plan.env, listen=["rpc", "http"], access_log=True, log_file=log_file)
    client = web.connect(server)
    for error in "short", "EINTR", "ENOSPC":
        with plan.failing("write", error, percent=100 if error == "ENOSPC" else 60):
            for number in range(10):
                client.ok(f"/plaintext?{error}-{number}")
            wait_for(lambda: plan.failures, "a line to be written")
            if error != "ENOSPC":
                server.wait_log(f"{error}-9.*\n")
    client.ok("/plaintext?afterwards")
    server.wait_log("afterwards.*\n")
    assert all(audit.LOG_LINE.match(line) for line in server.log.splitlines())
    assert server.log.count("?short-") == server.log.count("?EINTR-") == 10


def test_lines_wait_for_a_pipe_and_a_failed_reopening_keeps_the_file(start, plan, folder):
    file = folder / "ferry.log"
    server = start(env=plan.env, modules=["probe"], log_file=file)
    client = server.rpc()
    for error in "EAGAIN", "EINTR":
        with plan.failing("write to a pipe", error, percent=30):
            client.call("log", f"despite {error}")
    with plan.failing("write to a pipe", "ENOMEM", percent=100):
        client.call("log", "in vain")
    for error in "EMFILE", "ENOSPC":
        with plan.failing("open", error, percent=100):
            server.signal(signal.SIGUSR1)
            wait_for(lambda: f"stays in use: {errno_text(error)}" in file.read_text(), "the cause")
    client.call("log", "afterwards")
    wait_for(lambda: "afterwards" in file.read_text(), "the last line")
    assert re.search("(?s)despite EAGAIN.*despite EINTR.*lost 1 lines", file.read_text())
    assert server.counter("log_lines_lost") == 1
