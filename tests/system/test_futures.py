"""Futures and promises, on an I/O loop and in a task worker."""
import time

import pytest

from support.client import RpcError

SUCCESSES = [
    (["value", {"a": 1}], {"a": 1}),
    (["task", "twice", 4], 8),
    (["sleep", 5], None),
    (["thread", 9], 9),
    (["then", ["then", ["value", 3]]], 12),
    (["all", ["task", "twice", 1], ["value", "b"], ["sleep", 1], ["thread", 4]], [2, "b", None, 4]),
    (["all"], []),
    (["first", ["sleep", 20], ["value", 1]], 1),
    (["timeout", 60000, ["task", "twice", 2]], 4),
    (["cancel", ["uncancellable", ["task", "twice", 5]]], 10),
    (["cancel", ["value", 1]], 1),
]

FAILURES = [
    (["reject"], "conflict: as asked"),
    (["task", "raise", "fail"], "failed: as asked"),
    (["task", "twice", "text"], "args"),
    (["task", "no-such-task"], "unknown"),
    (["then", ["reject"]], "conflict: as asked"),
    (["all", ["sleep", 20], ["reject"]], "conflict: as asked"),
    (["first", ["sleep", 20], ["reject"]], "conflict: as asked"),
    (["timeout", 5, ["never"]], "timeout"),
    (["cancel", ["sleep", 600000]], "cancelled"),
]


@pytest.fixture
def client(start):
    return start(modules=["tasks", "listeners"], task_workers=2).rpc()


@pytest.mark.parametrize("method", ["await", "wait"])
def test_futures_give_their_values(client, method):
    for expression, value in SUCCESSES:
        assert client.outcome(client.begin(method, expression)) == value, expression


@pytest.mark.parametrize("method", ["await", "wait"])
def test_futures_give_their_failures_with_the_cause(client, method):
    for expression, text in FAILURES:
        outcome = client.outcome(client.begin(method, expression))
        assert isinstance(outcome, RpcError) and str(outcome).startswith(text), expression


def test_a_sleep_is_never_short(client):
    began = time.monotonic()
    client.call("await", ["sleep", 100])
    assert time.monotonic() - began > 0.09


def test_a_continuation_gets_the_value_or_the_failure(client):
    assert client.call("continue", ["task", "twice", 4]) == 9
    assert client.call("continue", ["reject"]) == "conflict"


def test_listeners_run_once_in_order_and_never_inline(client):
    assert client.call("listener_order") == "+-.abc"


def test_scheduled_calls_run_in_order_unless_cancelled(client):
    assert client.call("schedule_order") == ".abc"


@pytest.mark.parametrize("listening", [False, True])
def test_calls_that_always_schedule_more_leave_time_for_sockets_and_tasks(client, listening):
    client.call("spin", 600000, listening)
    assert [client.call("await", ["task", "twice", n]) for n in range(5)] == [0, 2, 4, 6, 8]
    client.call("spin", 0, listening)


def test_slow_listeners_do_not_hold_up_the_poll(client):
    assert client.call("dawdlers") <= 2


def test_a_kept_future_lasts_until_it_is_released(client):
    client.call("keep", "value")
    client.call("await", ["sleep", 5])
    assert client.call("release") == "value"
    assert client.error("release").code == "stale"


def test_threads_can_complete_many_promises(client):
    ids = client.begin_all(("await", ["thread", n]) for n in range(200))
    assert [client.result(each) for each in ids] == list(range(200))


def test_misuse_is_an_error_not_a_crash(client):
    assert client.error("wait_on_loop", ["sleep", 1]).code == "deadlock"
    assert client.call("use_connection") == "closed"
    client.call("listener_order")
    assert client.call("use_stale") == ["stale"] * 3


@pytest.mark.parametrize("method", ["defer_and_fail", "defer_and_fail_in_task"])
def test_a_failure_after_deferring_is_the_reply(client, method):
    assert "io: no thread to hand it to" in str(client.error(method))


def test_a_callback_of_the_loop_that_a_task_is_waiting_on_cannot_wait_too(start):
    assert start(modules=["foreign"]).rpc().call("wait_within_wait") == "deadlock"


def test_a_task_workers_successor_does_not_write_over_results_that_are_unread(start, gate):
    server = start(modules=["demo", "tasks"])
    server.expect_crash()
    client, first, second = server.rpc(), b"a" * 100_000, b"b" * 100_000
    calls = client.begin_all(("await", ["task", *each]) for each in [
        ("raise", gate.name, first), ("raise", "exit"), ("same", second), ("raise", gate.name)])
    reader = client.call("pid")
    client.call("pid")  # a turn later, the tasks are in the ring
    gate.wait()
    with server.frozen(reader):
        gate.open()
        gate.wait(2)
    assert client.result(calls[0]) == first and client.result(calls[2]) == second
    assert client.outcome(calls[1]).code == "lost"
