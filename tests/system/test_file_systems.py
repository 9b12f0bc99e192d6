"""Temporary folders that are full, read-only or mounted noexec. The mounts are real."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import namespace, tls
from support.build import KIB
from support.client import pattern
from support.wait import PATIENCE, wait_for

pytestmark = namespace.needs_namespaces

SPOIL = {"full": "cat /dev/zero > {0}/filler 2>&- || true",
         "read-only": "mount -o remount,bind,ro {0}",
         "noexec": "mount -o remount,bind,noexec {0}"}
CAUSES = {"full": "No space left", "read-only": "Read-only file system", "noexec": "noexec"}
TRIAL = "cp /bin/true {0}/true && {0}/true"


def inside(server, *command):
    """Runs a command among the server's own mounts."""
    user = ["--user", "--preserve-credentials"] if "--map-root-user" in namespace.UNSHARE else []
    return subprocess.run(["nsenter", f"--target={server.pid}", "--mount", *user, *command],
                          capture_output=True, text=True, timeout=PATIENCE)


def check(server, *settings):
    return inside(server, "env", *settings, server.binary, "check", "--config", server.config_path)


@pytest.mark.parametrize("trouble", SPOIL)
def test_no_temporary_folder_is_needed(start, folder, trouble):
    env = {"TMPDIR": str(folder / "tmp"), "XDG_RUNTIME_DIR": str(folder / "runtime")}
    for path in env.values():
        Path(path).mkdir()
    places = ["/tmp", "/var/tmp", "/dev/shm"]
    server = start(env=env, listen=["rpc", "rpc+tls"], prefix=namespace.after(
        *namespace.emptied(places, folder),
        *(f"mount -t tmpfs -o size=1m none {place}" for place in env.values()),
        *(SPOIL[trouble].format(place) for place in [*places, *env.values()])),
        **keys_in(folder))
    for place in *places, *env.values():
        assert re.search(f"{CAUSES[trouble]}|Permission denied",
                         inside(server, "sh", "-c", TRIAL.format(place)).stderr)
    assert check(server, *(f"{name}={path}" for name, path in env.items())).returncode == 0

    server.kill(*(each["pid"] for each in server.status()["workers"]))
    clients, large = [server.rpc(), server.rpc("rpc+tls")], pattern(300 * KIB)
    for count, command in enumerate(["status", "reload", "upgrade", "rollback"], 1):
        server.succeeds(command)
        for client in clients:
            assert (client.call("count"), client.call("work", 0)) == (count, 0)
            assert client.call("echo", large) == large
    assert server.generation() == 4


def keys_in(folder):
    return {name: shutil.copy(path, folder) for name, path in tls.localhost().settings.items()}


@pytest.fixture
def copies(folder):
    (folder / "copies").mkdir()
    return folder / "copies"


def mount(copies):
    return f"mount -t tmpfs -o size=8m,mode=755 none {copies}"


@pytest.mark.parametrize("trouble", SPOIL)
def test_such_a_folder_for_module_copies_fails_a_deploy_with_the_cause(
        start, prepare, copies, trouble):
    prefix = namespace.after(mount(copies), SPOIL[trouble].format(copies))
    cause = f"module_copies.*{copies}.*{CAUSES[trouble]}"
    assert re.search(cause, prepare(module_copies=copies, prefix=prefix).start_fails())

    server = start(prefix=prefix)
    client = server.rpc()
    assert client.call("count") == 1
    assert re.search(cause, server.reload_fails(module_copies=copies))
    assert re.search(cause, server.fails("upgrade"))
    assert re.search(cause, check(server).stderr)
    assert (client.call("count"), server.generation()) == (2, 1)
    assert not [name for name in inside(server, "ls", "-A", copies).stdout.split()
                if name != "filler"]


@pytest.mark.parametrize("trouble", SPOIL)
def test_a_crashed_worker_comes_back_whatever_has_become_of_its_copy(start, copies, trouble):
    server = start(module_copies=copies, prefix=namespace.after(mount(copies)))
    spoil = SPOIL[trouble].format(copies)
    if trouble == "full":
        spoil = f"mount -t tmpfs -o size=4k,mode=755 none {copies}"  # open copies keep their room
    assert inside(server, "sh", "-ec", f"rm {copies}/*; {spoil}").returncode == 0
    server.kill(*server.pids(), *server.pids("task"))
    assert server.rpc().call("work", 0) == 0
    assert re.search(f"{CAUSES[trouble]}.*running from memory", server.log)


@namespace.needs_root
@pytest.mark.skipif(not Path("/proc/sys/vm/memfd_noexec").exists(), reason="needs Linux 6.3")
def test_it_runs_where_no_memfd_may_be_executed(prepare):
    """Each pid namespace has a value of its own."""
    server = prepare(prefix=namespace.after("echo 2 > /proc/sys/vm/memfd_noexec",
                                            within=namespace.AS_PID_1)).launch()
    wait_for(lambda: "ready" in server.log or not server.running, "a start")
    client = server.rpc()
    server.succeeds("upgrade")
    assert client.call("work", 0) == 0
