"""What the server does not spend: allocations when busy, and CPU when idle."""
import sys
import time

import pytest

from support import process
from support.build import MIB, SANITIZED
from support.client import frame


def call_in_batches(client, *call):
    for call_id in client.begin_all([call] * 20):
        client.result(call_id)


def echo_frames(client):
    sent = frame(bytes(64)) * 20
    client.send(sent)
    assert client.read(len(sent)) == sent


@pytest.mark.skipif(SANITIZED, reason="the sanitizer has an allocator of its own")
@pytest.mark.parametrize("scheme, step", [
    ("rpc", lambda client: call_in_batches(client, "add", 1, 2)),
    ("rpc", lambda client: call_in_batches(client, "count")),
    ("rpc", lambda client: call_in_batches(client, "work", 0)),
    ("frames", echo_frames),
], ids=["add", "count", "work", "frames"])
def test_steady_requests_allocate_nothing(start, compiled, folder, scheme, step):
    server = start(listen=[scheme],
                   env={"LD_PRELOAD": str(compiled("allocations")), "ALLOCATIONS": str(folder)})
    client, workers = server.rpc(scheme), server.pids() + server.pids("task")

    def allocations_after(rounds):
        for _ in range(rounds):
            step(client)
        return [int.from_bytes((folder / str(pid)).read_bytes(), sys.byteorder) for pid in workers]

    warm = allocations_after(100)
    assert all(warm), "the counter is not in place"
    assert allocations_after(200) == warm


def test_replies_to_one_read_are_one_write(server):
    call_in_batches(server.rpc(), "add", 1, 2)
    server.wait_counter("flushes")
    assert server.counter("flushes") == 1


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory would be measured")
def test_many_workers_touch_little_shared_memory(start):
    server = start(workers=64, task_workers=8, dispatch="round-robin", stall_skip="20s")
    assert [server.rpc().call("work", 0) for _ in range(64)] == [0] * 64
    assert max(process.memory(pid, "RssShmem") for pid in server.processes()) < 4 * MIB


def test_an_idle_server_uses_no_cpu(start):
    server = start(workers=4, task_workers=4)
    for client in server.rpc_by_worker().values():
        client.call("work", 1)
    workers = server.pids() + server.pids("task")
    cpu, wakeups = process.cpu_seconds(server.pid, *workers), sum(map(process.wakeups, workers))
    time.sleep(0.5)
    assert process.cpu_seconds(server.pid, *workers) - cpu < 0.05
    assert sum(map(process.wakeups, workers)) - wakeups <= 2 * len(workers)
