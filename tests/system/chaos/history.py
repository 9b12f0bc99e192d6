"""What happened in a run. Times are time.monotonic()."""
import collections
import itertools
from dataclasses import dataclass, field

TASK_WORKER = "task"
TLS_WORKER = "tls"


@dataclass
class Session:
    """One connection, from the client's side."""
    id: int
    scheme: str
    proven: float  # it was whole at this time: a later request has been answered
    port: int = 0
    ended: float = None
    failure: str = None  # why it ended, unless the client chose so
    counts: list = field(default_factory=list)
    subscribed: float = None
    said: list = field(default_factory=list)  # when each of its messages was sent
    echoed: list = field(default_factory=list)  # and when it had heard that message itself
    heard: dict = field(default_factory=lambda: collections.defaultdict(list))  # by sender
    notes: list = field(default_factory=list)  # the tasks that have written to its handle


@dataclass(slots=True)
class Call:
    """A task ("run"), a question to an actor ("enter") or an increment in the table ("bump")."""
    method: str
    subject: object
    session: Session
    began: float
    ended: float = None
    value: object = None
    error: str = None
    noted: bool = True  # what the task sent arrived before its result


@dataclass
class Kill:
    pid: int
    role: str
    began: float
    ended: float  # the master has reaped it
    held: set  # sessions and lives of actors
    ports: set  # of the clients whose sockets it had
    task: int  # the last that it started


Command = collections.namedtuple("Command", "name began ended failure")


class History:
    def __init__(self):
        self.ids = itertools.count(1)
        self.sessions, self.calls, self.kills, self.commands = [], [], [], []
        self.stops = []  # (began, ended)
        self.runs = collections.Counter()  # by task

    @property
    def faults(self):
        return len(self.kills) + len(self.stops) + len(self.commands)

    def summary(self):
        commands = collections.Counter(each.name + " failed" * bool(each.failure)
                                       for each in self.commands)
        calls = collections.Counter(f"{each.method} {each.error or ''}".strip()
                                    for each in self.calls if each.ended)
        heard = sum(len(numbers) for each in self.sessions for numbers in each.heard.values())
        lost = sum(bool(each.failure) for each in self.sessions)
        return (f"{self.faults} faults: {len(self.kills)} kills, {len(self.stops)} stops, "
                f"{dict(commands)}\n{len(self.sessions)} connections, {lost} of them cut; "
                f"{heard} messages heard; {dict(calls)}")


class Journal:
    """Follows the file that modules/chaos.c writes."""

    def __init__(self, path, history):
        path.touch()
        self.path, self._history, self._position = path, history, 0
        self.tasks, self.held = {}, collections.defaultdict(set)

    def catch_up(self):
        with self.path.open("rb") as file:
            file.seek(self._position)
            *lines, _ = file.read().split(b"\n")
        for line in lines:
            self._position += len(line) + 1
            event, pid, number = line.split()
            self._apply(event.decode(), int(pid), int(number))

    def _apply(self, event, pid, number):
        if event == "start":
            self.tasks[pid], self.held[pid] = None, set()
        elif event == "hold":
            self.held[pid].add(number)
        elif event == "free":
            self.held[pid].discard(number)
        else:
            self.tasks[pid] = number
            self._history.runs[number] += 1
