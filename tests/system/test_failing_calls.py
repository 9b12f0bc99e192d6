"""System calls that fail, on the paths of accepting, moving, taking snapshots and logging."""
import contextlib
import errno
import mmap
import os
import struct

import msgpack
import pytest

from support import audit, web
from support.build import KIB, module_path
from support.client import pattern
from support.load import background
from support.wait import PATIENCE, wait_for


class Plan:
    """Tells modules/failing.c what is to fail."""

    def __init__(self, path):
        path.write_bytes(bytes(mmap.PAGESIZE))
        with path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        self.env = {"LD_PRELOAD": str(module_path("failing")), "FAILING_PLAN": str(path),
                    "ASAN_OPTIONS": "verify_asan_link_order=0"}

    @property
    def failures(self):
        return struct.unpack_from("I", self._memory, 8)[0]

    @contextlib.contextmanager
    def failing(self, call, error, percent=50, only_master=False):
        """`error` is a name from errno.h, or "short"."""
        code = -1 if error == "short" else getattr(errno, error)
        struct.pack_into("IIiI32s", self._memory, 4, 0, 0, code, only_master, call.encode())
        self._memory[0] = percent
        try:
            yield
        finally:
            self._memory[0] = 0
        assert self.failures, f"no {call} has failed"


@pytest.fixture
def plan(folder):
    return Plan(folder / "plan")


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
    ("accept4", "EMFILE ENFILE ENOMEM ENOBUFS EAGAIN EINTR ECONNABORTED"),
    ("sendmsg", "ETOOMANYREFS ENOMEM ENOBUFS EAGAIN EINTR"),
    ("recvmsg", "ENOMEM EINTR")])
def test_no_new_connection_is_lost(server, plan, call, errors):
    for error in errors.split():
        with plan.failing(call, error):
            newcomers(server)


def test_a_lone_tls_client_is_not_forgotten_when_its_hand_over_fails(server, plan):
    with plan.failing("recvmsg", "ENOMEM", only_master=True):
        for _ in range(12):
            assert server.rpc("rpc+tls").call("count") == 1


def test_connections_wait_while_nothing_can_be_accepted(server, plan):
    with plan.failing("accept4", "EMFILE", percent=100):
        client = server.rpc()
        call = client.begin("add", 1, 2)
        server.wait_log("cannot accept: Too many open files")
    assert client.result(call) == 3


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
    ("sendmsg", "EINTR"), ("recvmsg", "ENOMEM"), ("recvmsg", "EINTR"), ("write", "short"),
    ("write", "EINTR"), ("read", "short"), ("read", "EINTR")])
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
             ("fork", "ENOMEM")]
    if command == "reload":  # a new master needs one too, and finds the one that the old has freed
        cases.append(("eventfd", "EMFILE"))
    for count, (call, error) in enumerate(cases, 2):
        with plan.failing(call, error, percent=100, only_master=True):
            assert errno_text(error) in server.fails(command), call
        assert server.settle()["generation"] == 1
        expect_count(clients, count)
    server.succeeds(command)
    expect_count(clients, len(cases) + 2)


def errno_text(name):
    return os.strerror(getattr(errno, name))


def test_a_large_state_waits_for_memory_to_move_in(server, plan):
    client, payload = server.rpc(), pattern(600 * KIB)
    request = msgpack.packb([0, 7, "echo", [payload]])
    client.call("count")
    client.send(request[:-1])
    server.expect_errors("reload failed")
    with plan.failing("memfd_create", "ENOMEM", percent=20):
        wait_for(lambda: server.command("reload").returncode == 0, "a reload to get through")
        server.settle()
    client.send(request[-1:])
    assert client.result(7) == payload
    assert client.call("count") == 2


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
