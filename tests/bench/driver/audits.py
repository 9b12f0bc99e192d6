"""Trials that check, after each round, what the replies cannot show."""
import time
from typing import Callable

from .load import Load
from .rig import Rig
from .rpc import call
from .script import Workload
from .servers import ferry_status
from .trials import SETTLE_SECONDS, Samples, Trial, cost, warmed

DELAY_MS = 1
DELAY_PROBES = 20


def audited(audit: Callable[[Rig, str, Load, Workload], None]) -> Trial:
    """The floor does none of the work, so it has nothing to show."""
    def trial(rig: Rig, name: str, workload: Workload) -> Samples:
        with warmed(rig, name, workload) as load:
            while True:
                sample = cost(load, workload, rig.seconds)
                if name != "floor":
                    audit(rig, name, load, workload)
                yield sample
    return trial


def await_count(load: Load, workload: Workload, agrees: Callable[[int], bool]) -> None:
    """Waits until the server agrees with the number of operations that it has been sent."""
    greetings = workload.connections if workload.pattern == "churn" else 0
    count = (load.batches + greetings) * workload.operations
    deadline = time.monotonic() + SETTLE_SECONDS
    while not agrees(count):
        if time.monotonic() > deadline:
            raise load.server.failure(f"the server has not counted {count} operations")
        time.sleep(0.01)


def counted(method: str) -> Trial:
    """The method must return the number of operations so far, in every worker. Each call has a
    new connection, and those go round the workers."""
    return audited(lambda rig, name, load, workload: await_count(
        load, workload, lambda count: all(call(0, method, [], count).is_answered(load.server)
                                          for _ in range(4 * workload.workers))))


@audited
def metered(rig: Rig, name: str, load: Load, workload: Workload) -> None:
    """Only ferry has a way to report its metrics."""
    if name == "ferry":
        await_count(load, workload, lambda count:
                    bool(ferry_status(rig, load.server)["metrics"]["bench_orders"] == count))


@audited
def logged(rig: Rig, name: str, load: Load, workload: Workload) -> None:
    """The log also has the greetings, and the driver's own two requests."""
    await_count(load, workload, lambda count: load.server.log.read_bytes().count(b'"GET /')
                == count + workload.connections + 2)


@audited
def delayed(rig: Rig, name: str, load: Load, workload: Workload) -> None:
    """Lone calls show the delay, which under load is hidden by the wait for the server."""
    later = call(0, "later", [DELAY_MS], None)
    with load.server.connect() as connection, connection.makefile("rb") as stream:
        for _ in range(DELAY_PROBES):
            started = time.monotonic()
            connection.sendall(later.request)
            reply = stream.read(len(later.reply))
            took_ms = (time.monotonic() - started) * 1000
            if reply != later.reply or took_ms < DELAY_MS:
                raise load.server.failure(f"a {DELAY_MS} ms timer gave {reply!r} in {took_ms} ms")
