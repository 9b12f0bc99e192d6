"""Waiting on conditions, and on module code that stands at a gate."""
import os
import time

# Seconds before a wait gives up. Only a failing test waits this long.
PATIENCE = int(os.environ.get("FERRY_PATIENCE", 30))


def wait_for(condition, what, timeout=None):
    """Returns the condition's first true value. `what` is text, or a function that gives it."""
    deadline = time.monotonic() + (timeout or PATIENCE)
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


class Gate:
    """Holds the module code that calls gate_wait(name) until the test opens it."""

    def __init__(self, path):
        self.name = str(path)
        self._arrivals = path
        self._opened = path.with_suffix(".open")
        path.touch()
        path.chmod(0o666)

    def arrivals(self):
        """The pid behind each arrival so far."""
        return [int(pid) for pid in self._arrivals.read_text().split()]

    def wait(self, count=1):
        """Waits for that many arrivals, and returns the pid of the one that made the count."""
        wait_for(lambda: len(self.arrivals()) >= count, f"{count} at {self.name}")
        return self.arrivals()[count - 1]

    def open(self):
        self._opened.touch()
