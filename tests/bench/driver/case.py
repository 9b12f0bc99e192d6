"""A case: who is measured and against what, and the running of its alternating rounds."""
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from .rig import Failed, Missing, Rig
from .script import Workload
from .trials import Measure, Sample, Trial, flat_out


@dataclass(frozen=True)
class Versus:
    """The peer's figure divided by ferry's is at least `ratio`. With none it is only reported."""
    peer: str
    ratio: float | None = None
    measure: Measure = Measure.CPU


@dataclass(frozen=True)
class Limit:
    """ferry's figure is at most `most`. With none it is only reported."""
    measure: Measure
    most: float | None = None


@dataclass(frozen=True)
class Goal:
    """For a case with no target of its own: ferry costs no more than Netty and, if the case has a
    floor, at most half as much above it."""
    peer: str = "Netty"
    measure: Measure = Measure.CPU


Target = Versus | Limit | Goal


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    workload: Workload
    targets: list[Target]
    trial: Trial = flat_out
    # Peers that are ferry itself, measured another way.
    baselines: dict[str, tuple[Trial, Workload]] = field(default_factory=dict)
    most_rounds: int = sys.maxsize  # for slow trials with steady results


# For each contender, its samples round by round or the reason why it has none.
Outcomes = dict[str, list[Sample] | Missing | Failed]


def run_case(rig: Rig, case: Case, rounds: int) -> Outcomes:
    peers = [target.peer for target in case.targets if not isinstance(target, Limit)]
    outcomes: Outcomes = {label: [] for label in ["ferry", *peers]}
    with ExitStack() as stack:
        trials = {}
        for label in outcomes:
            trial, workload = case.baselines.get(label, (case.trial, case.workload))
            name = "ferry" if label in case.baselines else label
            trials[label] = stack.enter_context(closing(trial(rig, name, workload)))
        for number in range(min(rounds, case.most_rounds)):
            for label in list(outcomes)[::-1 if number % 2 else 1]:
                samples = outcomes[label]
                if not isinstance(samples, list):
                    continue
                try:
                    samples.append(next(trials[label]))
                except Missing as missing:
                    outcomes[label] = missing
                except (Failed, OSError) as failure:
                    print(f"{case.name}, {label}: {failure}", file=sys.stderr)
                    outcomes[label] = Failed(failure)
    return outcomes
