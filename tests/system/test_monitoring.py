"""Metrics, health checks, `ferry status` and `ferry top`."""
import contextlib
import hashlib
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import termios
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from support import process, web
from support.build import MIB, ROOT, SANITIZED, compile_shared, module_path, scaled
from support.client import Connection
from support.server import module
from support.wait import PATIENCE, wait_for

ODD = b'odd"\\\n\x1b[2J\xff' + "漢".encode()
ODD_SHOWN = r'odd"\\x0a\x1b[2J\xff漢'


class Admin:
    def __init__(self, server):
        self.url = server.status()["admin"]

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(self.url + path, timeout=PATIENCE) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metrics(self):
        lines = [line.rsplit(" ", 1) for line in self.get("/metrics")[1].splitlines()
                 if not line.startswith("#")]
        assert len(dict(lines)) == len(lines), "a series is there twice"
        return {name: float(value) for name, value in lines}

    def lint(self):
        result = subprocess.run(["promtool", "check", "metrics"], input=self.get("/metrics")[1],
                                capture_output=True, text=True)
        assert (result.returncode, result.stdout + result.stderr) == (0, "")


def series(family, name, kind="method", le=None):
    bound = f',le="{le}"' if le else ""
    return f'ferry_handler_{family}{{kind="{kind}",module="metered",name="{name}"{bound}}}'


def handler(server, name):
    return next(each for each in server.status()["handlers"] if each["name"] == name)


def call_many(client, calls):
    for call_id in client.begin_all(calls):
        client.result(call_id)


@pytest.fixture
def watched(start):
    def make(**settings):
        server = start(**{"modules": ["metered"], "admin": "http://127.0.0.1:0"} | settings)
        return server, Admin(server)

    return make


# Metrics

def test_every_kind_of_handler_is_counted_and_timed(watched):
    server, admin = watched(listen=["rpc", "http"])
    client, browser = server.rpc(), web.connect(server)
    call_many(client, [("spin", 0), ("fault", ""), ("spin", 0), (ODD,), ("nap_twice",),
                       ("broadcast",), ("task_fault", "")])
    client.error("fault", "fail")
    client.error("task_fault", "fail")
    client.error("missing")
    for target in "/users/1", "/users/2", "/broken", "/missing":
        browser.fetch(target)
    odd = ODD_SHOWN.replace("\\", "\\\\").replace('"', '\\"')
    expected = {("spin", "method"): (2, 0), ("fault", "method"): (2, 1), (odd, "method"): (1, 0),
                ("nap_twice", "method"): (1, 0), ("chore", "task"): (1, 0),
                ("task_fault", "method"): (2, 1), ("task_fault", "blocking method"): (2, 1),
                ("GET /users/{id}", "route"): (2, 0), ("GET /broken", "route"): (1, 1),
                ("GET /broken", "blocking route"): (1, 1)}
    wait_for(lambda: all(admin.metrics().get(series("duration_seconds_count", *key)) == calls
                         for key, (calls, _) in expected.items()), admin.metrics)
    metrics = admin.metrics()
    assert {key: (metrics[series("calls_total", *key)], metrics[series("failures_total", *key)])
            for key in expected} == expected
    assert metrics[series("calls_total", "order")] == 0
    assert metrics[series("duration_seconds_bucket", "nap_twice", le="0.025")] == 0
    assert metrics[series("duration_seconds_sum", "nap_twice")] > 0.03
    assert metrics['ferry_worker_connections{role="io",seat="1"}'] == 2
    assert handler(server, ODD_SHOWN)["calls"] == 1
    admin.lint()


