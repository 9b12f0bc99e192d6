"""Starting, respawning and stopping."""
import os
import re
import signal
import socket
import stat
from pathlib import Path

import pytest

from support import process, web
from support.client import address
from support.load import Load, count_up
from support.namespace import AS_PID_1, after, needs_namespaces
from support.server import module
from support.wait import wait_for


def with_cpu_quota(cpus):
    """A prefix that covers the cgroup tree with a mock, for the server's eyes only."""
    tree = re.search(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.M)
    if not tree:
        pytest.skip("cgroup2 is not mounted")
    return after(f"mount -t tmpfs none {tree[1]}",
                 f"echo {int(cpus * 100000)} 100000 > {tree[1]}/cpu.max")


def test_status_lists_the_real_processes(start):
    server = start(workers=2, task_workers=3)
    server.rpc().call("pid")
    status = server.wait_connections(1)
    assert (status["pid"], status["generation"]) == (server.pid, 1)
    assert sorted(each["role"] for each in status["workers"]) == ["io"] * 2 + ["task"] * 3
    assert {each["pid"] for each in status["workers"]} == set(process.children(server.pid))


@pytest.mark.parametrize("faults, cause", [
    ({"on_init": "fail"}, "no licence at init"),
    ({"on_start": "fail"}, "no database at start"),
    ({"on_task_start": "fail"}, "no database at start"),
    ({"on_start": "crash"}, "SIGSEGV"),
    ({"on_start": "exit"}, r"status 3\b"),
], ids=["init", "start", "task start", "crash", "exit"])
def test_a_worker_that_cannot_start_fails_the_server_with_no_respawn(prepare, faults, cause):
    log = prepare(modules=[module("lifecycle", **faults)]).start_fails()
    assert re.search(cause, log)
    assert log.count("hook: start first") <= 2


def test_a_failed_start_gives_its_reason_once(prepare):
    server = prepare(modules=[module("lifecycle", on_init="fail")], workers=4, task_workers=4)
    assert server.start_fails().count("no licence at init") == 1


def test_a_start_that_hangs_fails_at_the_deadline(prepare, gate):
    server = prepare(modules=[module("lifecycle", on_init=gate.name)], start_timeout="300ms")
    assert "start_timeout" in server.start_fails()
    assert "start_timeout" in server.check().output


def test_a_module_that_is_no_regular_file_is_refused(prepare, folder):
    (folder / "folder.so").mkdir()
    os.mkfifo(folder / "pipe.so")
    for name in "folder.so", "pipe.so":
        output = prepare(modules=[folder / name]).check().output
        assert f"{name}: it is not a regular file" in output


def test_a_worker_that_registers_other_things_than_its_generation_is_not_used(start, gate):
    server = start(modules=["demo", module("lifecycle", register_gate=gate.name)])
    gate.open()
    server.expect_crash()
    server.kill(*server.pids("task"))
    server.wait_log("registered other things than the rest of its generation")
    server.reload()
    assert server.rpc().call("work", 0) == 0


def test_a_crashed_worker_loses_only_its_own_connections_and_comes_back(start):
    server = start(workers=2)
    (doomed, victim), (spared, survivor) = server.rpc_by_worker().items()
    assert survivor.call("count") == 1
    server.kill(doomed)
    assert victim.wait_closed() == b""
    assert survivor.call("count") == 2
    server.settle()
    restarts = {each["pid"]: each["restarts"] for each in server.workers()}
    assert restarts.pop(spared) == 0 and list(restarts.values()) == [1]
    assert set(server.rpc_by_worker()) == {spared, *restarts}


def test_a_crash_loop_backs_off_and_stop_still_works(start, gate):
    server = start(modules=[module("lifecycle", crash_gate=gate.name)])
    server.expect_crash()
    gate.open()
    status = server.wait_status(lambda status: any(
        each["state"] == "backoff" and each["restarts"] >= 2 for each in status["workers"]),
        "back-off")
    [worker] = [each for each in status["workers"] if each["role"] == "io"]
    assert worker["pid"] == 0 and "SIGSEGV" in worker["last_crash"]
    server.exit_status = server.stop()  # a worker may be crashing just then
    assert server.exit_status >= 0


def test_counters_outlive_workers(server):
    for _ in range(5):
        server.rpc().call("pid")
    before = server.status()["counters"]
    server.kill(*server.pids())
    after = server.settle()["counters"]
    assert after["calls"] == before["calls"] == 5
    assert after["worker_crashes"] == 1


