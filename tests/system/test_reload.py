"""A reload is all or nothing: for code, settings, worker counts and listeners."""
import contextlib
import collections
import re
import shutil
import signal
import socket

import pytest

from support import process
from support.build import MIB, SANITIZED, scaled
from support.client import Connection, frame
from support.counter import counters, generations, release
from support.load import Load, background, count_up
from support.server import module
from support.wait import PATIENCE, wait_for


def tagged(tag, **faults):
    return ["demo", module("probe", tag=tag), module("lifecycle", **faults)]


def test_live_connections_move_to_new_processes_and_the_command_says_so(start):
    server = start(modules=tagged("old"), workers=2)
    clients = [server.rpc() for _ in range(70)]
    assert {client.call("count") for client in clients} == {1}
    old = server.pids() + server.pids("task")
    assert re.search(r"(?=.*\b70\b.*moved|.*moved 70\b)(?=.*\d ?ms)",
                     server.reload(modules=tagged("new")))
    for client in clients:
        assert [client.call(each) for each in ("count", "tag", "task_tag")] == [2, "new", "new"]
    process.wait_gone(*old)
    assert server.settle()["generation"] == 2 == server.rpc().call("generation")
    assert server.counter("connections_moved") == 70


def test_a_hangup_signal_reloads(server):
    client = server.rpc()
    old = client.call("pid")
    server.signal(signal.SIGHUP)
    process.wait_gone(old)
    assert client.call("pid") in server.pids()


def test_copying_over_a_loaded_module_changes_nothing_until_the_reload(start, compiled, folder):
    path = shutil.copy(compiled("probe"), folder)
    server = start(modules=["demo", path])
    client = server.rpc()
    with Load(count_up, [server.rpc(), server.rpc()]) as load:
        shutil.copyfile(compiled("probe", '-DBUILD_TAG="rebuilt"'), path)
        load.advance()
        server.kill(*server.pids("task"))
        assert client.call("tag") == client.call("task_tag") == "plain"
        server.reload()
        load.advance()
    assert client.call("tag") == client.call("task_tag") == "rebuilt"


@pytest.mark.parametrize("faults, cause", [
    ({"on_init": "fail"}, "no licence at init"), ({"on_init": "crash"}, "SIGSEGV"),
    (None, "start_timeout"), ({"on_task_start": "fail"}, "no database"),
], ids=["fails", "crashes", "hangs", "fails in a task worker"])
def test_a_bad_module_fails_the_reload_and_the_last_good_code_stays(start, gate, faults, cause):
    server = start(modules=tagged("good"))
    client, before = server.rpc(), server.processes()
    assert client.call("count") == 1
    server.expect_crash()
    if not faults:
        faults = {"on_init": gate.name}
        server.configure(start_timeout="300ms")
    assert cause in server.reload_fails(modules=tagged("bad", **faults))
    assert (client.call("count"), client.call("tag")) == (2, "good")
    wait_for(lambda: server.processes() == before, "the new workers to go")
    server.kill(*server.pids())
    assert server.rpc().call("tag") == "good" and server.generation() == 1


def test_a_bad_configuration_fails_and_a_good_one_then_succeeds(server):
    client = server.rpc()
    assert re.search(r'ferry.yaml:\d+.*"workers"', server.reload_fails(worker=2))
    assert "absent.so" in server.reload_fails(worker=None, modules=["absent.so"])
    assert server.generation() == 1 and client.call("count") == 1
    server.reload(modules=["demo"], workers=2)
    server.settle()
    assert len(server.pids()) == 2 and client.call("count") == 2


def test_a_burst_of_signals_ends_on_the_last_configuration(start):
    server = start(modules=tagged("first"))
    client = server.rpc()
    with Load(count_up, [server.rpc()]):
        for _ in range(9):
            server.signal(signal.SIGHUP)
        server.configure(modules=tagged("last"))
        server.signal(signal.SIGHUP)
        wait_for(lambda: client.call("tag") == "last", "the last configuration")
        server.wait_status(lambda status: status["state"] == "running", "the reloads to end")
    assert len(server.settle()["workers"]) == 2


