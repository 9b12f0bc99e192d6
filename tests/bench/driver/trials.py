"""The ways to measure. A trial sets a server up, then yields one sample for each round."""
import os
import time
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum
from functools import cache
from statistics import median
from typing import Callable, Generator, Iterator

from . import workloads
from .load import Load, Run
from .process import Process
from .rig import Rig
from .script import Workload
from .servers import ferry_command, ferry_status, ferry_workers, serve, split_cpus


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

SHORT_CALLS_A_SECOND = 5000
SETTLE_SECONDS = 10
LONG_ROUND = 5  # in ordinary rounds: for the rare events behind a p99.9
RELOAD_ROUND = 1.5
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


def cost(load: Load, workload: Workload, seconds: float) -> Sample:
    """Late compiling is left out: a server that had run for days would have finished it."""
    server = load.server
    before, compiler_before = server.cpu_ns(), server.compiler_ns()
    run = load.run(seconds)
    cpu_ns = server.cpu_ns_since(before) - (server.compiler_ns() - compiler_before)
    operations = run.batches * workload.operations
    return {Measure.CPU: cpu_ns / operations / 1000, Measure.BUSY: 100 * cpu_ns / run.elapsed_ns,
            Measure.TIME: run.elapsed_ns / operations / 1000}


def waits(run: Run) -> Sample:
    return {Measure.P50: run.p50_us, Measure.P99: run.p99_us, Measure.P999: run.p999_us,
            Measure.LONGEST: run.longest_us / 1000}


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


def short_calls(rig: Rig, name: str, workload: Workload) -> Samples:
    with warmed(rig, name, workload) as load:
        while True:
            yield waits(load.run(rig.seconds, SHORT_CALLS_A_SECOND))


def short_calls_beside_tasks(rig: Rig, name: str, workload: Workload) -> Samples:
    """The task worker sleeps in a task for the whole of each round."""
    sleep_ms = round(rig.seconds * 1000) + 100
    nap = replace(workload, batch=workloads.call(0, "work", [sleep_ms], sleep_ms), connections=1,
                  two_cpus=True)
    with warmed(rig, name, workload) as load, Load(rig, load.server, nap) as sleeper:
        while True:
            sleeper.start(0)
            run = load.run(rig.seconds, SHORT_CALLS_A_SECOND)
            sleeper.finish()
            yield waits(run)


def short_calls_beside_flood(rig: Rig, name: str, workload: Workload) -> Samples:
    """The task worker writes to another connection as fast as it can. It and that connection's
    reader get only what the timed load leaves of its CPU, so that they do not delay the timing."""
    flood = replace(workloads.flood(10_000), two_cpus=True)
    with warmed(rig, name, flood) as flooded, Load(rig, flooded.server, workload) as load:
        for pid in [flooded.child.pid, *ferry_workers(rig, flooded.server, "task")]:
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
        while True:
            flooded.start(rig.seconds + 0.1)
            run = load.run(rig.seconds, SHORT_CALLS_A_SECOND)
            flooded.finish()
            yield waits(run)


@cache
def half_of_netty(rig: Rig, workload: Workload) -> float:
    with warmed(rig, "Netty", workload) as load:
        runs = [load.run(rig.seconds) for _ in range(5)]
    return median(run.batches / run.elapsed_ns * 1e9 for run in runs) / 2


def half_load(rig: Rig, name: str, workload: Workload) -> Samples:
    rate = half_of_netty(rig, workload)
    with warmed(rig, name, workload) as load:
        load.warm(rate)  # a loop that sleeps takes paths that a busy one has not compiled
        while True:
            yield waits(load.run(rig.seconds * LONG_ROUND, rate))


def settle(rig: Rig, server: Process) -> None:
    """Waits until the older generations are gone, so that every connection has moved or closed."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < deadline:
        status = ferry_status(rig, server)
        if all(worker["generation"] == status["generation"] for worker in status["workers"]):
            return
        time.sleep(0.01)
    raise server.failure("an old worker is still running after the reload")


def reload_under(rig: Rig, load: Load, rate: float) -> Sample:
    """Reloads once. The load runs from before the command until after it."""
    seconds = rig.seconds * RELOAD_ROUND
    while True:
        load.start(seconds, rate)
        started = time.monotonic()
        ferry_command(rig, load.server, "reload")
        took = time.monotonic() - started
        run = load.finish()
        settle(rig, load.server)
        if took < seconds:
            return {Measure.RELOAD: took * 1000, **waits(run)}
        seconds = 2 * took


def half_load_reloading(rig: Rig, name: str, workload: Workload) -> Samples:
    """A peer has no reload, and is left quiet."""
    if name != "ferry":
        yield from half_load(rig, name, workload)
    rate = half_of_netty(rig, workload)
    with warmed(rig, name, workload) as load:
        while True:
            yield reload_under(rig, load, rate)


def reload(rig: Rig, name: str, workload: Workload) -> Samples:
    with serve(rig, name, workload) as server, Load(rig, server, workload) as load:
        while True:
            sample = reload_under(rig, load, SHORT_CALLS_A_SECOND)
            load.run(0)
            yield sample


def hundred_reloads(rig: Rig, name: str, workload: Workload) -> Samples:
    """Counts the second hundred: during the first, the master's heap reaches its working size."""
    def holdings_after(reloads: int) -> tuple[int, int, int]:
        for _ in range(reloads):
            reload_under(replace(rig, seconds=0.02), load, 0)
        return server.memory(), server.descriptors(), len(server.pids())

    with warmed(rig, name, workload) as load:
        server = load.server
        while True:
            before, after = holdings_after(100), holdings_after(100)
            yield {Measure.MEMORY_GROWTH: 100 * (after[0] / before[0] - 1),
                   Measure.DESCRIPTOR_GROWTH: after[1] - before[1],
                   Measure.PROCESS_GROWTH: after[2] - before[2]}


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
