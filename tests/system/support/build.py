"""Where the build under test is, and how hard to drive it."""
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SOURCES = ROOT / "tests/system/modules"
BUILD = ROOT / os.environ.get("FERRY_BUILD", "build")
FERRY = BUILD / "ferry"
SANITIZED = FERRY.exists() and b"__asan_init" in FERRY.read_bytes()

KIB = 1024
MIB = 1024 * KIB


def scaled(quick, full):
    """A count for everyday runs, or with FERRY_FULL=1 the one that takes minutes."""
    return full if os.environ.get("FERRY_FULL") else quick


def module_path(name):
    """The shipped module or test module of that name."""
    shipped = BUILD / "modules" / f"{name}.so"
    return shipped if shipped.exists() else BUILD / "tests/modules" / f"{name}.so"


def compile_shared(source, output, *flags):
    """Builds a shared object with the command that module authors are given."""
    subprocess.run(["cc", "-shared", "-fPIC", "-I", "shared/include", source, "-o", output, *flags],
                   cwd=ROOT, check=True)
    return output
