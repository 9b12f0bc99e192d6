"""The ways to measure. A trial sets a server up, then yields one sample for each round."""
import time
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum
from typing import Callable, Generator, Iterator

from .load import Load
from .process import connect
from .rig import Rig
from .script import Workload
from .servers import serve, split_cpus
from .web import get


class Measure(Enum):
    """Less is better in all but BUSY, CEILING and CORES."""
    CPU = "CPU, µs"
    BUSY = "server busy, %"
    TIME = "time, µs"
    P50 = "p50, µs"
    P99 = "p99, µs"
    P999 = "p99.9, µs"
    LONGEST = "longest wait, ms"
    RELOAD = "reload, ms"
    BYTES = "memory each, B"
    MEMORY = "memory, MiB"
    READY = "first reply, ms"
    IDLE = "CPU at rest, %"
    MEMORY_GROWTH = "memory growth, %"
    DESCRIPTOR_GROWTH = "more descriptors"
    PROCESS_GROWTH = "more processes"
    MASTER = "master's CPU, µs"
    WORKERS = "workers' CPU, µs"
    CEILING = "most a second"
    CORES = "busy cores at the limit"


Sample = dict[Measure, float]
Samples = Generator[Sample, None, None]
Trial = Callable[[Rig, str, Workload], Samples]

SETTLE_SECONDS = 10
SCRAPES = 10
REST_SECONDS = 0.5
BUN_WARM_SECONDS = 0.8  # its compiler's threads come and go, so they cannot be watched


@contextmanager
def warmed(rig: Rig, name: str, workload: Workload) -> Iterator[Load]:
    if name == "floor":
        workload = replace(workload, calls_out=False)
    with serve(rig, name, workload) as server, Load(rig, server, workload) as load:
        if workload.two_cpus or workload.spread:
            load.run(0)
            split_cpus(rig, name, server, workload)
        if name == "Bun":
            load.run(BUN_WARM_SECONDS)
        load.warm()
        yield load


def spent(cpu_ns: int, elapsed_ns: int, operations: int) -> Sample:
    return {Measure.CPU: cpu_ns / operations / 1000, Measure.BUSY: 100 * cpu_ns / elapsed_ns,
            Measure.TIME: elapsed_ns / operations / 1000}


def cost(load: Load, workload: Workload, seconds: float) -> Sample:
    """Late compiling is left out: a server that had run for days would have finished it."""
    server = load.server
    before, compiler_before = server.cpu_ns(), server.compiler_ns()
    run = load.run(seconds)
    cpu_ns = server.cpu_ns_since(before) - (server.compiler_ns() - compiler_before)
    return spent(cpu_ns, run.elapsed_ns, run.batches * workload.operations)


def flat_out(rig: Rig, name: str, workload: Workload) -> Samples:
    with warmed(rig, name, workload) as load:
        while True:
            yield cost(load, workload, rig.seconds)


def among_idle(rig: Rig, name: str, workload: Workload) -> Samples:
    """After each round every idle connection must answer: a server may not shed them."""
    crowd = replace(workload, connections=workload.idle)
    with (serve(rig, name, workload) as server, Load(rig, server, crowd) as idle,
          Load(rig, server, workload) as load):
        idle.run(0)
        load.warm()
        while True:
            sample = cost(load, workload, rig.seconds)
            idle.run(0)
            yield sample


def event_streams(rig: Rig, name: str, workload: Workload) -> Samples:
    """Each round has new streams, since one that is 15 s old gets a comment to keep it open."""
    if name == "floor":  # it tells no connection from another, so a subscriber publishes
        workload = replace(workload, publisher=None)
    with serve(rig, name, workload) as server:
        with Load(rig, server, workload) as load:
            load.warm()
        while True:
            with Load(rig, server, workload) as load:
                load.run(0)
                sample = cost(load, workload, rig.seconds)
            yield sample


def master_share(rig: Rig, name: str, workload: Workload) -> Samples:
    """The master is one thread. When it fills a core, the workers fill as many as they use for
    each unit of its time."""
    with warmed(rig, name, workload) as load:
        server, master = load.server, load.server.child.pid
        copies = workload.connections if workload.pattern == "broadcast" else 1
        while True:
            before = server.cpu_ns()
            operations = load.run(rig.seconds).batches * workload.operations // copies
            master_ns = server.cpu_ns()[master] - before[master]
            workers_ns = server.cpu_ns_since(before) - master_ns
            yield {Measure.MASTER: master_ns / operations / 1000,
                   Measure.WORKERS: workers_ns / operations / 1000,
                   Measure.CEILING: operations / master_ns * 1e9,
                   Measure.CORES: 1 + workers_ns / master_ns}


def first_batch(rig: Rig, name: str, workload: Workload) -> Samples:
    """One batch on a new server, for work that leaves something behind."""
    while True:
        with serve(rig, name, workload) as server, Load(rig, server, workload) as load:
            before = server.memory()
            sample = cost(load, workload, 0)
            sample[Measure.BYTES] = (server.memory() - before) / workload.operations
        yield sample


def idle_connections(rig: Rig, name: str, workload: Workload) -> Samples:
    """What a warm server grows by when connections each make one request and stay."""
    while True:
        with warmed(rig, name, replace(workload, connections=64)) as few:
            before = few.server.memory()
            with Load(rig, few.server, workload) as many:
                grown = few.server.memory() - before
                many.run(0)  # a server that had closed them would look small
        yield {Measure.BYTES: grown / workload.connections}


def at_rest(rig: Rig, name: str, workload: Workload) -> Samples:
    while True:
        with serve(rig, name, replace(workload, workers=2), task_workers=2) as server:
            if not workload.greeting.is_answered(server):
                raise server.failure("wrong reply")
            ready = time.monotonic() - server.started
            time.sleep(REST_SECONDS / 2)
            before = server.cpu_ns()
            time.sleep(REST_SECONDS)
            sample = {Measure.IDLE: server.cpu_ns_since(before) / REST_SECONDS / 1e7,
                      Measure.READY: ready * 1000,
                      Measure.MEMORY: server.memory(code=True) / 2**20}
        yield sample


def scrapes(rig: Rig, name: str, workload: Workload) -> Samples:
    """Each scrape must list every method of the workload."""
    with warmed(rig, name, workload) as load:
        server = load.server
        while True:
            before = server.cpu_ns()
            started = time.monotonic_ns()
            for _ in range(SCRAPES):
                with connect(server.folder / "admin") as admin, admin.makefile("rb") as stream:
                    admin.sendall(get("/metrics"))
                    if stream.read().count(b"\nferry_handler_calls_total{") < workload.names:
                        raise server.failure("a scrape leaves out methods")
            yield spent(server.cpu_ns_since(before), time.monotonic_ns() - started, SCRAPES)
