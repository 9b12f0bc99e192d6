"""The log: its formats, its file, its limits, and destinations that fail."""
import contextlib
import fcntl
import json
import os
import pty
import re
import resource
import signal
import socket

import pytest

from support import process
from support.audit import LOG_LINE
from support.build import MIB
from support.load import Load
from support.wait import wait_for

MODULES = ["demo", "probe", "noisy"]


@pytest.fixture
def file(folder):
    return folder / "ferry.log"


def wait_text(path, text):
    wait_for(lambda: path.exists() and text in path.read_text(), f"{text!r} in {path}")


def messages(text):
    """The message of each line, all of which must be whole."""
    assert text.endswith("\n")
    lines = [LOG_LINE.split(line) for line in text.splitlines()]
    assert all(len(parts) == 3 and not parts[0] for parts in lines), text[-2000:]
    return [parts[2] for parts in lines]


def say_round(client, number):
    for method in "say", "task_say":
        client.call(method, f"round {id(client)} {method} {number}", 1, 100)


def assert_every_round(said, clients, load):
    for client, rounds in zip(clients, load.rounds):
        for method in "say", "task_say":
            label = f"round {id(client)} {method} "
            assert sorted(each for each in said if each.startswith(label)) == sorted(
                f"{label}{number} 1 {'.' * 100}" for number in range(1, rounds + 1))


@pytest.mark.parametrize("to_file", [False, True], ids=["stderr", "file"])
def test_every_line_is_json_from_the_start_to_the_stop(start, file, to_file):
    server = start(modules=MODULES, log_format="json", log_file=file if to_file else None,
                   task_workers=None)
    text = 'a "quote", \\ żółw\n\x00\x1b\x9b'
    server.rpc().call("log", text)
    server.succeeds("upgrade")
    server.stop()
    written = file.read_text() if to_file else server.log
    lines = [json.loads(line) for line in written.splitlines()]
    assert all(list(line) == ["time", "level", "role", "pid", "message"] for line in lines)
    assert ("warn", "io", text) in [(x["level"], x["role"], x["message"]) for x in lines]
    assert "task_workers" in lines[0]["message"]
    assert (lines[-1]["pid"], lines[-1]["message"]) == (server.pid, "stopped")
    assert not to_file or server.log == ""


def test_a_reload_changes_the_level(start):
    server = start(modules=MODULES, log_level="warn")
    client = server.rpc()
    client.call("say", "hidden", 1, 0)
    assert server.log == ""
    server.reload(log_level="info")
    client.call("say", "shown", 1, 0)
    assert "shown" in server.log


def test_rotation_under_load_with_an_old_worker_draining_loses_nothing(start, file, gate):
    server = start(modules=MODULES, workers=2, log_file=file, log_rate=0)
    pinned, old = server.rpc(), file.with_suffix(".1")
    call = pinned.begin("task_wait", gate.name)
    busy = gate.wait()
    server.reload()
    clients = [server.rpc() for _ in range(3)]
    with Load(say_round, clients) as load:
        file.rename(old)
        load.advance(20)
        server.signal(signal.SIGUSR1)
        wait_text(file, "round")
        load.advance(20)
        assert busy in server.processes()
        assert not [pid for pid in server.processes() if str(old) in process.descriptors(pid)]
    gate.open()
    pinned.result(call)
    server.stop()
    assert "past the gate" in messages(file.read_text())
    assert_every_round(messages(old.read_text()) + messages(file.read_text()), clients, load)


def test_no_line_is_lost_in_an_upgrade(start, file):
    server = start(modules=MODULES, log_file=file, log_rate=0)
    clients = [server.rpc() for _ in range(2)]
    with Load(say_round, clients) as load:
        server.succeeds("upgrade")
        load.advance()
    server.stop()
    assert_every_round(messages(file.read_text()), clients, load)


def test_a_reload_reopens_the_file_and_a_failure_keeps_the_old_one(start, file):
    server = start(modules=MODULES, log_file=file)
    old = file.rename(file.with_suffix(".1"))
    file.mkdir()
    server.signal(signal.SIGUSR1)
    wait_text(old, f"cannot reopen the log file {file}")
    file.rmdir()
    server.reload()
    assert "reload: generation 2" in file.read_text()
    assert not file.stat().st_mode & 0o027


