"""What other local users can reach of a server: nothing but its listeners."""
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from support import namespace
from support.build import FERRY, module_path
from support.server import NOBODY

pytestmark = namespace.needs_root

OWNER, STRANGER = 54321, 54322
DEFAULT_FOLDER = f"/tmp/ferry-{OWNER}"

# Prints each of its arguments that it can open.
OPENER = """
import os, sys
for path in sys.argv[1:]:
    try:
        os.close(os.open(path, os.O_RDONLY))
        print(path)
    except PermissionError:
        pass
"""


def run_as(user, *command):
    return subprocess.run(command, user=user, group=user, extra_groups=[], cwd="/",
                          capture_output=True, text=True)


def open_to(user, paths):
    result = run_as(user, sys.executable, "-c", OPENER, *paths)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def is_memory(link):
    try:
        return "memfd:" in os.readlink(link)
    except FileNotFoundError:  # the master has closed the last command's connection meanwhile
        return False


def memory_of(pid):
    """Every name that /proc has for the process's snapshots and shared memory."""
    links = [*Path(f"/proc/{pid}/fd").iterdir(), *Path(f"/proc/{pid}/map_files").iterdir()]
    return [f"/proc/{pid}/mem", *(str(link) for link in links if is_memory(link))]


def reachable_binary(server):
    return shutil.copy(FERRY, server.folder / "their-ferry")


@pytest.mark.parametrize("options", [{}, {"unprivileged": True}, {"user": f"{OWNER}:{OWNER}"}],
                         ids=["root", "unprivileged", "root with user"])
def test_another_user_reaches_neither_the_control_socket_nor_the_memory(start, options):
    server = start(listen=["rpc"] if "unprivileged" in options else ["rpc", "rpc+tls"],
                   prefix=["sh", "-c", 'umask 0 && exec "$@"', "sh"], **options)
    server.succeeds("upgrade")
    workers = server.settle()["workers"]
    paths = [path for pid in [server.pid, *(each["pid"] for each in workers)]
             for path in memory_of(pid)]
    assert {"ferry-commons", "demo.so"} <= {
        os.readlink(path).split()[0].removeprefix("/memfd:") for path in paths if "/fd/" in path}
    assert open_to(0, paths) == paths and open_to(STRANGER, paths) == []
    if "user" in options:
        keepers = [server.pid, *server.pids("tls")]
        assert open_to(OWNER, [path for pid in keepers for path in memory_of(pid)]) == []

    stop = [reachable_binary(server), "stop", "--control", server.control]
    for user in STRANGER, OWNER:
        assert "Permission denied" in run_as(user, *stop).stderr
    server.control.chmod(0o666)
    for user in STRANGER, OWNER:
        assert run_as(user, *stop).returncode == 1
    assert server.status()["state"] == "running"


def with_default_control(prepare, folder, *commands):
    """A server of OWNER's whose /tmp is its own."""
    server = prepare(binary=shutil.copy(FERRY, folder),
                     modules=[shutil.copy(module_path("demo"), folder)],
                     prefix=[*namespace.after(*namespace.emptied(["/tmp"], folder), *commands),
                             "setpriv", f"--reuid={OWNER}", f"--regid={OWNER}", "--clear-groups"])
    server.control = Path(DEFAULT_FOLDER, "control")
    return server


@namespace.needs_namespaces
def test_the_default_folder_is_made_private(prepare, folder):
    server = with_default_control(prepare, folder, "umask 0").launch()
    server.wait_log("ready")
    made = os.stat(f"/proc/{server.pid}/root{DEFAULT_FOLDER}")
    server.signal(signal.SIGTERM)
    assert server.wait_exit() == 0
    assert (made.st_uid, stat.S_IMODE(made.st_mode)) == (OWNER, 0o700)


@namespace.needs_namespaces
@pytest.mark.parametrize("made", [
    f"mkdir -m 777 {DEFAULT_FOLDER}",
    f"mkdir /tmp/own; chown {OWNER} /tmp/own; ln -s own {DEFAULT_FOLDER}",
    f"touch {DEFAULT_FOLDER}",
], ids=["folder", "link", "file"])
def test_a_default_folder_that_another_user_made_first_is_refused(prepare, folder, made):
    server = with_default_control(prepare, folder, made, f"chown -h {STRANGER} {DEFAULT_FOLDER}")
    assert f"{DEFAULT_FOLDER} is not this user's folder" in server.start_fails()


@namespace.needs_namespaces
def test_a_default_folder_that_cannot_be_made_is_named(prepare, folder):
    server = with_default_control(prepare, folder, "mount -o remount,bind,ro /tmp")
    assert f"cannot make {DEFAULT_FOLDER} for the control socket: Read-only" in server.start_fails()


def test_a_link_at_a_sockets_path_is_neither_followed_nor_removed(prepare, folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as leftover:
        leftover.bind(str(folder / "leftover"))
    for target in "leftover", "absent":
        server = prepare()
        server.control.symlink_to(folder / target)
        assert "is not a socket" in server.start_fails()
        assert server.control.is_symlink()
    assert (folder / "leftover").is_socket() and not (folder / "absent").exists()


def test_module_copies_are_private_and_so_must_their_folder_be(start, folder):
    copies = folder / "copies"
    copies.mkdir()
    server = start(user=f"{OWNER}:{OWNER}")
    for owner, mode in (OWNER, 0o1777), (OWNER, 0o775), (0, 0o777), (STRANGER, 0o755):
        os.chown(copies, owner, OWNER)
        copies.chmod(mode)
        assert f"other users can write to {copies}" in server.reload_fails(module_copies=copies)
    os.chown(copies, OWNER, OWNER)
    server.reload()
    [copy] = map(str, copies.iterdir())
    assert (open_to(OWNER, [copy]), open_to(STRANGER, [copy])) == ([copy], [])


def test_root_trusts_another_users_server_only_in_a_folder_that_root_has_granted(start, folder):
    server = start(unprivileged=True)
    public, home = folder / "public", server.folder
    public.mkdir()
    public.chmod(0o1777)
    os.link(server.control, public / "control")
    for name, target in ("home", home), ("homes", folder):
        (public / name).symlink_to(target)
        os.lchown(public / name, NOBODY, NOBODY)

    def status(path, cwd=None):
        return subprocess.run([FERRY, "status", "--control", path], cwd=cwd, capture_output=True,
                              text=True)

    assert status(server.control).returncode == status("control", home).returncode == 0
    for path in "control", "home/control", f"homes/{home.name}/control":
        assert f"belongs to user {NOBODY}" in status(public / path).stderr, path
        assert f"belongs to user {NOBODY}" in status(path, public).stderr, path
