"""What /proc tells about a process."""
import contextlib
import os
import re
from pathlib import Path

from support.wait import wait_for


def _stat(pid):
    """The fields that follow the command's name; none if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


def _field(pid, file, name):
    return int(re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.M)[1])


def state(pid):
    """The letter that ps shows, or None."""
    return next(iter(_stat(pid)), None)


def alive(pid):
    return state(pid) not in (None, "Z", "X")


def wait_gone(*pids):
    wait_for(lambda: not any(map(alive, pids)), f"the exit of {pids}")


def children(pid):
    """Zombies included."""
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def session(leader):
    """The living processes of the session that this pid began."""
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [pid for pid in pids if _stat(pid)[3:4] == [str(leader)] and alive(pid)]


def descriptors(pid):
    """What each descriptor is: a path, "pipe", "anon_inode", or a protocol as in "socket:TCP"."""
    found = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):  # it was closed meanwhile
            target = os.readlink(link)
            if target.startswith("socket:"):
                protocol = os.getxattr(link, "system.sockprotoname").rstrip(b"\0").decode()
                found.append(f"socket:{protocol}")
            else:
                found.append(target if target.startswith("/") else target.partition(":")[0])
    return found


def cpu_seconds(*pids):
    ticks = sum(int(field) for pid in pids for field in _stat(pid)[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


def wakeups(pid):
    """How often the process has gone to sleep, and so how often it was woken."""
    return _field(pid, "status", "voluntary_ctxt_switches")


def memory(pid, kind="RssAnon"):
    """Bytes of a kind that /proc/PID/status lists."""
    return _field(pid, "status", kind) * 1024
