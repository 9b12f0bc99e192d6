"""Running as a service: systemd's notifications and sockets, and giving up root."""
import fcntl
import grp
import os
import pwd
import random
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support import process, tls
from support.build import ROOT
from support.client import Rpc
from support.load import Load, count_up
from support.namespace import needs_root
from support.server import NOBODY, module
from support.wait import PATIENCE, wait_for

NOBODY_NAME = pwd.getpwuid(NOBODY).pw_name


class Systemd:
    """The receiving end of $NOTIFY_SOCKET."""

    def __init__(self, name):
        self.env = {"NOTIFY_SOCKET": name}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.socket.settimeout(PATIENCE)
        self.socket.bind(re.sub("^@", "\0", name))

    def hear(self, server):
        """The next message's fields. It must come from the master."""
        text, [(_, _, sender)], _, _ = self.socket.recvmsg(4096, 64)
        assert memoryview(sender).cast("i")[0] == server.pid
        return dict(line.split("=", 1) for line in text.decode().splitlines())

    def expect_silence(self):
        self.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            self.socket.recv(1)
        self.socket.settimeout(PATIENCE)


@pytest.fixture
def systemd(request, folder):
    listener = Systemd(f"{getattr(request, 'param', '')}{folder}/notify")
    with listener.socket:
        yield listener


def environment(pid):
    return Path(f"/proc/{pid}/environ").read_text()


@pytest.mark.parametrize("systemd", ["", "@"], ids=["path", "abstract"], indirect=True)
def test_systemd_hears_of_the_start_each_reload_and_the_stop(prepare, systemd, gate):
    server = prepare(modules=[module("lifecycle", on_start=gate.name)], env=systemd.env).launch()
    assert "NOTIFY_SOCKET" not in environment(gate.wait())
    systemd.expect_silence()
    gate.open()
    assert systemd.hear(server) == {"READY": "1", "STATUS": "ready: 1 I/O and 1 task workers"}

    def status_after(action):
        began = time.monotonic_ns() // 1000
        action()
        reloading, ready = systemd.hear(server), systemd.hear(server)
        assert reloading["RELOADING"] == ready["READY"] == "1" and len(ready) == 2
        assert began <= int(reloading["MONOTONIC_USEC"]) <= time.monotonic_ns() // 1000
        return ready["STATUS"]

    assert "generation 2" in status_after(lambda: server.signal(signal.SIGHUP))
    assert "generation 3" in status_after(lambda: server.succeeds("upgrade"))
    assert "failed" in status_after(lambda: server.reload_fails(modules=["no\nSTOPPING=1.so"]))
    server.stop()
    assert systemd.hear(server) == {"STOPPING": "1"}


def test_a_failed_start_is_never_ready(prepare, systemd):
    server = prepare(listen=["nonesuch"], env=systemd.env)
    server.start_fails()
    assert systemd.hear(server) == {"STOPPING": "1"}
    systemd.expect_silence()


def test_readiness_waits_for_room_in_systemds_queue_and_serving_does_not(start, systemd):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as other:
        with pytest.raises(BlockingIOError):
            while True:
                other.sendto(b"other", systemd.env["NOTIFY_SOCKET"])
        assert start(env=systemd.env).rpc().call("add", 1, 2) == 3
        wait_for(lambda: systemd.socket.recv(64).startswith(b"READY=1"), "readiness")


def activated(*sockets, pid="$$"):
    """The options that start a server as a socket unit does."""
    copies = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 100) for each in sockets]
    moves = " ".join(f"{3 + index}<&{copy} {copy}<&-" for index, copy in enumerate(copies))
    script = f'LISTEN_PID={pid} LISTEN_FDS={len(copies)} exec "$@" {moves}'
    return copies, {"prefix": ["bash", "-c", script, "bash"], "popen": {"pass_fds": copies}}


@pytest.fixture
def unit(folder):
    """Sockets that a socket unit has bound: their URLs, and the options that pass them."""
    with (socket.create_server(("127.0.0.1", 0)) as tcp,
          socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as unix):
        copies, options = activated(tcp, unix)
        yield [f"rpc://127.0.0.1:{tcp.getsockname()[1]}", f"rpc+unix://{folder}/socket"], options
        for copy in copies:
            os.close(copy)


def test_systemds_sockets_serve_through_upgrades_and_restarts(start, unit):
    urls, options = unit
    with Rpc(urls[0]) as early:
        call = early.begin("count")
        server = start(listen=urls[::-1], **options)
        assert early.result(call) == 1
        server.succeeds("upgrade")
        assert early.call("count") == 2
    assert server.rpc("rpc+unix").call("add", 1, 2) == 3
    server.settle()
    [task_worker] = server.pids("task")
    assert "LISTEN_" not in environment(task_worker)
    assert "socket:TCP" not in process.descriptors(task_worker)
    assert "systemd" not in server.log
    server.stop()

    with Rpc(urls[0]) as tcp, Rpc(urls[1]) as unix:
        start(listen=urls, **options)
        assert tcp.call("count") == unix.call("count") == 1


