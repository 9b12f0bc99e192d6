"""Tells modules/failing.c which system call is to fail."""
import contextlib
import errno
import mmap
import shutil
import struct

from support.build import module_path


class Plan:
    """Its files are within the reach of an unprivileged server."""

    def __init__(self, folder):
        path = folder / "plan"
        path.write_bytes(bytes(mmap.PAGESIZE))
        path.chmod(0o666)
        with path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        self.env = {"LD_PRELOAD": shutil.copy(module_path("failing"), folder),
                    "FAILING_PLAN": str(path), "ASAN_OPTIONS": "verify_asan_link_order=0"}

    @property
    def failures(self):
        return struct.unpack_from("I", self._memory, 8)[0]

    @property
    def too_many_references(self):
        """How often the kernel itself has said ETOOMANYREFS."""
        return struct.unpack_from("I", self._memory, 52)[0]

    @property
    def truncations(self):
        """How often the kernel itself has said MSG_CTRUNC."""
        return struct.unpack_from("I", self._memory, 56)[0]

    @contextlib.contextmanager
    def failing(self, call, error, percent=50, only_master=False):
        """`error` is a name from errno.h, or "short"."""
        code = -1 if error == "short" else getattr(errno, error)
        struct.pack_into("IIiI32s", self._memory, 4, 0, 0, code, only_master, call.encode())
        self._memory[0] = percent
        try:
            yield
        finally:
            self._memory[0] = 0
        assert self.failures, f"no {call} has failed"
