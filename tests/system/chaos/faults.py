"""What is done to the server: signals from one thread, and commands from another."""
import contextlib
import os
import signal
import time
from pathlib import Path
from time import monotonic

from chaos.history import Command, Kill
from support import process
from support.wait import wait_for


def client_ports(pid):
    """The far ports of the process's TCP sockets."""
    links = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        links.add(os.readlink(link))
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
    return {int(row[2][-4:], 16) for row in rows if f"socket:[{row[9]}]" in links}


def role_of(pid):
    """From the process itself: in a long run its pid has had other owners, in other roles."""
    return Path(f"/proc/{pid}/cmdline").read_text().rstrip("\0").rpartition("\0")[2]


class Signals:
    """Kills any of the master's children, and stops any process for a while."""

    def __init__(self, server, history, journal, random):
        self._server, self._history, self._journal, self._random = server, history, journal, random

    def run(self, ending):
        while not ending.wait(self._random.uniform(0, 0.6)):
            kills, place = self._random.random() < 0.45, self._random.random()
            length = self._random.choice([0.01, 0.03, 0.05, 0.15, 0.15, 0.3, 0.3, 1.3])
            pids = process.children(self._server.pid) + [self._server.pid] * (not kills)
            if not pids:
                continue
            pid, began = pids[int(place * len(pids))], monotonic()
            with contextlib.suppress(ProcessLookupError):  # it has just exited
                if kills:
                    self._kill(pid, began)
                else:
                    self._stop(pid, began, length)

    def _freeze(self, pid):
        os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: process.state(pid) in ("T", "Z", None), f"{pid} to stop")

    def _stop(self, pid, began, length):
        try:
            self._freeze(pid)
            time.sleep(length)
            os.kill(pid, signal.SIGCONT)
        finally:
            self._history.stops.append((began, monotonic()))

    def _kill(self, pid, began):
        """The victim stands still first, so that what it holds can be read."""
        role, ports, journal = None, set(), self._journal
        self._freeze(pid)
        with contextlib.suppress(FileNotFoundError, PermissionError):
            role = role_of(pid)
            ports = client_ports(pid)
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: process.state(pid) is None, f"the master to reap {pid}")
        journal.catch_up()
        self._history.kills.append(Kill(pid, role, began, monotonic(),
                                        journal.held.pop(pid, set()), ports,
                                        journal.tasks.get(pid)))


class Commands:
    def __init__(self, server, history, random):
        self._server, self._history, self._random = server, history, random

    def run(self, ending):
        while not ending.wait(self._random.uniform(0, 1.6)):
            self.give(self._random.choice(["reload", "rollback", "resize", "resize", "upgrade"]))

    def give(self, name):
        if name == "resize":
            self._server.configure(workers=self._random.randint(1, 4),
                                   task_workers=self._random.randint(1, 3),
                                   tls_workers=self._random.choice([1, 2, 2, 2]))
        began = monotonic()
        result = self._server.command("reload" if name == "resize" else name)
        failure = (result.output or "no reason") if result.returncode else None
        self._history.commands.append(Command(name, began, monotonic(), failure))
