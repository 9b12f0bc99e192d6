"""The load generator, connected to a server and waiting for runs."""
import json
import subprocess
import sys
from dataclasses import dataclass

from .process import Process
from .rig import Rig, pinned
from .script import Workload

WARM_SLICE = 0.2
WARM_SLICES_AT_MOST = 60
QUIET_SLICES = 3
QUIET_COMPILER_SHARE = 0.02


@dataclass(frozen=True)
class Run:
    batches: int
    elapsed_ns: int
    p50_us: int
    p99_us: int
    p999_us: int
    longest_us: int


class Load:
    """Entering it opens the connections, and leaving it closes them."""

    def __init__(self, rig: Rig, server: Process, workload: Workload,
                 others: Process | None = None) -> None:
        """With `others`, only the first connection goes to `server`."""
        self.server = server
        self.batches = 0  # answered so far, in all runs
        shares_cpu = (workload.two_cpus or workload.spread or workload.calls_out
                      or workload.service in ("proxy", "bridge"))
        addresses = f"{server.address},{(others or server).address}"
        scripts = ",".join(str(each.fitted(server).write(rig.folder()))
                           for each in (workload.publisher, workload) if each)
        self.command = pinned({rig.load_cpu}, rig.build / "bench/load", addresses, scripts,
                              workload.connections, workload.pattern,
                              "resume" if workload.resumes else "tls" if workload.tls else "clear",
                              "sleep" if shares_cpu else "spin")

    def __enter__(self) -> "Load":
        self.child = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                      stderr=subprocess.STDOUT, bufsize=0)
        try:
            self._read(b"ready")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.communicate()

    def _read(self, start: bytes) -> bytes:
        assert self.child.stdout
        line = self.child.stdout.readline()
        if not line.startswith(start):
            raise self.server.failure(repr(line + self.child.stdout.read())[2:-1])
        return line

    def start(self, seconds: float, rate: float = 0) -> None:
        assert self.child.stdin
        self.child.stdin.write(f"{seconds} {rate}\n".encode())

    def finish(self) -> Run:
        run = Run(**json.loads(self._read(b"{")))
        self.batches += run.batches
        return run

    def run(self, seconds: float, rate: float = 0) -> Run:
        """Batches at `rate` a second, or flat out. With 0 seconds, one on each connection."""
        self.start(seconds, rate)
        return self.finish()

    def warm(self, rate: float = 0) -> None:
        """Loads the server until its compiler, if it has one, has gone quiet."""
        quiet = 0
        for _ in range(WARM_SLICES_AT_MOST):
            before = self.server.compiler_ns()
            elapsed_ns = self.run(WARM_SLICE, rate).elapsed_ns
            compiling = self.server.compiler_ns() - before > elapsed_ns * QUIET_COMPILER_SHARE
            quiet = 0 if compiling else quiet + 1
            if quiet == (QUIET_SLICES if before else 1):
                return
        print("The JVM is still compiling at the end of its warm-up.", file=sys.stderr)
