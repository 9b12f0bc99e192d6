"""Times ferry beside other servers, and prints each figure against its target."""
import argparse
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path

from . import report, results
from .case import run_case
from .cases import CASES, GROUPS
from .rig import BUILD, ROOT, Failed, Rig, output


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="what to run (default: all)")
    parser.add_argument("--rounds", type=int, default=7, metavar="N",
                        help="rounds for each server in a case (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.2, metavar="S",
                        help="the length of a round (default: %(default)s)")
    parser.add_argument("--publish", action="store_true",
                        help="run only the cases named, if any; then write the tables and the "
                             "chart in docs/ from each case's latest run")
    parser.add_argument("--list", action="store_true", help="list the cases and exit")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {case.name for case in CASES}:
        parser.error(f"no case is named {', '.join(sorted(unknown))}; see --list")
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be above zero")
    return arguments


def build() -> None:
    print(f"Building in {BUILD}", file=sys.stderr)
    output("cmake", "-S", ROOT, "-B", BUILD, "-DFERRY_BENCH=ON")
    output("cmake", "--build", BUILD, "--parallel", len(os.sched_getaffinity(0)))


def run(names: list[str], rounds: int, seconds: float) -> bool:
    """Prints and saves each case's outcomes, and returns whether no server failed."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Failed("scripts/bench needs two CPUs: one for the server and one for the load")
    origin = results.Origin(results.commit(), rounds, seconds)
    build()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.sched_setaffinity(0, {cpus[0]})
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    failed = False
    for group, cases in GROUPS.items():
        for index, case in enumerate(case for case in cases if case.name in names):
            if not index:
                print(f"\n{report.heading(group, case)}", flush=True)
            with tempfile.TemporaryDirectory(prefix="ferry-bench-") as scratch:
                rig = Rig(BUILD, cpus[1], cpus[0], seconds, Path(scratch))
                outcomes = run_case(rig, case, rounds)
            results.save(case, origin, outcomes)
            print("\n".join(report.rows(case, outcomes)), flush=True)
            failed |= any(isinstance(outcome, Failed) for outcome in outcomes.values())
    return not failed


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        for group, cases in GROUPS.items():
            print(group, *(f"  {case.name:20}{case.title}" for case in cases), sep="\n")
        return 0
    names = arguments.cases or ([] if arguments.publish else [case.name for case in CASES])
    if names and not run(names, arguments.rounds, arguments.seconds):
        return 1
    if arguments.publish:
        results.publish()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failed as failure:
        sys.exit(str(failure))
    except KeyboardInterrupt:
        sys.exit(130)
