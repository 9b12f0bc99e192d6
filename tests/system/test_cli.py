"""The command line, against real servers and against scripted peers for what no real one does."""
import concurrent.futures
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import termios
import sys

import msgpack
import pytest

from support import process
from support.audit import SANITIZER_REPORT
from support.build import FERRY, ROOT, compile_shared
from support.server import NOBODY, module
from support.wait import PATIENCE

STATUS, STOP, RELOAD, ROLLBACK, UPGRADE, ANSWER = range(1, 7)
COMMANDS = "run check reload rollback upgrade stop status top call new help version".split()


def ferry(*args, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    result = subprocess.run([FERRY, *args], text=True, timeout=PATIENCE, **options)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def output(*args, **options):
    result = ferry(*args, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def complaint(status, *args, **options):
    result = ferry(*args, **options)
    assert (result.returncode, result.stdout or "") == (status, ""), result.stderr
    return result.stderr


def listening(path, kind):
    listener = socket.socket(socket.AF_UNIX, kind)
    listener.settimeout(PATIENCE)
    listener.bind(str(path))
    listener.listen()
    return listener


@contextlib.contextmanager
def scripted(path, kind, *replies):
    """Takes one request, sends the replies and hangs up. Yields the request's future."""
    def serve():
        with listener.accept()[0] as client:
            request = client.recv(65536)
            for reply in replies:
                client.sendall(reply)
            return request

    with listening(path, kind) as listener, concurrent.futures.ThreadPoolExecutor() as pool:
        request = pool.submit(serve)
        yield request
        request.result()
    path.unlink()


def answer(succeeded, text):
    return bytes([ANSWER, 0]) + msgpack.packb(succeeded) + msgpack.packb(text)


def master(path, *replies):
    return scripted(path, socket.SOCK_SEQPACKET, *replies)


def peer(path, *replies):
    return scripted(path, socket.SOCK_STREAM, *replies)


@pytest.fixture
def path(folder):
    return folder / "socket"


@pytest.fixture
def url(path):
    return f"rpc+unix://{path}"


# Usage

def test_help_lists_every_command():
    overview = output("--help")
    assert re.findall(r"^  ([a-z]+)  ", overview, re.M) == COMMANDS
    assert overview == output("help") == output("-h") == complaint(2)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_help_and_its_flags_are_documented(command):
    text = output(command, "--help")
    assert text.startswith(f"Usage: ferry {command}") and text == output("help", command)
    page = (ROOT / "docs/commands.md").read_text()
    for word in f"ferry {command}", *re.findall(r"^  (--[a-z-]+)", text, re.M):
        assert f"`{word}" in page


def test_the_version_is_the_projects():
    version = re.search(r"project\(ferry VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert output("--version") == f"ferry {version}\n"


@pytest.mark.parametrize("words, message", [
    ("relaod", 'unknown command "relaod"; did you mean "reload"?'),
    ("start", 'did you mean "run"?'),
    ("--verison", 'did you mean "--version"?'),
    ("--config x run", 'expected a command before "--config"'),
    ("help setings", 'did you mean "settings"?'),
    ("help run check", 'unexpected argument "check"'),
    ("top --control PATH --timeout 5", "--timeout: expected a time with its unit"),
    ("call URL echo -- --timeout", "argument 1 is not JSON"),
    ("call URL echo [-1e999]", "too large for a float"),
    ("run", "nothing to listen on"),
    ("run --worker 2", 'unknown flag "--worker"; did you mean "--workers"?'),
    ("run -config=x", 'unknown flag "-config"; did you mean "--config"?'),
    ("run ferry.yaml", 'unexpected argument "ferry.yaml"'),
    ("run --workers", "--workers needs a value"),
    ("run --module --watch", "--module needs a value"),
    ("check --workers=-1", '--workers: expected a whole number, not "-1"'),
    ("status --control PATH --jsn", 'did you mean "--json"?'),
    ("stop --control PATH --force", 'unknown flag "--force"'),
    ("reload --control PATH --force=no", "--force takes no value"),
    ("reload --control PATH --timeout 5", "--timeout: expected a time with its unit"),
    ("call URL", "needs a URL and a method"),
    ("call 7000 add", "must start with a pipeline"),
    ("call URL echo 1 hello", """argument 2 is not JSON; to send a string, write '"hello"'"""),
    ("call URL echo {a:1}", "quote it for the shell"),
    ("call URL echo 1,2", "not JSON"),
    ("call URL echo 18446744073709551616", "does not fit in 64 bits"),
    ("call URL echo [-9223372036854775809]", "does not fit in 64 bits"),
    (r'call URL echo {"a\u0000":1}', "has a key with"),
])
def test_misuse_is_explained(path, url, words, message):
    words = [{"PATH": path, "URL": url}.get(word, word) for word in words.split()]
    assert message in complaint(2, *words)


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        assert "cannot write the output" in complaint(1, "--version", stdout=full)


# The control socket

@pytest.mark.parametrize("command, kind", [("reload", RELOAD), ("rollback", ROLLBACK),
                                           ("upgrade", UPGRADE)])
def test_a_deploy_prints_its_outcome(path, command, kind):
    with master(path, answer(True, "moved 3")) as request:
        assert output(command, "--control", path) == "moved 3\n"
    assert request.result() == bytes([kind, 0]) + msgpack.packb(False)
    with master(path, answer(False, "no good")) as request:
        assert complaint(1, command, f"--control={path}", "--force") == "ferry: no good\n"
    assert request.result() == bytes([kind, 0]) + msgpack.packb(True)


def test_the_control_socket_comes_from_a_file_whatever_else_is_wrong_in_it(folder, path):
    (folder / "ferry.yaml").write_text("workers: ${UNSET}\nnonsense: 1\ncontrol: socket\n")
    with master(path, answer(True, "done")):
        assert output("reload", "--config", folder / "ferry.yaml") == "done\n"


def test_a_path_with_no_server_is_named(path):
    assert f"no server is running on {path}" in complaint(1, "status", "--control", path)
    with listening(path, socket.SOCK_STREAM):
        assert "is not a control socket" in complaint(1, "status", "--control", path)
    assert "no server is running" in complaint(1, "stop", "--control", path)


def test_a_server_that_does_not_answer_is_a_failure(path):
    with master(path):
        assert "went away without answering" in complaint(1, "reload", "--control", path)
    with master(path, bytes([ANSWER, 0, 1])):
        assert "malformed" in complaint(1, "reload", "--control", path)
    with listening(path, socket.SOCK_SEQPACKET):
        assert "took too long" in complaint(1, "reload", "--control", path, "--timeout", "50ms")


@contextlib.contextmanager
def lingering_master(path, **options):
    """A process that answers every command, and lives until its input is closed."""
    script = f"""if True:
        import select, socket, sys
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind({str(path)!r})
        listener.listen()
        print(flush=True)
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as client:
                if request := client.recv(64):
                    client.send({answer(True, "stopped")!r})
                print(request.hex(), flush=True)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, text=True,
                          stdout=subprocess.PIPE, cwd=path.parent, **options) as child:
        child.stdout.readline()
        yield child


def test_stop_waits_until_the_master_is_a_zombie(path):
    with lingering_master(path) as child:
        assert "took too long" in complaint(1, "stop", "--control", path, "--timeout", "200ms")
    path.unlink()
    with lingering_master(path) as child, concurrent.futures.ThreadPoolExecutor() as pool:
        stopping = pool.submit(output, "stop", "--control", path)
        assert child.stdout.readline() == bytes([STOP, 0]).hex() + "\n"
        child.stdin.close()
        assert stopping.result() == "stopped\n"
        assert process.state(child.pid) == "Z"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
def test_another_users_socket_is_sent_nothing(folder, path):
    os.chown(folder, NOBODY, NOBODY)
    with lingering_master(path, user=NOBODY) as child:
        assert f"belongs to user {NOBODY}" in complaint(1, "stop", "--control", path)
        assert child.stdout.readline() == "\n"


# Status

def status_table(path, status):
    with master(path, answer(True, json.dumps(status))):
        return output("status", "--control", path)


def test_status_is_laid_out_as_the_manual_shows(path):
    worker = {"role": "io", "generation": 3, "restarts": 0, "last_crash": None, "state": "ready",
              "tasks": 0, "queued": 0}
    table = status_table(path, {
        "pid": 4100, "version": "0.1.0", "generation": 3, "state": "running",
        "uptime_ms": 7_530_000,
        "listeners": [{"url": "rpc://127.0.0.1:7000", "pipeline": "rpc"}],
        "generations": [{"number": 3, "state": "serving", "workers": 2, "connections": 512,
                         "modules": [{"name": "demo", "path": "/srv/demo.so",
                                      "sha256": "5be1c09a77d2" + "0" * 52}]}],
        "workers": [worker | {"pid": 4101, "connections": 512, "memory": 7 << 19},
                    worker | {"pid": 0, "connections": 0, "memory": 0, "state": "backoff",
                              "restarts": 2, "last_crash": "was killed by SIGSEGV"}],
        "counters": {"connections_accepted": 90210, "connections_dropped": 0}})
    assert f"$ ferry status\n{table}```" in (ROOT / "docs/monitoring.md").read_text()


def test_status_tolerates_another_versions_json(path):
    table = status_table(path, {"pid": 7, "novel": [1], "generations": 5, "counters": [],
                                "workers": [{"role": "a\x1b[2J\n", "novel": 1}, 3]})
    assert [line.split() for line in table.splitlines() if "ROLE" not in line] == [
        ["pid", "7"], [], ["-", r"a\u001b[2J\n", *"-" * 8], ["-"] * 10]
    with master(path, answer(True, "[")):
        assert "not a JSON object" in complaint(1, "status", "--control", path)


# Calls

def test_arguments_become_msgpack(path, url):
    values = [0, -1, 2**63, 2**64 - 1, -2**63, 1.5, 1e30, 2.0, None, True, "", "é😀\0",
              "99999999999999999999999", [1, [2]], {"a": {"b": None}}]
    with peer(path, msgpack.packb([1, 1, None, None])) as request:
        assert output("call", url, "m", *map(json.dumps, values)) == "null\n"
    assert repr(msgpack.unpackb(request.result())) == repr([0, 1, "m", values])


@pytest.mark.parametrize("packed, printed", [
    (msgpack.packb([2**64 - 1, -2**63, True, None]),
     "[18446744073709551615,-9223372036854775808,true,null]"),
    (msgpack.packb([0.1, 2.0, 1e300, 0.1 + 0.2]), "[0.1,2.0,1e+300,0.30000000000000004]"),
    (msgpack.packb([float("nan"), float("-inf")]), '["NaN","-Infinity"]'),
    (msgpack.packb('é"\\\n\0\x1b\x9b'), r'"é\"\\\n\u0000\u001b\u009b"'),
    (b"\xa3a\xff\xc3", r'"a\ufffd\ufffd"'),
    (msgpack.packb(b"\0\xff"), '{"$hex":"00ff"}'),
    (msgpack.packb(msgpack.ExtType(5, b"\1")), '{"$ext":5,"$hex":"01"}'),
    (msgpack.packb({1: 2, None: {}, ("a",): []}), r'{"1":2,"null":{},"[\"a\"]":[]}'),
    (b"\x81" * 3 + b"\x01" * 4, '{"{{1:1}:1}":1}'),
], ids=["integers", "floats", "not finite", "escapes", "broken UTF-8", "binary", "extension",
        "keys", "keys in keys"])
def test_every_result_prints_as_json(path, url, packed, printed):
    with peer(path, b"\x94\x01\x01\xc0" + packed):
        assert output("call", url, "m") == printed + "\n"
    json.loads(printed)


def test_a_call_skips_notifications_and_takes_a_long_reply_in_pieces(path, url):
    stream = msgpack.packb([2, "news", [1]]) * 3 + msgpack.packb([1, 1, None, "x" * 300_000])
    with peer(path, *(stream[i:i + 1] for i in range(40)), stream[40:]):
        assert json.loads(output("call", url, "m")) == "x" * 300_000


@pytest.mark.parametrize("reply, message", [
    (msgpack.packb([1, 1, "busy: \x1b later", None]), "ferry: busy: \\u001b later\n"),
    (msgpack.packb([1, 0, [0, "no"], None]), 'ferry: [0,"no"]\n'),
    (b"\x94\x01", "closed the connection without replying"),
    (b"HTTP/1.1 400 Bad Request\r\n\r\n", "does not speak MessagePack-RPC"),
    (b"\xc1", "does not speak MessagePack-RPC"),
    (b"\xdd\xff\xff\xff\xff", "larger than 1GiB"),
    (b"\x94\x01\x01\xc0" + b"\x91" * 5000 + b"\x01", "nests too deep"),
], ids=["error", "error object", "cut", "http", "reserved byte", "huge", "deep"])
def test_a_failed_call_prints_only_its_reason(path, url, reply, message):
    with peer(path, reply):
        assert message in complaint(1, "call", url, "m")


def test_a_call_gives_up_on_a_missing_or_silent_server(path, url):
    assert f"cannot connect to {url}: No such file" in complaint(1, "call", url, "m")
    with listening(path, socket.SOCK_STREAM):
        assert "did not reply in time" in complaint(1, "call", "--timeout=50ms", url, "m")


# With a real server

def test_a_real_server_is_called_listed_and_stopped(server):
    assert output("call", server.url(), "add", "-1", "43") == "42\n"
    large = json.dumps(["x" * 100_000])
    assert output("call", server.url(), "echo", large) == large + "\n"
    assert "unknown" in complaint(1, "call", server.url(), "missing")

    table = server.succeeds("status")
    assert f"pid {server.pid}" in table and server.url() in table
    assert re.search(rf"^{server.pids()[0]} +io +1 +ready ", table, re.M)

    server.succeeds("stop")
    assert not process.alive(server.pid)


def test_top_counts_the_rows_that_do_not_fit_and_a_signal_restores_the_terminal(start):
    server = start(task_workers=4)
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (8, 30))
    before, screen = termios.tcgetattr(theirs), b""
    with subprocess.Popen([FERRY, "top", "--control", server.control, "--interval", "50ms"],
                          stdin=theirs, stdout=theirs) as top:
        try:
            while b"and 2 more" not in screen:
                screen += os.read(ours, 4096)
            assert termios.tcgetattr(theirs) != before
        finally:
            top.terminate()
        while b"\x1b[?1049l" not in screen:
            screen += os.read(ours, 4096)
    assert top.returncode == -signal.SIGTERM and termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)


def test_a_file_with_no_listener_does_not_start(prepare):
    assert "listen" in prepare(listen=[]).start_fails()


def test_a_file_that_breaks_during_an_upgrade_does_not_end_the_master(start, folder):
    """The new master passes through the command line again, after the test run has ended."""
    (folder / "breaker.c").write_text("""
        #include <ferry.h>
        #include <stdio.h>
        FERRY_MODULE(m) {
            rename(ferry_setting(m, "from", ""), ferry_setting(m, "to", ""));
            return 0;
        }
    """)
    breaker = compile_shared(folder / "breaker.c", folder / "breaker.so")
    server = start()
    server.configure(modules=["demo", module(breaker, **{"from": folder / "broken",
                                                         "to": server.config_path})])
    (folder / "broken").write_text("worker: 1")
    client = server.rpc()
    assert client.call("count") == 1
    server.expect_errors("unknown setting")
    assert 'unknown setting "worker"' in server.fails("upgrade")
    assert server.running and client.call("count") == 2
