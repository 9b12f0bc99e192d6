"""Reaching a connection from anywhere by its handle, and running a task on every loop."""
import pytest

from support.build import MIB
from support.bus import ROLES, flood, heard_so_far, release
from support.client import RpcError
from support.load import background
from support.wait import wait_for


@pytest.fixture
def server(start):
    return start(**release(), workers=2)


@pytest.mark.parametrize(**ROLES)
def test_another_worker_writes_asks_and_closes(server, far):
    (_, sender), (pid, target) = server.rpc_by_worker().items()
    handle = target.call("handle")
    assert handle == target.call("handle") != sender.call("handle")
    sender.call(far + "note", handle, 1, "two")
    assert target.notification() == ["note", [1, "two"]]
    assert sender.call(far + "ask", handle, "whereabouts") == [handle, pid]
    assert sender.error(far + "ask", handle, "raise_fault", "fail").code == "failed"
    assert sender.error(far + "ask", handle, "no such task").code == "unknown"
    assert sender.call(far + "alive", handle)

    sender.call(far + "dismiss", handle)
    assert target.notification() == ["bye", []]
    assert target.read_to_end() == b""
    wait_for(lambda: not sender.call(far + "alive", handle), "the handle's end")
    for gone in handle, 0, 2**64 - 1:
        assert sender.error(far + "note", gone).code == "gone"
        assert sender.error(far + "ask", gone, "whereabouts").code == "gone"


@pytest.mark.parametrize(**ROLES)
def test_an_open_question_ends_with_its_target(server, far, new_gate):
    (_, asker), (pid, doomed) = server.rpc_by_worker().items()
    leaving = server.rpc()
    for target, end, code in (leaving, lambda: asker.call("dismiss", handle), "gone"), \
                             (doomed, lambda: server.kill(pid), "lost"):
        gate, handle = new_gate(), target.call("handle")
        call = asker.begin(far + "ask", handle, "never_answer", gate.name)
        gate.wait()
        end()
        assert asker.outcome(call).code == code
    server.kill(*server.pids())  # the promise that is never kept would hold up a graceful stop


def test_a_watcher_hears_once_of_each_end_and_never_of_a_move(server):
    watcher = server.rpc()
    watched = {(client := server.rpc()).call("handle"): client for _ in range(40)}
    for handle in [*watched, *watched]:
        watcher.call("watch", handle)
    server.reload()
    server.settle()
    assert heard_so_far(watcher) == []

    home = watcher.call("pid")
    lost = [handle for handle, client in watched.items() if client.call("pid") != home]
    assert 0 < len(lost) < len(watched)
    server.kill(*set(server.pids()) - {home})
    assert sorted(watcher.notification()[1][0] for _ in lost) == sorted(lost)
    assert heard_so_far(watcher) == []

    for handle in watched.keys() - lost:
        watched[handle].close()
        assert watcher.notification() == ["gone", [handle]]
    watcher.call("watch", lost[0])
    assert heard_so_far(watcher) == [["gone", [lost[0]]]]


def test_handles_run_out_cleanly_and_are_never_used_twice(start):
    server = start(**release(), max_handles=16)
    clients = [server.rpc() for _ in range(17)]
    *handles, refused = [client.call("handle") for client in clients]
    assert refused == 0 and all(handles)
    assert clients[0].error("visit", "room").code == "busy"
    clients[0].call("actor_tell", "tally", "key", "count")
    server.wait_counter("bus_refused", 3)
    clients[0].close()
    handles.append(wait_for(lambda: clients[-1].call("handle"), "a free handle"))
    assert len(set(handles)) == 17
    assert not clients[1].call("alive", handles[0])


def test_what_a_task_wrote_arrives_before_its_result(start):
    client = start(**release(), workers=2, bus_size="64KiB").rpc()
    handle = client.call("handle")
    for count in [1, 2, 30] * 50 + [20000]:
        call = client.begin("far_stream", handle, 0, 0, count)
        assert [client.receive()[2][1] for _ in range(count)] == list(range(1, count + 1))
        assert client.receive() == [1, call, None, count]


def test_a_writing_task_neither_starves_the_loop_nor_causes_empty_flushes(start, gate):
    server = start(**release(), max_output="1GiB")
    target, bystander, sender = server.rpc(), server.rpc(), server.rpc()
    handle = target.call("handle")

    def drain():
        while target.socket.recv(MIB):
            pass

    drained = background(drain)
    with flood(sender, gate, "far_stream", handle, 0, 0) as sent:
        server.wait_counter("bus_messages", 100000)
        assert [bystander.call("count") for _ in range(100)] == list(range(1, 101))
    sender.call("dismiss", handle)
    drained.result()
    assert server.counter("flushes") < sent[0] / 2

    flushes = server.counter("flushes")
    sender.call("far_stream", "nobody listens", 0, 0, 10000)
    server.wait_counter("flushes", flushes + 1)
    assert server.counter("flushes") == flushes + 1, "the reply is the only write"


@pytest.mark.parametrize(**ROLES)
def test_a_broadcast_runs_once_on_every_loop(server, far, gate):
    client = server.rpc()
    assert client.call(far + "broadcast", "arrive", gate.name) is None
    assert sorted(gate.arrivals()) == sorted(server.pids())
    assert client.error(far + "broadcast", "raise_fault", "fail").code == "failed"
    assert client.error(far + "broadcast", "no such task").code == "unknown"


def test_a_broadcast_waits_for_every_loop_and_reports_a_lost_one(server, gate):
    (_, client), (pid, _) = server.rpc_by_worker().items()
    with server.frozen(pid):
        call = client.begin("broadcast", "arrive", gate.name)
        gate.wait()
        assert heard_so_far(client) == [] and call not in client.replies
        server.kill(pid)
    assert client.outcome(call).code == "lost"


def test_questions_survive_an_upgrade(server, gate):
    asker, target = server.rpc(), server.rpc()
    handle = target.call("handle")
    calls = [asker.begin(far + "ask", handle, "never_answer", gate.name) for far in ("", "far_")]
    gate.wait(2)
    server.succeeds("upgrade")
    server.rpc().call("dismiss", handle)
    assert [asker.outcome(call).code for call in calls] == ["gone", "gone"]
    server.kill(gate.arrivals()[0])


def test_replies_that_pile_up_are_refused_before_they_take_all_memory(start):
    server = start(**release(), workers=2, bus_size="64KiB")
    (_, asker), (pid, _) = server.rpc_by_worker().items()
    handle = asker.call("handle")
    with server.frozen(pid):
        calls = asker.begin_all([("ask", handle, "megabyte")] * 80)
        server.wait_counter("bus_refused")
    outcomes = [asker.outcome(call) for call in calls]
    assert {each.code if isinstance(each, RpcError) else len(each) for each in outcomes} \
        == {MIB, "busy"}