def test_a_failed_reload_is_no_crash_and_a_new_generation_starts_afresh(start):
    server = start(modules=["demo"], workers=2)
    server.kill(server.pids()[0])
    server.settle()
    server.expect_crash()
    for fault in "fail", "crash":
        server.reload_fails(modules=[module("lifecycle", on_start=fault)])
        assert sorted(each["restarts"] for each in server.settle()["workers"]) == [0, 0, 1]
    server.reload(modules=["demo"])
    status = server.settle()
    assert (status["counters"]["worker_crashes"], status["counters"]["reloads_failed"]) == (1, 2)
    assert {(each["restarts"], each["last_crash"]) for each in status["workers"]} == {(0, None)}


def test_a_stop_before_the_workers_are_ready_is_clean(prepare, gate):
    server = prepare(modules=[module("lifecycle", on_init=gate.name)]).launch()
    gate.wait(2)
    assert server.stop() == 0


def test_workers_exit_when_the_master_is_killed_and_a_new_server_binds(start, gate):
    server = start(modules=["demo", "probe"], workers=2)
    url = server.url()
    server.rpc().begin("task_fault", gate.name)
    gate.wait()
    with pytest.raises(ConnectionError), Load(count_up, [server.rpc() for _ in range(4)]) as load:
        server.kill(server.pid)
        load.advance(10**9)
    server.expect_errors("abandoning 1 connections and 1 tasks")
    wait_for(lambda: not server.processes(), "the workers to exit")
    server.configure(listen=[url])
    server.exit_status = 0
    assert server.start().rpc().call("add", 1, 2) == 3


@pytest.mark.parametrize("hook", ["on_init", "on_start"])
def test_workers_exit_when_the_master_is_killed_in_a_reload(start, gate, hook):
    server = start(workers=2)
    url = server.url()
    server.configure(modules=["demo", module("lifecycle", **{hook: gate.name})])
    with pytest.raises(ConnectionError), Load(count_up, [server.rpc() for _ in range(4)]) as load:
        server.signal(signal.SIGHUP)
        gate.wait()
        server.kill(server.pid)
        gate.open()
        load.advance(10**9)
    wait_for(lambda: not server.processes(), "the workers to exit")
    server.configure(listen=[url])
    server.exit_status = 0
    assert server.start().rpc().call("add", 1, 2) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_a_signal_to_the_whole_group_finishes_accepted_work(start, gate, number):
    server = start(modules=["tasks", "lifecycle"])
    idle, client = server.rpc(), server.rpc()
    ids = client.begin_all(("await", ["task", "raise", gate.name, n]) for n in range(3))
    gate.wait()
    os.killpg(server.pid, number)
    assert idle.read_to_end() == b""
    with pytest.raises(ConnectionError):
        server.rpc().call("await", ["value", 1])
    gate.open()
    assert [client.result(each) for each in ids] == [0, 1, 2]
    assert client.read_to_end() == b""
    assert server.wait_exit() == 0
    assert server.log.count("hook: start first") == 2


def test_sigterm_to_the_group_answers_a_task_and_closes_websockets(start, gate):
    server = start(modules=["demo", "noisy"], listen=["rpc", "http"])
    client, websocket = server.rpc(), web.connect(server).open_socket("/ws/echo")
    call = client.begin("task_wait", gate.name)
    gate.wait()
    os.killpg(server.pid, signal.SIGTERM)
    websocket.expect_close(1001)
    gate.open()
    assert client.result(call) is None
    server.close_clients()
    assert server.wait_exit() == 0
    assert server.log.count("goodbye") == 2


def test_stop_finishes_tasks_that_nobody_waits_for(start, gate, folder):
    server = start(modules=["tasks"])
    client = server.rpc()
    client.call("post", "raise", gate.name)
    client.call("post", "note", str(folder / "notes"), 7)
    server.signal(signal.SIGTERM)
    assert client.read_to_end() == b""
    gate.open()
    assert server.wait_exit() == 0
    assert (folder / "notes").read_text() == "7\n"


def test_work_abandoned_at_the_stop_deadline_is_logged_and_fails_the_exit(start, gate):
    server = start(modules=["probe"], stop_timeout="300ms")
    server.rpc().begin("task_fault", gate.name)
    server.expect_crash(gate.wait())
    server.exit_status = server.stop()
    assert server.exit_status > 0
    server.wait_log("abandon")


