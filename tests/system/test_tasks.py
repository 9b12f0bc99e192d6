"""Task workers: every task ends in exactly one outcome."""
import collections
import contextlib
import random
import signal
import time

import pytest

from support import process
from support.build import KIB, MIB, scaled
from support.client import Rpc, RpcError, pattern
from support.load import Load
from support.wait import wait_for

MODULES = ["demo", "tasks"]


def task(name, *args):
    """The call that runs a task."""
    return "await", ["task", name, *args]


def codes(client, ids):
    """Each call's result, or the code of its error."""
    return [each.code if isinstance(each, RpcError) else each for each in map(client.outcome, ids)]


def noted(path):
    return [int(line) for line in path.read_text().split()] if path.exists() else []


@pytest.fixture
def notes(folder):
    return folder / "notes"


def test_tasks_run_in_task_workers_and_leave_the_loop_free(start, gate):
    server = start(modules=MODULES, task_workers=2)
    client = server.rpc()
    ids = client.begin_all([task("raise", gate.name, 1), task("raise", gate.name, 2)])
    gate.wait(2)
    assert sorted(gate.arrivals()) == sorted(server.pids("task"))
    assert client.call("add", 1, 2) == 3
    gate.open()
    assert codes(client, ids) == [1, 2]


def test_no_task_waits_behind_a_slow_one_while_a_worker_is_idle(start, gate):
    client = start(modules=MODULES, task_workers=2).rpc()
    slow, *quick = client.begin_all([task("raise", gate.name)] + [task("whose")] * 200)
    assert gate.wait() not in codes(client, quick)
    gate.open()
    client.result(slow)


def test_payloads_of_any_size_go_both_ways(start):
    client = start(modules=MODULES, task_queue=16).rpc()
    for size in 0, 100, 4 * KIB - 1, 64 * KIB, MIB + 1, 16 * MIB:
        assert client.call("task_echo", pattern(size)) == pattern(size), size


def test_one_task_that_aborts_costs_one_error(start):
    server = start(modules=MODULES)
    server.expect_crash()
    client = server.rpc()
    ids = client.begin_all([task("same", "before"), task("raise", "abort")]
                           + [task("same", n) for n in range(50)])
    assert codes(client, ids) == ["before", "lost", *range(50)]
    assert server.counter("tasks_lost") == 1


def test_waiting_tasks_survive_the_death_of_every_task_worker(start, gate, notes):
    server = start(modules=MODULES, task_workers=2)
    client = server.rpc()
    ids = client.begin_all([task("raise", gate.name)] * 2
                           + [task("note", str(notes), n) for n in range(100)])
    gate.wait(2)
    server.kill(*gate.arrivals())
    assert codes(client, ids) == ["lost", "lost", *range(100)]
    assert sorted(noted(notes)) == list(range(100)) and len(gate.arrivals()) == 2


def test_a_task_worker_outlives_the_worker_that_asked(start, gate):
    server = start(modules=MODULES)
    server.rpc().begin_all([task("raise", gate.name, "stale")] * 5)
    runner = gate.wait()
    server.kill(*server.pids())
    client = server.rpc()
    ids = client.begin_all(task("same", n) for n in range(10))
    client.call("pid")
    gate.open()
    assert codes(client, ids) == list(range(10))
    assert server.pids("task") == [runner]


def test_a_client_may_leave_before_its_tasks_end(start, gate):
    server = start(modules=MODULES)
    with server.rpc() as leaving:
        leaving.begin_all([task("raise", gate.name, bytes(MIB))] * 3)
        gate.wait()
    gate.open()
    assert server.rpc().call("work", 0) == 0


def test_a_full_queue_says_busy_and_expired_tasks_never_start(start, gate, notes):
    server = start(modules=MODULES, task_queue=16)
    client = server.rpc()
    blocker = client.begin(*task("raise", gate.name))
    gate.wait()
    ids = client.begin_all(("await", ["within", 50 if n % 2 else 60000, "note", str(notes), n])
                           for n in range(160))
    assert codes(client, ids[15:]) == ["busy"] * 145
    assert codes(client, ids[1:15:2]) == ["timeout"] * 7
    assert client.call("add", 1, 2) == 3
    gate.open()
    assert codes(client, [blocker, *ids[:15:2]]) == [None, *range(0, 15, 2)]
    assert noted(notes) == list(range(0, 15, 2))
    assert (server.counter("tasks_busy"), server.counter("tasks_timed_out")) == (145, 7)


def test_when_full_wait_pauses_the_submitter_and_loses_nothing(start, gate, notes):
    server = start(modules=[*MODULES, "probe"], task_queue=16, when_full="wait")
    client = server.rpc()
    ids = client.begin_all([task("raise", gate.name)]
                           + [task("note", str(notes), n) for n in range(160)] + [("log", "last")])
    gate.wait()
    assert server.rpc().call("add", 1, 2) == 3
    assert ": last" not in server.log
    gate.open()
    assert codes(client, ids) == [None, *range(160), None]
    assert noted(notes) == list(range(160))


def test_when_full_wait_gives_up_at_the_deadline(start, gate, notes):
    server = start(modules=MODULES, task_queue=16, when_full="wait")
    filler = server.rpc()
    ids = filler.begin_all([task("raise", gate.name)] * 16)
    gate.wait()
    late = server.rpc().error("await", ["within", 50, "note", str(notes), 1])
    assert late.code in ("busy", "timeout")
    gate.open()
    assert codes(filler, ids) == [None] * 16
    assert filler.call("work", 0) == 0 and noted(notes) == []


