"""Turns outcomes into Markdown tables, with one row for each measure of a case."""
from statistics import median
from typing import Iterator

from .case import Case, Goal, Limit, Outcomes, Target, Versus
from .rig import Missing
from .trials import Measure

COLUMNS = ["Measure", "ferry", "Netty", "Ratio (range)", "Floor", "Others (ratio)", "Target",
           "Result"]
SATURATED_PERCENT = 90


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def series(outcomes: Outcomes, label: str, measure: Measure) -> list[float]:
    samples = outcomes.get(label)
    return [sample[measure] for sample in samples] if isinstance(samples, list) else []


def ratios(outcomes: Outcomes, peer: str, measure: Measure, label: str = "ferry") -> list[float]:
    """The peer's figure over this contender's, within each round."""
    pairs = zip(series(outcomes, peer, measure), series(outcomes, label, measure))
    return [theirs / ours for theirs, ours in pairs if ours > 0]


def figure(outcomes: Outcomes, label: str, measure: Measure) -> str:
    outcome = outcomes.get(label)
    if outcome is None:
        return "not run"
    if not isinstance(outcome, list):
        return f"missing: {outcome}" if isinstance(outcome, Missing) else "failed"
    text = number(median(series(outcomes, label, measure)))
    unsaturated = (measure is Measure.CPU
                   and median(series(outcomes, label, Measure.BUSY)) < SATURATED_PERCENT)
    return text + "†" * unsaturated


def goal_verdict(outcomes: Outcomes, measure: Measure) -> tuple[str, str]:
    """Half of Netty's cost above the floor is the point midway between the two."""
    ours, netty, floor = (series(outcomes, label, measure) for label in ("ferry", "Netty", "floor"))
    if not ours or not netty or ("floor" in outcomes and not floor):
        return "goal", "not measured"
    allowed = [min(theirs, (theirs + least) / 2) for theirs, least in zip(netty, floor or netty)]
    needed = median(theirs / most for theirs, most in zip(netty, allowed))
    met = median(ratios(outcomes, "Netty", measure)) >= needed
    return f"goal: {needed:.2f}x", "met" if met else "**missed**"


def verdict(outcomes: Outcomes, target: Target) -> tuple[str, str] | None:
    """The target in words and its result, unless the figure is only reported."""
    match target:
        case Goal(measure=measure):
            return goal_verdict(outcomes, measure)
        case Limit(measure, most) if most is not None:
            words, found = f"≤ {number(most)}", series(outcomes, "ferry", measure)
            if found:
                return words, "met" if median(found) <= most else "**missed**"
        case Versus(peer, ratio, measure) if ratio is not None:
            words, found = f"{ratio:.3g}x {peer}", ratios(outcomes, peer, measure)
            floor = ratios(outcomes, peer, measure, "floor")
            if found and median(found) >= ratio:
                return words, "met"
            if found and floor and median(floor) < ratio:
                return words, f"**missed** (the floor reaches {median(floor):.2f}x)"
            if found:
                return words, "**missed**"
        case _:
            return None
    return words, "not measured"


def cells(outcomes: Outcomes, measure: Measure, targets: list[Target]) -> list[str]:
    peers = [target.peer for target in targets if not isinstance(target, Limit)]
    netty, floor = (figure(outcomes, peer, measure) if peer in peers else ""
                    for peer in ("Netty", "floor"))
    found = ratios(outcomes, "Netty", measure) if netty else []
    ratio = f"{median(found):.2f}x ({min(found):.2f}–{max(found):.2f})" if found else ""
    others = []
    for peer in peers:
        if peer not in ("Netty", "floor"):
            found = ratios(outcomes, peer, measure)
            others.append(f"{peer}: {figure(outcomes, peer, measure)}"
                          + (f" ({median(found):.2f}x)" if found else ""))
    verdicts = [each for target in targets if (each := verdict(outcomes, target))]
    results = [result for _, result in verdicts]
    return [measure.value, figure(outcomes, "ferry", measure), netty, ratio, floor,
            ", ".join(others), ", ".join(words for words, _ in verdicts),
            "met" if set(results) == {"met"} else ", ".join(results)]


def line(*words: str) -> str:
    return f"| {' | '.join(words)} |"


def is_profile(case: Case) -> bool:
    """Such a case has no peer or target, so its measures are the columns."""
    return case.targets[0].measure is Measure.MASTER


def heading(group: str, first: Case) -> str:
    columns = [target.measure.value for target in first.targets] if is_profile(first) else COLUMNS
    return f"### {group}\n\n{line('Case', *columns)}\n{line('---', *['---'] * len(columns))}"


def rows(case: Case, outcomes: Outcomes) -> Iterator[str]:
    title = f"**{case.name}**: {case.title}"
    measures = dict.fromkeys(target.measure for target in case.targets)
    if is_profile(case):
        yield line(title, *(figure(outcomes, "ferry", measure) for measure in measures))
        return
    for index, measure in enumerate(measures):
        targets = [target for target in case.targets if target.measure is measure]
        yield line("" if index else title, *cells(outcomes, measure, targets))