def test_a_busy_method_is_counted_exactly_and_sampled_without_bias(watched):
    """Every fourth call is slow: a pattern that sampling at a fixed stride would get wrong."""
    server, admin = watched()
    client = server.rpc()
    for _ in range(10):
        call_many(client, [("spin", 0), ("spin", 0), ("spin", 0), ("spin", 26)] * 500)
    metrics = admin.metrics()
    timed = metrics[series("duration_seconds_count", "spin")]
    quick = metrics[series("duration_seconds_bucket", "spin", le="2.5e-05")]
    assert metrics[series("calls_total", "spin")] == 20000
    assert timed == pytest.approx(20000, rel=0.05)
    assert quick / timed == pytest.approx(0.75, abs=0.12)

    def times_every_call():
        before = sum(handler(server, "spin")["buckets"])
        call_many(client, [("spin", 0)] * 3)
        return sum(handler(server, "spin")["buckets"]) == before + 3

    wait_for(times_every_call, "the sampling to end")


def test_totals_outlast_crashes_reloads_and_upgrades(watched):
    server, admin = watched()
    steps = [lambda: server.kill(*server.pids(), *server.pids("task")),
             lambda: server.reload(modules=[module("metered", extra=3)]),  # the ids change
             lambda: server.succeeds("upgrade"), lambda: server.succeeds("rollback")]
    for rounds, step in enumerate(steps, 1):
        client = server.rpc()
        call_many(client, [("order", 2), ("task_order", 3), ("set_level", 4),
                           ("task_set_level", -9)])
        assert client.error("order", -1).code == "invalid"
        assert admin.metrics()["shop_level"] == -5
        step()
        status, metrics = server.settle(), admin.metrics()
        assert status["metrics"] == {"shop_orders": 5 * rounds, "shop_level": 0}
        assert metrics["shop_orders_total"] == 5 * rounds
        assert metrics[series("calls_total", "order")] == 2 * rounds
        assert metrics[series("failures_total", "order")] == rounds
        assert metrics[series("duration_seconds_count", "order")] == 2 * rounds


@pytest.mark.parametrize("name", ["two words", "9lives", "ferry_calls", "a_total", "shop_level"])
def test_a_bad_name_for_a_metric_fails_the_check(prepare, name):
    result = prepare(modules=[module("metered", counter=name)]).check()
    assert result.returncode == 1 and f'metric "{name}"' in result.output


def test_damaged_meters_do_the_master_no_harm(watched):
    server, admin = watched()
    call_many(server.rpc(), [("order", 0x1122334455667788), ("spin", 0)])
    [pid] = server.pids()
    [descriptor] = [each for each in Path(f"/proc/{server.pid}/fd").iterdir()
                    if "ferry-generation" in os.path.realpath(each)]
    with server.frozen(pid), descriptor.open("r+b", buffering=0) as memory:
        at = 0
        while (found := os.pread(memory.fileno(), 4096, at := os.lseek(
                memory.fileno(), at, os.SEEK_DATA)).find(struct.pack("Q", 0x1122334455667788))) < 0:
            at += 4096
        os.pwrite(memory.fileno(), b"\xff" * 288, at + found)  # a meter, and the next up to its id
        assert admin.metrics()["shop_orders_total"] == 0
        assert handler(server, "spin")["seconds"] == 0
        server.kill(pid)
    server.settle()
    admin.lint()


