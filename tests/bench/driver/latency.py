"""Trials that time requests at a fixed rate: quiet, beside other work, and during reloads."""
import os
import time
from dataclasses import replace
from functools import cache
from statistics import median

from . import messages, rpc
from .load import Load, Run
from .process import Process
from .rig import Rig
from .script import Workload
from .servers import ferry_command, ferry_status, ferry_workers, serve
from .trials import SETTLE_SECONDS, Measure, Sample, Samples, warmed

SHORT_CALLS_A_SECOND = 5000
LONG_ROUND = 5  # in ordinary rounds: for the rare events behind a p99.9
RELOAD_ROUND = 1.5


def waits(run: Run) -> Sample:
    return {Measure.P50: run.p50_us, Measure.P99: run.p99_us, Measure.P999: run.p999_us,
            Measure.LONGEST: run.longest_us / 1000}


def short_calls(rig: Rig, name: str, workload: Workload) -> Samples:
    with warmed(rig, name, workload) as load:
        while True:
            yield waits(load.run(rig.seconds, SHORT_CALLS_A_SECOND))


def short_calls_beside_tasks(rig: Rig, name: str, workload: Workload) -> Samples:
    """The task worker sleeps in a task for the whole of each round."""
    sleep_ms = round(rig.seconds * 1000) + 100
    nap = replace(workload, batch=rpc.call(0, "work", [sleep_ms], sleep_ms), connections=1,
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
    flood = replace(messages.flood(10_000), two_cpus=True)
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
