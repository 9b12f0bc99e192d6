"""Prefixes that run a server in namespaces of its own, where mounts concern nobody else."""
import os
import subprocess

import pytest

from support.build import BUILD

UNSHARE = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
AS_PID_1 = [*UNSHARE, "--pid", "--fork", "--mount-proc"]

needs_namespaces = pytest.mark.skipif(
    subprocess.run([*AS_PID_1, "true"], capture_output=True).returncode != 0,
    reason="namespaces are not allowed here")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")


def after(*commands, within=UNSHARE):
    """Runs the shell commands first."""
    return [*within, "sh", "-ec", "\n".join([*commands, 'exec "$@"']), "sh"]


def emptied(places, folder):
    """Commands that cover each place with a small tmpfs. The test's folder and the build stay
    where they are, even if that is below one."""
    return [f"exec 7<'{folder}' 8<'{BUILD}'",
            *(f"mount -t tmpfs -o size=1m none '{place}'" for place in places),
            *(f"mkdir -p '{kept}'; mount --no-canonicalize --rbind /proc/self/fd/{fd} '{kept}'"
              for fd, kept in [(7, folder), (8, BUILD)]),
            "exec 7<&- 8<&-"]