def test_requests_during_a_reload_merge_into_one_more(start, gate):
    server = start(modules=tagged("first"))
    server.configure(modules=tagged("slow", on_start=gate.name))
    running = background(server.reload)
    gate.wait()
    for _ in range(5):
        server.signal(signal.SIGHUP)
        assert server.rpc().call("tag") == "first" and server.generation() == 1
    server.configure(modules=tagged("last"))
    gate.open()
    running.result(PATIENCE)
    server.wait_status(lambda status: (status["generation"], status["state"]) == (3, "running"),
                       "one more reload")
    assert server.rpc().call("tag") == "last"


def test_commands_at_the_same_time_are_all_answered(server):
    for command in [background(server.reload) for _ in range(4)]:
        assert "generation" in command.result(PATIENCE)


def test_a_stop_during_a_reload_ends_both(start, gate):
    server = start(modules=tagged("first"))
    reloading = background(server.reload_fails, modules=tagged("slow", on_start=gate.name))
    gate.wait()
    assert server.stop() == 0
    assert "stop" in reloading.result(PATIENCE)


@pytest.mark.parametrize("hook", ["on_save", "on_restore"])
def test_workers_exit_when_the_master_is_killed_in_a_reload(start, gate, hook):
    server = start(**release(**{hook: gate.name}))
    url = server.url("counter")
    counters(server, 5)[2].ask("mark")
    reloading = background(server.fails, "reload")
    gate.wait()
    server.kill(server.pid)
    reloading.result(PATIENCE)
    wait_for(lambda: not server.processes(), "the workers to exit")
    server.configure(listen=[url])
    server.exit_status = 0
    counters(server.start(), 1)


def test_connections_spread_evenly_when_the_worker_count_changes(start):
    server = start(stall_skip="20s")
    clients = [server.rpc() for _ in range(60)]
    for count, workers in enumerate([3, 2], 1):
        server.wait_connections(60)
        server.reload(workers=workers, task_workers=workers)
        loads = collections.Counter(client.call("pid") for client in clients).values()
        assert len(loads) == workers and max(loads) - min(loads) <= 2
        assert {client.call("count") for client in clients} == {count}
        assert len(server.settle()["workers"]) == 2 * workers


def test_a_new_limit_applies_to_connections_that_moved(server):
    client = server.connect("frames")
    client.send(frame(bytes(200)))
    client.read(204)
    server.reload(max_message=100)
    client.send(frame(bytes(200)))
    assert client.wait_closed() == b""


def test_listeners_are_added_and_removed_and_their_connections_live_on(start):
    server = start(listen=["rpc", "rpc+unix"])
    kept_url, removed_url = server.url(), server.url("rpc+unix")
    orphan = server.rpc("rpc+unix")
    old = orphan.call("pid")
    server.reload(listen=["rpc", "frames"])
    assert server.settle()["listeners"][0]["url"] == kept_url
    assert orphan.call("pid") != old
    added = server.connect("frames")
    added.send(frame(b"x"))
    assert added.read(5) == frame(b"x")
    with pytest.raises(FileNotFoundError):
        Connection(removed_url)
    server.reload()
    assert orphan.call("add", 1, 2) == 3


def test_a_busy_port_fails_the_reload_and_changes_nothing(server):
    before = server.status()["listeners"]
    with socket.create_server(("127.0.0.1", 0)) as busy:
        url = f"rpc://127.0.0.1:{busy.getsockname()[1]}"
        assert re.search(f"{url}.*in use", server.reload_fails(listen=["rpc+unix", url]))
    assert server.status()["listeners"] == before and server.generation() == 1
    assert not (server.folder / "rpc+unix").exists()
    assert server.rpc().call("add", 1, 2) == 3