def test_a_running_task_sees_its_cancellation(start, gate):
    client = start(modules=MODULES).rpc()
    call_id = client.begin("await", ["saved", ["task", "heed", gate.name]])
    runner = gate.wait()
    assert client.call("cancel_saved") is True
    assert codes(client, [call_id]) == ["cancelled"]
    assert gate.wait(2) == runner == client.call(*task("whose"))


def test_a_cancelled_task_that_waits_never_starts(start, gate, notes):
    client = start(modules=MODULES).rpc()
    blocker = client.begin(*task("raise", gate.name))
    gate.wait()
    cancelled = client.begin("await", ["saved", ["task", "note", str(notes), 1]])
    client.call("pid")
    assert client.call("cancel_saved") is True
    gate.open()
    assert codes(client, [blocker, cancelled]) == [None, "cancelled"]
    assert client.call(*task("note", str(notes), 2)) == 2 and noted(notes) == [2]


def test_a_running_task_sees_its_deadline(start, gate):
    client = start(modules=MODULES, task_timeout="500ms", task_grace="1m").rpc()
    assert client.error(*task("heed", gate.name)).code == "timeout"
    assert gate.wait(2) == client.call("await", ["within", 60000, "whose"])


def test_a_worker_that_overruns_the_deadline_is_replaced(start, gate):
    server = start(modules=MODULES, task_grace="100ms")
    client = server.rpc()
    call_id = client.begin("await", ["within", 500, "raise", gate.name])
    stuck = gate.wait()
    server.expect_crash(stuck)
    assert codes(client, [call_id]) == ["timeout"]
    process.wait_gone(stuck)
    assert client.call(*task("whose")) != stuck
    server.wait_log(rf"{stuck}.*raise")


def test_a_failure_that_nobody_hears_is_logged_and_counted(start):
    server = start(modules=MODULES)
    server.rpc().call("post", "raise", "fail")
    server.wait_log('task "raise".*as asked')
    server.wait_counter("failures_unheard")


def test_tasks_that_wait_for_tasks_never_deadlock_unnoticed(start):
    client = start(modules=MODULES, task_workers=2, task_timeout="10m").rpc()
    ids = client.begin_all(("wait", ["task", "same", n]) for n in range(20))
    assert codes(client, ids) == list(range(20))
    assert client.call("fan_out", 500, ["task", "same", 7]) == [7] * 500


def test_tasks_that_nest_without_end_fail_and_leave_the_stack_whole(start):
    client = start(modules=MODULES, task_queue=65536, task_timeout="10m").rpc()
    assert client.error(*task("bottomless")).code == "deadlock"
    assert client.call("wait", ["task", "same", "alone"]) == "alone"


def test_without_task_workers_a_task_fails_at_once(start):
    client = start(modules=MODULES, task_workers=0, task_timeout="10m").rpc()
    assert "task" in str(client.error("work", 0))


def test_a_stopped_task_worker_holds_up_at_most_one_task(start):
    server = start(modules=MODULES, task_workers=2)
    client = server.rpc()
    for pid in server.pids("task") * 5:
        ids = client.begin_all(task("same", n) for n in range(300))
        with server.frozen(pid):
            replies = [client.receive() for _ in ids[1:]]
        replies.append(client.receive())
        assert sorted(replies) == [[1, each, None, n] for n, each in enumerate(ids)]


def test_random_kills_tear_no_task_and_leave_no_slot_claimed(start, gate):
    server = start(modules=[*MODULES, "tables"], workers=2, task_workers=2, task_queue=64,
                   table_capacity=16)
    server.expect_crash()
    url, chance, seen = server.url(), random.Random(1), collections.Counter()

    def saturate(_, number):
        payloads = [pattern(size)[number % 7:] for size in (10, 300, 5000, 70000)] * 20
        with contextlib.suppress(ConnectionError), Rpc(url) as client:
            client.begin_all(("task_refill", f"key {n}") for n in range(24))
            ids = client.begin_all(task("same", payload) for payload in payloads)
            for payload, outcome in zip(payloads, codes(client, ids)):
                assert outcome in (payload, "busy", "lost")
                seen[outcome == payload] += 1

    with Load(saturate, range(2)) as load:
        for _ in range(scaled(6, 200)):
            pids = [each["pid"] for each in server.settle()["workers"]]
            for pid in chance.sample(pids, chance.choice([1, 1, 2])):
                server.signal(signal.SIGKILL, pid)
                process.wait_gone(pid)
            done = seen[True]
            load.advance(1)
            wait_for(lambda: seen[True] > done, "tasks to succeed again")

    server.settle()
    server.wait_connections(0)
    server.wait_status(lambda status: not any(
        each["tasks"] or each["queued"] or each["running"] for each in status["workers"]), "quiet")
    client = server.rpc()
    for n in range(24):
        client.call("delete", f"key {n}")
    stored = codes(client, client.begin_all(("incr", f"fresh {n}") for n in range(17)))
    assert stored[:16] == [1] * 16 and stored[16] != 1
    clients = server.rpc_by_worker().values()
    batches = [client.begin_all([task("raise", gate.name)] * 64 + [("pid",)]) for client in clients]
    for client, ids in zip(clients, batches):
        client.result(ids.pop())
    gate.open()
    assert [codes(client, ids) for client, ids in zip(clients, batches)] == [[None] * 64] * 2


def test_a_reload_gives_a_task_that_nobody_waits_for_all_of_its_time(start, gate):
    server = start(modules=MODULES, task_timeout="10m", stop_timeout="1ms")
    old, client = server.pids() + server.pids("task"), server.rpc()
    client.call("post", "raise", gate.name)
    server.reload(stop_timeout=None)
    time.sleep(1.5)  # past stop_timeout, and the second after which a worker is killed
    assert all(map(process.alive, old))
    gate.open()
    process.wait_gone(*old)
