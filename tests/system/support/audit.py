"""The checks that end every test: descriptors, and the log."""
import collections
import re

from support import process
from support.wait import wait_for

LOG_LINE = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z (?P<level>\w+) +\w+\[\d+\]: ")
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


def check_log(log, expected_errors):
    assert not SANITIZER_REPORT.search(log), "a sanitizer reported a fault"
    errors = [line for line in log.splitlines()
              if (parts := LOG_LINE.match(line)) and parts["level"] == "error"]
    unexpected = [line for line in errors
                  if not any(re.search(pattern, line) for pattern in expected_errors)]
    assert not unexpected, "unexpected errors in the log:\n" + "\n".join(unexpected[:20])


def _shape(status):
    """What decides how many descriptors a server at rest needs."""
    return (sorted(worker["role"] for worker in status["workers"]),
            [each["url"] for each in status["listeners"]], len(status["modules"]))


def _kinds(pid):
    return collections.Counter("file" if each.startswith("/") else each
                               for each in process.descriptors(pid))


def _roles(master, status):
    return {master: "master"} | {each["pid"]: each["role"] for each in status["workers"]}


class Descriptors:
    """What a server held when it started, to compare with what it holds at the end."""

    def __init__(self, master, status):
        self._master = master
        self._shape = _shape(status)
        self._allowed = collections.defaultdict(collections.Counter)
        for pid, role in _roles(master, status).items():
            kinds = _kinds(pid)
            kinds["file"] *= 2  # the previous snapshot is kept for a rollback
            self._allowed[role] |= kinds

    def check(self, status, kept, timeout):
        """Each process may hold `kept` descriptors more, and there are no others."""
        wait_for(lambda: not self._leaks(status, kept),
                 lambda: f"leaked descriptors to close: {self._leaks(status, kept)}", timeout)
        listed = _roles(self._master, status).keys()
        wait_for(lambda: set(process.children(self._master)) <= listed,
                 lambda: f"the master's children to be among {list(listed)}", timeout)

    def _leaks(self, status, kept):
        leaks = {}
        for pid, role in _roles(self._master, status).items():
            held = _kinds(pid)
            if _shape(status) == self._shape:
                extra = held - self._allowed[role]
            else:  # With another shape, only clients' sockets can be told from the server's own.
                listening = len(status["listeners"]) if role == "master" else 0
                tcp = held["socket:TCP"] + held["socket:TCPv6"]
                extra = collections.Counter(TCP=tcp - listening)
            if extra.total() > kept:
                leaks[f"{role}[{pid}]"] = dict(extra)
        return leaks
