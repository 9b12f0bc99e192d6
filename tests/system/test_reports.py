"""What the log says about crashed and stalled workers."""
import re
import subprocess
import sys
import time

import pytest

from support import process

# Attaches with PTRACE_SEIZE, which does not stop the process, until its input ends.
DEBUGGER = """
import ctypes, sys
print(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), None, None))
sys.stdin.read()
"""


def report_of(server, pid):
    """Everything that a worker logged, and that was logged about it."""
    return "\n".join(line for line in server.log.splitlines() if re.search(rf"\b{pid}\b", line))


@pytest.mark.parametrize("call, name, function", [
    (("fault", "crash"), "SIGSEGV", "fault_segv"),
    (("fault", "abort"), "SIGABRT", "probe_fault"),
    (("overflow",), "SIGSEGV", "stack_descend"),
], ids=["segv", "abort", "stack overflow"])
def test_a_crash_report_has_signal_module_method_and_symbols(start, call, name, function):
    server = start(modules=["probe"])
    [worker] = server.pids()
    server.expect_crash(worker)
    with pytest.raises(ConnectionError):
        server.rpc().call(*call)
    server.settle()
    report = report_of(server, worker)
    assert re.search(rf"(?=.*{name})(?=.*\bprobe\b)(?=.*\b{call[0]}\b)", report)
    assert re.search(rf"{function}.*(probe\.c|testing\.h):\d+", report)
    assert name in server.workers()[0]["last_crash"]


def test_a_crash_report_names_the_handler(start):
    server = start(modules=["shell"], listen=["polite"])
    [worker] = server.pids()
    server.expect_crash(worker)
    client = server.connect("polite")
    client.send(b"crash\n")
    client.wait_closed()
    server.settle()
    assert re.search(r'SIGSEGV.*"shell"', report_of(server, worker))


def test_a_tasks_crash_has_symbols_even_if_the_module_is_deleted(start, compiled, folder):
    path = folder / "probe.so"
    path.write_bytes(compiled("probe").read_bytes())
    server = start(modules=[path])
    path.unlink()
    [worker] = server.pids("task")
    server.expect_crash(worker)
    assert server.rpc().error("task_fault", "crash").code == "lost"
    report = report_of(server, worker)
    assert re.search("SIGSEGV.*task_fault", report) and "fault_segv" in report


def test_a_stalled_loop_is_skipped_and_reported_and_recovers(start, gate):
    server = start(modules=["demo", "probe"], workers=2, stall_report="300ms")
    server.expect_errors("stall", r"io\[")
    client = server.rpc()
    call_id = client.begin("fault", gate.name)
    stalled = gate.wait()
    server.wait_state(stalled, "stalled")
    assert stalled not in {server.rpc().call("pid") for _ in range(4)}
    server.wait_log(rf"\[{stalled}\].*probe_fault")
    assert re.search(r"(?=.*stall)(?=.*\bprobe\b)(?=.*\bfault\b)", report_of(server, stalled))
    gate.open()
    assert client.result(call_id) is None
    server.wait_state(stalled, "ready")


def test_a_loop_that_stays_stalled_is_replaced(start, gate):
    server = start(modules=["demo", "probe"], stall_report="200ms", stall_timeout="1s")
    server.expect_crash()
    client = server.rpc()
    client.begin("fault", gate.name)
    stalled = gate.wait()
    assert client.wait_closed() == b""
    assert server.rpc().call("pid") != stalled
    assert "stall" in server.workers()[0]["last_crash"]


def test_a_worker_under_a_debugger_is_left_alone(start, gate):
    server = start(modules=["demo", "probe"], stall_report="200ms", stall_timeout="300ms")
    [worker] = server.pids()
    with subprocess.Popen([sys.executable, "-uc", DEBUGGER, str(worker)], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as debugger:
        if int(debugger.stdout.readline()):
            pytest.skip("tracing is not allowed here")
        client = server.rpc()
        call_id = client.begin("fault", gate.name)
        server.wait_log(f"{worker} has been stalled")
        time.sleep(0.4)
        gate.open()
        assert client.result(call_id) is None
        server.wait_state(worker, "ready")


def test_a_pause_of_every_process_stalls_nobody(start, gate):
    server = start(modules=["demo", "probe"], stall_report="900ms", stall_timeout="1s")
    client = server.rpc()
    worker = client.call("pid")
    with server.frozen(server.pid), server.frozen(worker):
        call_id = client.begin("pid")
        time.sleep(1.2)
    assert client.result(call_id) == worker
    assert server.settle() and server.pids() == [worker]


def test_neither_an_idle_loop_nor_a_long_task_is_a_stall(start):
    server = start(stall_report="500ms", stall_timeout="600ms")
    pids = server.processes()
    assert server.rpc().call("work", 900) == 900
    assert all(map(process.alive, pids)) and "stall" not in server.log
