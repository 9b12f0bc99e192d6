"""A real ferry server in a private folder, and the commands that drive it."""
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from support import audit, process, tls
from support.build import FERRY, module_path
from support.client import Connection, Rpc
from support.wait import PATIENCE, wait_for

NOBODY = 65534

# Few processes start quickly, and a busy machine must not pass for a stalled worker.
DEFAULTS = {"modules": ["demo"], "listen": ["rpc"], "workers": 1, "task_workers": 1,
            "stall_report": "25s"}


def module(name, /, **settings):
    """An entry of `modules` with settings."""
    return {"path": name, "settings": settings}


class Server:
    """Settings are the YAML's own, with three short forms: a module may be a bare name ("demo"), a
    listener may be a bare scheme ("rpc"), and None leaves a setting out.

    `text` is the whole YAML file instead. `flags` follow `ferry run`, and `prefix` is a command
    that leads it, such as ["prlimit", "--nofile=64"]. `unprivileged` gives up root, if held.
    `popen` are more options for subprocess.Popen.
    """

    def __init__(self, folder, *, text=None, flags=(), prefix=(), env=None, binary=FERRY,
                 unprivileged=False, popen=None, **settings):
        self.folder = folder
        self.control = folder / "control"
        self.config_path = folder / "ferry.yaml"
        self.log_path = folder / "log"
        self.binary = binary
        self.pid = None
        self.exit_status = 0  # what the end of the test expects
        self.kept_descriptors = 0  # how many each process may gain on purpose
        self.settings = dict(DEFAULTS)
        self._flags, self._prefix, self._env = flags, prefix, env or {}
        self._popen = popen or {}
        self._process = self._descriptors = None
        self._expected_errors, self._clients, self._urls = [], [], {}
        self.user = {}  # the options that run a process as the server's user
        if unprivileged and os.geteuid() == 0:
            self.user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            os.chown(folder, NOBODY, NOBODY)
            self.binary = self._within_reach(binary)
        if text is None:
            self.configure(**settings)
        else:
            self.config_path.write_text(text)

    # Configuration

    def configure(self, **changes):
        """Rewrites the file in one step, as JSON, which is YAML too."""
        self.settings.update(changes)
        settings = {key: value for key, value in self.settings.items() if value is not None}
        for key, expand in ("modules", self._module), ("listen", self._listener):
            if key in settings:
                settings[key] = [expand(entry) for entry in settings[key]]
        if any(tls.is_tls(entry["url"] if isinstance(entry, dict) else entry)
               for entry in settings.get("listen", [])):
            settings = {"tls_workers": 1} | tls.localhost().settings | settings
        draft = self.folder / "draft"
        draft.write_text(json.dumps(settings, indent=2, default=str) + "\n")
        draft.replace(self.config_path)

    def _module(self, entry):
        if isinstance(entry, dict):
            return entry | {"path": self._module(entry["path"])}
        return self._within_reach(entry if ".so" in str(entry) else module_path(entry))

    def _listener(self, entry):
        if isinstance(entry, dict):
            return entry | {"url": self._listener(entry["url"])}
        if "://" in entry:
            return entry
        return f"{entry}://{self.folder}/{entry}" if "+unix" in entry else f"{entry}://127.0.0.1:0"

    def _within_reach(self, path):
        """The build may lie where another user cannot read it."""
        return Path(shutil.copy(path, self.folder)) if self.user else path

    # Starting and ending

    def launch(self):
        """Starts `ferry run`, and does not wait."""
        command = [*self._prefix, self.binary, "run", "--config", self.config_path,
                   "--control", self.control, *self._flags]
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, cwd=self.folder,
                env=os.environ | {"TMPDIR": str(self.folder)} | self._env, start_new_session=True,
                **{"stderr": log} | self.user | self._popen)
        self.pid = self._process.pid
        return self

    def start(self):
        """Starts it, and waits until every worker is ready."""
        self.launch()
        wait_for(lambda: not self.running or self.control.exists() and self._answers(), "a start")
        assert self.running, f"ferry did not start:\n{self.log}"
        status = self.settle()
        self._descriptors = audit.Descriptors(self.pid, status)
        return self

    def start_fails(self):
        """Starts a server that must refuse to, and returns its log."""
        self.expect_errors(".")
        self.exit_status = self.launch().wait_exit()
        assert self.exit_status > 0
        return self.log

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def wait_exit(self):
        wait_for(lambda: not self.running, "the master's exit")
        return self._process.returncode

    def stop(self):
        """Stops it, and returns the master's exit status."""
        self.command("stop")
        return self.wait_exit()

    def finish(self, timeout=None):
        """The checks that end every test. `timeout` bounds the wait for leaks to go away."""
        self.close_clients()
        if self._process is None:
            return
        if self.running:
            if self._descriptors:
                self.wait_connections(0)
                self._descriptors.check(self.settle(), self.kept_descriptors, timeout)
            self.stop()
        wait_for(lambda: not self.processes(), lambda: f"leftover processes {self.processes()}",
                 timeout)
        audit.check_log(self.log, self._expected_errors)
        assert self.wait_exit() == self.exit_status

    def destroy(self):
        """Ends whatever is left, without a check."""
        if self._process:
            while pids := self.processes():
                for pid in pids:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            self._process.wait()
        self.close_clients()

    # Commands

    def command(self, *args):
        """Runs `ferry ARGS --control ...`. The result's `output` is both of its streams."""
        result = subprocess.run([self.binary, *args, "--control", self.control], cwd=self.folder,
                                capture_output=True, text=True, timeout=2 * PATIENCE, **self.user)
        result.output = result.stdout + result.stderr
        assert not audit.SANITIZER_REPORT.search(result.stderr), result.stderr
        return result

    def succeeds(self, *args):
        result = self.command(*args)
        assert result.returncode == 0, result.output
        return result.output

    def fails(self, *args):
        """The output of a command that must fail, as the log may then say too."""
        self.expect_errors(rf"{args[0]} .*(failed|refused)")
        result = self.command(*args)
        assert result.returncode > 0, result.output
        return result.output

    def check(self):
        return self.command("check", "--config", self.config_path)

    def reload(self, *flags, **changes):
        """Changes settings, and reloads with success. The old workers may still be there."""
        if changes:
            self.configure(**changes)
        return self.succeeds("reload", *flags)

    def reload_fails(self, *flags, **changes):
        if changes:
            self.configure(**changes)
        return self.fails("reload", *flags)

    # Status

    def _answers(self):
        return self.command("status").returncode == 0

    def status(self):
        status = json.loads(self.succeeds("status", "--json"))
        self._urls = {each["url"].partition(":")[0]: each["url"]
                      for each in reversed(status["listeners"])}
        return status

    def wait_status(self, condition, what):
        """Returns the first status that meets the condition."""
        return wait_for(lambda: condition(status := self.status()) and status,
                        lambda: f"{what}: {self.status()}")

    def settle(self):
        """Waits until the only workers are the newest generation's, all ready."""
        def settled(status):
            return status["state"] == "running" and all(
                each["state"] == "ready" and process.alive(each["pid"])
                and (each["generation"] == status["generation"] or each["role"] == "tls")
                for each in status["workers"])

        return self.wait_status(settled, "the workers to settle")

    def wait_connections(self, count):
        return self.wait_status(
            lambda status: sum(each["connections"] for each in status["workers"]
                               if each["role"] == "io") == count, f"{count} connections")

    def wait_state(self, pid, state):
        self.wait_status(lambda status: any((each["pid"], each["state"]) == (pid, state)
                                            for each in status["workers"]), f"{pid} to be {state}")

    def wait_counter(self, name, least=1):
        self.wait_status(lambda status: status["counters"][name] >= least, f"{least} of {name}")

    def counter(self, name):
        return self.status()["counters"][name]

    def generation(self):
        return self.status()["generation"]

    def workers(self, role="io"):
        return [each for each in self.status()["workers"] if each["role"] == role]

    def pids(self, role="io"):
        return [each["pid"] for each in self.workers(role) if each["pid"]]

    def processes(self):
        """Every living process that this server began, the master included."""
        return process.session(self._process.pid)

    # The log

    @property
    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def wait_log(self, pattern):
        """Returns the first match. Lines that match are expected, even if they are errors."""
        self.expect_errors(pattern)
        return wait_for(lambda: re.search(pattern, self.log, re.M), f"{pattern!r} in the log")

    def expect_errors(self, *patterns):
        """An error line that matches none of the expected patterns fails the test."""
        self._expected_errors += patterns

    def expect_crash(self, pid=r"\d+"):
        """Expects what a worker and the master log about that worker's death, or any worker's."""
        self.expect_errors(rf"(io|task|tls|trial)\[{pid}\]", rf"worker {pid}\b")

    # Signals

    def signal(self, number, pid=None):
        """Signals the master, or another of this server's processes."""
        if pid and pid not in self.processes():
            raise ProcessLookupError(f"{pid} is not a process of this server")
        os.kill(pid or self.pid, number)

    def kill(self, *pids):
        """Kills workers, or the master, and waits until they are dead."""
        for pid in pids:
            self.expect_crash(pid)
            self.signal(signal.SIGKILL, pid)
            if pid == self.pid:
                self.exit_status = -signal.SIGKILL
        process.wait_gone(*pids)

    @contextlib.contextmanager
    def frozen(self, pid):
        """Keeps a process stopped."""
        self.signal(signal.SIGSTOP, pid)
        wait_for(lambda: process.state(pid) == "T", f"{pid} to stop")
        try:
            yield
        finally:
            if process.alive(pid):
                os.kill(pid, signal.SIGCONT)

    # Clients

    def url(self, scheme="rpc"):
        """The first listener with that scheme, with its real port."""
        if scheme not in self._urls:
            self.status()
        return self._urls[scheme]

    def adopt(self, client):
        """Closes the client when the test ends."""
        self._clients.append(client)
        return client

    def connect(self, scheme, **options):
        return self.adopt(Connection(self.url(scheme), **options))

    def rpc(self, scheme="rpc", **options):
        return self.adopt(Rpc(self.url(scheme), **options))

    def rpc_by_worker(self):
        """{pid: client}, with one client on each I/O worker. Needs the demo module."""
        found, count = {}, len(self.pids())
        wait_for(lambda: found.setdefault((client := self.rpc()).call("pid"), client)
                 and len(found) == count, "a connection to each worker")
        return found

    def close_clients(self):
        while self._clients:
            self._clients.pop().close()
