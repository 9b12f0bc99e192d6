"""What every case runs on: the build, two CPUs and a scratch folder."""
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build-bench"
PEERS = ROOT / "tests/bench/peers"


class Missing(Exception):
    """A peer is not installed."""


class Failed(Exception):
    """A server did not start, died, or answered wrongly."""


@dataclass(frozen=True)
class Rig:
    build: Path
    server_cpu: int
    load_cpu: int
    seconds: float
    scratch: Path = field(compare=False)  # new for each case, which a cache must not notice

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


def pinned(cpus: set[int], *command: object) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cpus)), *map(str, command)]


def program(name: str) -> str:
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    if not path:
        raise Missing(f"{name} is not on PATH")
    return path


def output(*command: object) -> str:
    """Runs a command that must succeed."""
    words = list(map(str, command))
    result = subprocess.run(words, capture_output=True, text=True)
    if result.returncode:
        raise Failed(f"{' '.join(words)}: {result.stdout[-2000:]}{result.stderr[-2000:]}")
    return result.stdout
