"""A server's process, and what the kernel knows of it and its descendants."""
import os
import re
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from .rig import PEERS, Failed, pinned

START_SECONDS = 30
STOP_SECONDS = 10
ENVIRONMENT = {**os.environ, "OPENSSL_CONF": str(PEERS / "openssl.cnf")}

Address = int | Path  # a port on loopback, or a Unix socket


def connect(address: Address) -> socket.socket:
    if isinstance(address, int):
        return socket.create_connection(("127.0.0.1", address), timeout=START_SECONDS)
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(START_SECONDS)
    try:
        connection.connect(str(address))
    except OSError:
        connection.close()
        raise
    return connection


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Process:
    """Entering it starts the command and waits for its socket; leaving it ends the whole group."""

    def __init__(self, command: list[object], cpus: set[int], address: Address,
                 folder: Path) -> None:
        self.command = pinned(cpus, *command)
        self.address = address
        self.folder = folder
        self.log = folder / "log"

    def __enter__(self) -> "Process":
        with self.log.open("ab") as log:
            self.started = time.monotonic()
            # Not a session: Linux would schedule that as a group, whatever its members' priorities.
            self.child = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log,
                                          stderr=log, cwd=self.folder, process_group=0,
                                          env=ENVIRONMENT)
        try:
            self._await_socket()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.child.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()

    def _await_socket(self) -> None:
        while self.child.poll() is None and time.monotonic() < self.started + START_SECONDS:
            with suppress(ConnectionRefusedError, FileNotFoundError), self.connect():
                return
            time.sleep(0.0005)
        raise self.failure("did not start")

    def connect(self) -> socket.socket:
        return connect(self.address)

    def failure(self, cause: str) -> Failed:
        return Failed(f"{cause}\n{self.log.read_text(errors='replace')[-2000:]}")

    def pids(self) -> list[int]:
        pids = [self.child.pid]
        for pid in pids:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(FileNotFoundError, ProcessLookupError):
                    pids += map(int, children.read_text().split())
        return pids

    def threads(self, name: str) -> list[int]:
        """The first process's threads whose names match a pattern."""
        found = []
        for task in Path(f"/proc/{self.child.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                if re.search(name, (task / "comm").read_text()):
                    found.append(int(task.name))
        return found

    def cpu_ns(self) -> dict[int, int]:
        """Each process's CPU clock, which covers user and kernel time of all its threads."""
        return {pid: time.clock_gettime_ns(~pid << 3 | 2)  # as clock_getcpuclockid(3) makes it
                for pid in self.pids()}

    def cpu_ns_since(self, before: dict[int, int]) -> int:
        after = self.cpu_ns()
        if before.keys() - after.keys():
            raise self.failure("a process ended during the round")
        return sum(after.values()) - sum(before.values())

    def compiler_ns(self) -> int:
        """The CPU time of the JVM's compiler threads."""
        return sum(int(Path(f"/proc/{thread}/schedstat").read_text().split()[0])
                   for thread in self.threads("CompilerThre"))

    def memory(self, code: bool = False) -> int:
        """Proportional set size in bytes. Code's share varies with what else the machine runs."""
        field = "Pss" if code else "Pss_(?:Anon|Shmem)"
        rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in self.pids())
        return 1024 * sum(map(int, re.findall(rf"^{field}: +(\d+)", rollups, re.MULTILINE)))

    def descriptors(self) -> int:
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in self.pids())
