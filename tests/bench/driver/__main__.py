"""Times ferry beside other servers, and prints each figure against its target."""
import argparse
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path

from . import report
from .case import run_case
from .cases import CASES
from .rig import ROOT, Failed, Rig, output


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="what to run (default: all)")
    parser.add_argument("--rounds", type=int, default=9, metavar="N",
                        help="rounds for each server in a case (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.3, metavar="S",
                        help="the length of a round (default: %(default)s)")
    parser.add_argument("--list", action="store_true", help="list the cases and exit")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {case.name for case in CASES}:
        parser.error(f"no case is named {', '.join(sorted(unknown))}; see --list")
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be above zero")
    return arguments


def build() -> Path:
    folder = ROOT / "build-bench"
    print(f"Building in {folder}", file=sys.stderr)
    try:
        output("cmake", "-S", ROOT, "-B", folder, "-DFERRY_BENCH=ON")
        output("cmake", "--build", folder, "--parallel", len(os.sched_getaffinity(0)))
    except Failed as failure:
        sys.exit(str(failure))
    return folder


def main() -> int:
    arguments = parse_arguments()
    cases = [case for case in CASES if case.name in arguments.cases or not arguments.cases]
    if arguments.list:
        print("\n".join(f"{case.name:16}{case.title}" for case in cases))
        return 0
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        sys.exit("scripts/bench needs two CPUs: one for the server and one for the load")
    folder = build()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.sched_setaffinity(0, {cpus[0]})
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    failed = False
    with tempfile.TemporaryDirectory(prefix="ferry-bench-") as scratch:
        rig = Rig(folder, Path(scratch), cpus[1], cpus[0], arguments.seconds)
        print(report.HEADER, flush=True)
        for case in cases:
            outcomes = run_case(rig, case, arguments.rounds)
            print("\n".join(report.rows(case, outcomes)), flush=True)
            failed |= any(isinstance(outcome, Failed) for outcome in outcomes.values())
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