def test_a_second_interrupt_stops_at_once(start, gate):
    server = start(modules=["probe"], stop_timeout="10m", task_timeout="10m")
    server.rpc().begin("task_fault", gate.name)
    gate.wait()
    server.signal(signal.SIGINT)
    server.wait_status(lambda status: status["state"] == "stopping", "the stop to begin")
    server.signal(signal.SIGINT)
    server.expect_errors("abandon", "stopped at once")
    server.exit_status = server.wait_exit()
    assert server.exit_status > 0


@needs_namespaces
def test_as_pid_1_orphans_are_reaped_and_are_no_crashes(prepare, gate):
    server = prepare(modules=["probe"], prefix=AS_PID_1).launch()
    wait_for(lambda: server.command("status").returncode == 0, "a start")
    server.wait_status(lambda status: status["state"] == "running", "the workers")
    client = server.rpc()
    for code in 0, 1, 3, 139:
        client.call("orphan", gate.name, code)
    gate.wait(4)
    [master] = process.children(server.pid)
    assert len(process.children(master)) == 6
    gate.open()
    wait_for(lambda: len(process.children(master)) == 2, "the orphans to be reaped")
    assert server.counter("worker_crashes") == 0
    server.signal(signal.SIGTERM, master)
    assert server.wait_exit() == 0


@needs_namespaces
@pytest.mark.parametrize("quota, workers", [(0.5, 1), (2, 2)])
def test_worker_counts_follow_the_cpu_quota(start, quota, workers):
    cpus = len(os.sched_getaffinity(0))
    server = start(workers=None, task_workers=None, prefix=with_cpu_quota(quota))
    assert (len(server.pids()), len(server.pids("task"))) == (min(workers, cpus), 2)
    assert ("quota" if quota < cpus else "CPU") in server.log


def test_worker_counts_follow_the_affinity_mask(start):
    server = start(workers=None, prefix=["taskset", "-c", str(min(os.sched_getaffinity(0)))])
    assert len(server.pids()) == 1
    assert "affinity" in server.log


def test_a_leftover_unix_socket_is_replaced(start, folder):
    with socket.socket(socket.AF_UNIX) as leftover:
        leftover.bind(str(folder / "socket"))
    server = start(listen=[f"rpc+unix://{folder}/socket"])
    assert server.rpc("rpc+unix").call("add", 1, 2) == 3
    server.stop()
    assert not (folder / "socket").exists() and not server.control.exists()


@pytest.mark.parametrize("scheme", ["rpc", "rpc+unix"])
def test_a_live_servers_address_is_left_to_it(start, prepare, scheme):
    first = start(listen=[scheme])
    url = first.url(scheme)
    _, where = address(url)
    assert str(where if "unix" in scheme else where[1]) in prepare(listen=[url]).start_fails()
    assert first.rpc(scheme).call("add", 1, 2) == 3


def test_a_live_servers_control_socket_is_left_to_it(server, prepare):
    second = prepare()
    second.control = server.control
    assert str(server.control) in second.start_fails()
    assert server.status()["pid"] == server.pid


def test_a_regular_file_is_not_replaced_by_a_socket(prepare, folder):
    file = folder / "precious"
    file.write_text("kept")
    assert str(file) in prepare(listen=[f"rpc+unix://{file}"]).start_fails()
    server = prepare()
    server.control = file
    assert str(file) in server.start_fails()
    assert file.read_text() == "kept"


def test_the_control_socket_is_private_whatever_the_umask(start):
    server = start(prefix=["sh", "-c", 'umask 0 && exec "$@"', "sh"])
    assert stat.S_IMODE(server.control.stat().st_mode) & 0o077 == 0


def test_nonsense_on_the_control_socket_harms_nothing(server):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as silent:
        silent.connect(str(server.control))
        for nonsense in b"\xc1", b"status\n", b"\xff" * 1000, bytes(64):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as confused:
                confused.connect(str(server.control))
                confused.send(nonsense)
        assert server.status()["pid"] == server.pid


def test_it_runs_with_its_standard_input_and_output_closed(start):
    server = start(prefix=["sh", "-c", 'exec "$@" <&- >&-', "sh"])
    assert server.rpc().call("work", 0) == 0