def test_a_failed_start_is_told_on_stderr_too(prepare, file, folder):
    assert "cannot open the log file" in prepare(log_file=folder / "none/log").start_fails()
    assert "nonesuch" in prepare(log_file=file, listen=["nonesuch"]).start_fails()
    assert "nonesuch" in file.read_text()


def test_last_words_reach_the_file_before_the_masters_report(start, file):
    server = start(modules=MODULES, log_file=file, log_rate=1)
    server.rpc().begin("fault", "crash")
    wait_text(file, "was killed by SIGSEGV")
    assert re.search("crashed with SIGSEGV.*#0 .*#2 .*was killed by", file.read_text(), re.S)


def test_workers_that_outlive_the_master_log_to_stderr(start, file):
    server = start(modules=MODULES, log_file=file)
    with server.frozen(server.pids()[0]):
        server.kill(server.pid)
    server.wait_log(r"io\[\d+\]: goodbye")


def test_a_module_that_floods_is_limited_and_its_warnings_still_arrive(start):
    server = start(modules=MODULES, log_rate=10)
    client = server.rpc()
    client.call("say", "flood", 100000, 0)
    client.call("log", "important")
    written = server.log.count("]: flood ")
    assert 10 <= written <= 10 * (server.status()["uptime_ms"] // 1000 + 2)
    assert server.counter("log_lines_limited") == 100000 - written
    assert "over log_rate" in server.log and "important" in server.log


@pytest.fixture(params=["pipe", "socket", "terminal"])
def ends(request):
    """The reading and the writing end of something that can be a stderr."""
    make = {"pipe": os.pipe, "terminal": pty.openpty,
            "socket": lambda: [end.detach() for end in socket.socketpair()]}[request.param]
    reader, writer = make()
    os.set_blocking(reader, False)
    with open(reader, "rb", 0) as reading, open(writer, "wb", 0) as writing:
        yield reading, writing


def read_waiting(reader):
    return b"".join(iter(lambda: reader.read(MIB) or b"", b"")).decode().replace("\r", "")


def test_a_reader_that_stops_or_goes_costs_only_lines(start, ends):
    reader, writer = ends
    server = start(modules=MODULES, log_rate=0, popen={"stderr": writer})
    client, text = server.rpc(), ""
    client.call("say", "flood", 2000, 1000)
    lost = server.counter("log_lines_lost")
    assert 0 < lost < 2000

    def recovered():
        nonlocal text
        text += read_waiting(reader)
        client.call("say", "again", 1, 0)
        return "again 1 \n" in text

    wait_for(recovered, "the log to recover")
    assert len(re.findall(r"]: flood \d+ \.{1000}$", text, re.M)) == 2000 - lost
    assert sum(map(int, re.findall(r"^\S+ warn  io\S+ lost (\d+) lines", text, re.M))) >= lost

    client.call("task_say", "flood", 2000, 1000)
    server.reload()
    reader.close()
    server.reload()
    assert client.call("work", 0) == 0


def test_the_starters_own_end_of_a_pipe_still_blocks(start):
    reader, writer = os.pipe()
    with open(reader), open(writer, "w"):
        start(popen={"stderr": writer})
        assert not fcntl.fcntl(writer, fcntl.F_GETFL) & os.O_NONBLOCK


@contextlib.contextmanager
def room_for(pid, size):
    """As if the disk were full once the process's files have that size."""
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, before[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


def test_a_full_disk_costs_only_lines_and_the_next_starts_afresh(start, file):
    server = start(modules=MODULES, log_file=file)
    client = server.rpc()
    with room_for(server.pid, file.stat().st_size + 10):
        client.call("say", "unlucky", 50, 0)
        server.wait_counter("log_lines_lost", 50)
    client.call("say", "again", 1, 0)
    wait_text(file, "again")
    *_, cut, notice, again = file.read_text().splitlines(keepends=True)
    assert len(cut) == 11
    assert messages(notice + again) == ["lost 50 lines that the log's destination did not take",
                                        "again 1 "]


def test_a_stopped_master_stops_no_worker_that_logs(start, file):
    server = start(modules=MODULES, log_file=file, log_rate=0)
    client = server.rpc()
    client.call("pid")
    with server.frozen(server.pid):
        client.call("say", "flood", 2000, 1000)
    lost = server.counter("log_lines_lost")
    server.stop()
    assert lost and sum("flood" in each for each in messages(file.read_text())) == 2000 - lost