def test_a_socket_that_no_listener_names_is_reported_and_kept_for_a_reload(start, unit):
    urls, options = unit
    server = start(listen=urls[1:], **options)
    server.kept_descriptors = 2
    assert f"systemd passed a socket on {urls[0].removeprefix('rpc://')}," in server.log
    server.succeeds("upgrade")
    for listen in urls, urls[1:], urls:
        server.reload(listen=listen)
    assert server.rpc().call("add", 1, 2) == 3


def test_what_systemd_passes_by_mistake_is_reported_and_harmless(start):
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        [copy], options = activated(datagrams)
        server = start(env={"NOTIFY_SOCKET": "relative/path"}, **options)
        os.close(copy)
    assert "descriptor 3 from systemd is not a listening socket" in server.log
    assert "$NOTIFY_SOCKET is not a Unix socket's address" in server.log
    assert server.rpc().call("add", 1, 2) == 3


def test_sockets_meant_for_another_process_are_not_taken(prepare):
    with socket.create_server(("127.0.0.1", 0)) as tcp:
        [copy], options = activated(tcp, pid=1)
        server = prepare(listen=[f"rpc://127.0.0.1:{tcp.getsockname()[1]}"], **options)
        assert "in use" in server.start_fails()
        os.close(copy)


def test_the_units_commands_run_and_reload_a_server(prepare):
    unit = dict(re.findall(r"^(\w+)=(.*)", (ROOT / "scripts/packaging/ferry.service").read_text(),
                           re.M))
    server = prepare().start()
    for key, command in ("ExecStart", "check"), ("ExecReload", "reload"):
        *words, flag, control = unit[key].split()[2:]
        assert (flag, control) == ("--control", f"/run/{unit['RuntimeDirectory']}/control")
        server.succeeds(command, *(server.config_path if "/" in word else word for word in words))


def ids(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return [{int(each, 16 if name == "CapPrm" else 10)
             for each in re.search(rf"^{name}:(.*)", status, re.M)[1].split()}
            for name in ("Uid", "Gid", "Groups", "CapPrm")]


@needs_root
def test_workers_give_up_root_and_every_deploy_still_works(start, folder):
    secrets = folder / "secrets"
    secrets.mkdir(0o700)
    keys = {name: shutil.copy(path, secrets) for name, path in tls.localhost().settings.items()}
    server = start(user=NOBODY_NAME, modules=["demo", "probe"], listen=["rpc", "rpc+tls"],
                   log_file=secrets / "log", **keys)
    group = pwd.getpwuid(NOBODY).pw_gid
    low_port = f"frames://127.{random.randrange(1, 255)}.{random.randrange(256)}.1:81"
    with Load(count_up, [server.rpc(), server.rpc("rpc+tls")]) as load:
        server.succeeds("upgrade")
        server.reload(listen=["rpc", "rpc+tls", low_port])
        server.succeeds("rollback")
        load.advance()
    server.close_clients()
    server.settle()
    server.rpc().begin("fault", "crash")
    wait_for(lambda: "probe_fault" in (secrets / "log").read_text(), "a backtrace")
    server.wait_counter("worker_crashes")
    server.close_clients()
    for worker in server.settle()["workers"]:
        assert ids(worker["pid"]) == [{NOBODY}, {group}, {group}, {0}]
        open_to_peers = os.stat(f"/proc/{worker['pid']}/mem").st_uid == NOBODY
        assert open_to_peers == (worker["role"] != "tls")


@needs_root
def test_a_stuck_worker_of_another_user_does_not_outlive_the_master(start, gate):
    server = start(user=f"54321:{grp.getgrgid(NOBODY).gr_name}", modules=["probe"])
    server.rpc().begin("fault", gate.name)
    worker = gate.wait()
    assert ids(worker)[:3] == [{54321}, {NOBODY}, set()]
    server.kill(server.pid)
    process.wait_gone(worker)


@pytest.mark.parametrize("user, cause", [
    ("nonesuch", 'no user "nonesuch"'),
    ("root:nonesuch", 'no group "nonesuch"'),
    ("54321", "give its group too"),
    ("4294967295:1", "no user"),
    ("root", "only root can"),
])
def test_a_user_that_cannot_be_had_fails_the_start(prepare, user, cause):
    assert cause in prepare(user=user, unprivileged=True).start_fails()


@needs_root
def test_root_commands_a_server_whose_folder_root_has_granted(start):
    server = start(unprivileged=True, user=NOBODY_NAME)
    subprocess.run([server.binary, "reload", "--control", server.control], check=True)
    assert server.generation() == 2