def test_a_host_that_overlaps_an_open_listener_is_refused_with_the_way_out(start):
    server = start(listen=["rpc", "rpc+unix"])
    narrow = server.url()
    server.reload(listen=["rpc+unix"])
    server.reload(listen=["rpc+unix", narrow])
    said = server.reload_fails(listen=["rpc+unix", narrow.replace("127.0.0.1", "0.0.0.0")])
    assert f"overlaps {narrow}" in said and "in the next" in said
    assert server.rpc().call("add", 1, 2) == 3


def test_rollback_runs_the_previous_snapshot_as_a_new_generation(start, compiled, folder):
    path = shutil.copy(compiled("probe"), folder)
    server = start(modules=["demo", path])
    client = server.rpc()
    assert client.call("count") == 1
    assert re.search("previous|earlier", server.fails("rollback"))
    shutil.copyfile(compiled("probe", '-DBUILD_TAG="rebuilt"'), path)
    server.reload(workers=2)
    assert client.call("tag") == "rebuilt"
    server.succeeds("rollback")
    assert [client.call(each) for each in ("count", "tag", "generation")] == [2, "plain", 3]
    assert len(server.settle()["workers"]) == 2


def test_a_worker_that_outgrows_its_memory_is_renewed_with_its_connections(start):
    server = start(modules=["demo", "probe"], workers=2, max_worker_memory="96MiB")
    (grown, client), (other, _) = server.rpc_by_worker().items()
    assert client.call("count") == 1
    client.call("hog", 100 * MIB)
    process.wait_gone(grown)
    assert client.call("count") == 2
    assert server.settle()["generation"] == 1
    assert other in server.pids() and len(server.pids()) == 2
    server.kept_descriptors = 2  # the master's ends of the inbox of the seat that is now spare
    assert (server.counter("worker_renewals"), server.counter("worker_crashes")) == (1, 0)


def test_a_task_worker_is_renewed_too_and_no_task_is_lost(start):
    server = start(modules=["demo", "probe"], max_worker_memory="96MiB")
    [grown] = server.pids("task")
    with Load(lambda client, _: client.call("work", 2), [server.rpc(), server.rpc()]) as load:
        server.rpc().call("task_hog", 100 * MIB)
        process.wait_gone(grown)
        load.advance()
    assert (server.counter("worker_renewals"), server.counter("worker_crashes")) == (1, 0)


def test_many_reloads_under_load_lose_nothing_and_nothing_grows(start):
    server = start(**release(), workers=2)
    resting = counters(server, 100)

    def footprint_after(reloads):
        for _ in range(reloads):
            server.reload()
        server.settle()
        return process.memory(server.pid), len(server.processes())

    with Load(count_up, [server.rpc(), server.rpc()]):
        memory, processes = footprint_after(3)
        later_memory, later_processes = footprint_after(scaled(10, 100))
    assert later_processes == processes
    assert SANITIZED or later_memory - memory < MIB // 4
    assert set(generations(resting)) == {server.generation()}


@pytest.mark.parametrize("lasting", [False, True])
def test_a_new_worker_that_stalls_is_not_mistaken_for_too_little_room(start, gate, lasting):
    server = start()
    client, old = server.rpc(), server.pids() + server.pids("task")
    client.call("subscribe", "news")
    server.configure(modules=["demo", module("lifecycle", on_init=gate.name)],
                     stall_report="300ms" if lasting else "25s")
    reloading = background(server.reload_fails if lasting else server.reload)
    gate.wait(2)
    [io], [task] = (set(server.pids(role)) - set(old) for role in ("io", "task"))
    with contextlib.ExitStack() as stalling:
        with server.frozen(task):
            gate.open()
            server.wait_state(io, "ready")
            stalling.enter_context(server.frozen(io))
            client.call("publish", "news", 1)
            server.wait_state(io, "stalled")
        if lasting:
            assert f"io worker {io} is stalled" in reloading.result(PATIENCE)
        else:
            server.wait_state(task, "ready")
    reloading.result(PATIENCE)
    assert client.call("pid") == (old[0] if lasting else io)