def test_a_thousand_handlers_take_little_memory_and_a_stuck_scraper_holds_nobody_up(watched):
    server, admin = watched(modules=[module("metered", extra=1000)], workers=2, task_workers=2)
    call_many(server.rpc(), [(f"extra/{i}",) for i in range(1000)])
    with Connection(admin.url, window=4096) as stuck:
        stuck.send(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert stuck.read_line().startswith("HTTP/1.1 200")
        assert admin.metrics()[series("duration_seconds_count", "extra/999")] == 1
    if not SANITIZED:
        assert sum(map(process.memory, server.processes())) < 10 * MIB


# The admin listener

def test_readiness_follows_the_workers_and_status_names_the_stall(watched, gate):
    server, admin = watched()
    assert admin.get("/readyz") == (200, "ready\n")
    client = server.rpc()
    stuck = client.begin("fault", gate.name)
    server.wait_state(gate.wait(), "stalled")
    assert admin.get("/readyz") == (503, "every I/O worker is down, stalled or full\n")
    assert admin.get("/healthz?probe") == (200, "ok\n")
    assert admin.metrics()['ferry_worker_lag_seconds{role="io",seat="1"}'] >= 0.1
    assert re.search(r'^\d+ +\d+ +method "fault" of module metered$', server.succeeds("status"),
                     re.M)
    gate.open()
    client.result(stuck)
    wait_for(lambda: admin.get("/readyz")[0] == 200, "readiness")
    server.wait_counter("turns_slow")


def test_a_stopping_server_is_healthy_and_not_ready(watched, gate):
    server, admin = watched()
    server.rpc().begin("task_fault", gate.name)
    gate.wait()
    server.signal(signal.SIGTERM)
    wait_for(lambda: admin.get("/readyz") == (503, "stopping\n"), "the stop")
    assert admin.get("/healthz")[0] == 200
    gate.open()
    server.wait_exit()


def test_odd_requests_are_refused_and_idle_clients_keep_nobody_out(watched):
    server, admin = watched()
    with contextlib.ExitStack() as idle:
        oldest, *_ = [idle.enter_context(Connection(admin.url)) for _ in range(40)]
        for request, status in [(b"GET /other HTTP/1.1\r\n\r\n", 404), (b"\0\xff\n\n", 400),
                                (b"POST /metrics HTTP/1.1\r\n\r\n" + bytes(50000), 405),
                                (b"GET\r\n\r\n", 400), (b"GET /" + b"a" * 20000, 431),
                                (b"HEAD /metrics HTTP/1.1\r\n\r\n", 200)]:
            with Connection(admin.url) as client:
                client.send(request)
                response = client.read_to_end()
            assert response.startswith(b"HTTP/1.1 %d " % status)
        assert response.endswith(b"\r\n\r\n")
        oldest.wait_closed()


def test_a_request_begun_before_an_upgrade_is_answered_after_it(watched, folder):
    server, admin = watched(admin=f"http+unix://{folder}/admin")
    with Connection(admin.url) as client:
        client.send(b"GET /hea")
        server.succeeds("upgrade")
        client.send(b"lthz HTTP/1.1\r\n\r\n")
        assert client.read_to_end().endswith(b"\r\n\r\nok\n")
    assert "cannot change \"admin\"" in server.reload_fails(admin=None)
    server.stop()
    assert not (folder / "admin").exists()


@pytest.mark.parametrize("url", ["https://127.0.0.1:0", "rpc://127.0.0.1:0", "127.0.0.1:0"])
def test_the_admin_url_is_checked(prepare, url):
    result = prepare(admin=url).check()
    assert result.returncode == 1 and "ferry.yaml:" in result.output


# Status and top

def test_status_shows_generations_hashes_and_the_queue(start, folder, gate):
    path = Path(shutil.copy(module_path("metered"), folder))
    server, old = start(modules=[str(path)]), path.read_bytes()
    client = server.rpc()
    calls = client.begin_all([("task_fault", gate.name)] * 3)
    gate.wait()
    server.wait_status(lambda status: [(each["tasks"], each["queued"]) for each in status["workers"]
                                       if each["role"] == "io"] == [(3, 2)], "two queued tasks")
    path.write_bytes(old + b"new")
    server.reload()
    digests = [hashlib.sha256(each).hexdigest() for each in (old, old + b"new")]
    assert [(each["number"], each["state"], each["connections"], each["modules"][0]["sha256"])
            for each in server.status()["generations"]] == [
                (1, "draining", 1, digests[0]), (2, "serving", 0, digests[1])]
    assert re.search(rf"^metered +1 +{digests[0][:12]} ", server.succeeds("status"), re.M)
    gate.open()
    for call in calls:
        client.result(call)


def test_top_fits_its_terminal_and_gives_it_back(start, folder):
    server = start(modules=["metered"])
    client = server.rpc()

    def tmux(*args):
        return subprocess.run(["tmux", "-u", "-f", "/dev/null", "-S", folder / "tmux", *args],
                              capture_output=True, text=True, check=True).stdout

    def shows(pattern):
        def screen():
            call_many(client, [("spin", 3000), (ODD,), (ODD,)])
            return tmux("capture-pane", "-p")

        return wait_for(lambda: re.search(pattern, text := screen(), re.M) and text, screen)

    top = shlex.join([str(server.binary), "top", "--control", str(server.control),
                      "--interval", "50ms"])
    tmux("new-session", "-d", "-x", "140", "-y", "30",
         f"LC_ALL=C.UTF-8 {top}; echo status $?; stty -a; sleep 60")
    try:
        wide = shows(r"^HANDLER +KIND +MODULE .* CALLS\nspin +method +metered .*\nodd")
        assert ODD_SHOWN in wide and "RUNNING" in wide
        shows(r"^calls/s .*█")
        shows(r"^writes/s .*█")
        tmux("send-keys", "c")
        shows(r"^HANDLER.*\nodd")
        tmux("resize-window", "-x", "40", "-y", "20")
        shows(r"^HANDLER +CALLS/S +P99\nodd.* <\S+s$")
        tmux("resize-window", "-x", "140", "-y", "30")
        tmux("send-keys", "q")
        after = shows(r"status 0(?s:.*)icanon")
        assert "HANDLER" not in after and "-icanon" not in after
    finally:
        tmux("kill-server")


def test_top_may_be_resized_while_its_terminal_takes_no_output(server):
    screen, terminal = os.openpty()
    top = subprocess.Popen([server.binary, "top", "--control", server.control,
                            "--interval", "50ms"], stdin=terminal, stdout=terminal)
    try:
        os.read(screen, 1)
        termios.tcflow(terminal, termios.TCOOFF)
        call = Path(f"/proc/{top.pid}/syscall")
        wait_for(lambda: call.read_text().split()[1:2] == ["0x1"], "a write that waits")
        top.send_signal(signal.SIGWINCH)
        termios.tcflow(terminal, termios.TCOON)
        os.write(screen, b"q")
        os.set_blocking(screen, False)

        def has_ended():
            with contextlib.suppress(BlockingIOError):
                os.read(screen, MIB)
            return top.poll() is not None

        wait_for(has_ended, "its end")
        assert top.returncode == 0
    finally:
        top.kill()
        top.wait()
        os.close(screen)
        os.close(terminal)


def test_top_without_a_terminal_prints_one_frame(server):
    frame = server.succeeds("top", "--interval", "50ms")
    assert re.search(rf"^{server.pids()[0]} +io +1 +ready ", frame, re.M) and "\x1b" not in frame
    assert "--interval" in server.fails("top", "--interval", "soon")
    server.stop()
    assert "no server is running" in server.fails("top")


def test_the_manual_has_every_name_and_a_working_example(watched, folder):
    page = (ROOT / "docs/monitoring.md").read_text()
    (folder / "shop.c").write_text(re.search(r"```c\n(.*?)```", page, re.S)[1])
    server, admin = watched(modules=[str(compile_shared(folder / "shop.c", folder / "shop.so"))])
    server.rpc().call("order")
    assert admin.metrics()["shop_orders_total"] == 1
    counters = {f"ferry_{name}_total" for name in server.status()["counters"]}
    families = set(re.findall(r"^# TYPE (ferry_\w+)", admin.get("/metrics")[1], re.M))
    assert counters < families
    names = families - counters | set(server.status()["counters"])
    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.skipif(scaled(True, False), reason="takes 30 s; set FERRY_FULL")
def test_a_silent_visitor_of_the_admin_listener_is_closed_in_the_end(start):
    server = start(admin="http://127.0.0.1:0")
    first = server.adopt(web.Http(server.status()["admin"]))
    time.sleep(0.5)  # so that the second has a deadline of its own
    for visitor in first, server.adopt(web.Http(server.status()["admin"])):
        visitor.socket.settimeout(30 + PATIENCE)
        assert visitor.read_to_end() == b""
