"""Turns a case's outcomes into rows of a Markdown table."""
from statistics import median
from typing import Iterator

from .case import Case, Limit, Outcomes, Versus
from .rig import Missing
from .trials import Measure

HEADER = ("| Case | Measure | ferry | Peer | Peer's | Ratio (range) | Target | Result |\n"
          "| --- | --- | --- | --- | --- | --- | --- | --- |")
SATURATED_PERCENT = 90


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def series(outcomes: Outcomes, label: str, measure: Measure) -> list[float]:
    samples = outcomes.get(label)
    return [sample[measure] for sample in samples] if isinstance(samples, list) else []


def figure(outcomes: Outcomes, label: str, measure: Measure) -> str:
    outcome = outcomes[label]
    if not isinstance(outcome, list):
        return f"missing: {outcome}" if isinstance(outcome, Missing) else "failed"
    text = number(median(series(outcomes, label, measure)))
    if measure is not Measure.CPU:
        return text
    busy = median(series(outcomes, label, Measure.BUSY))
    return text if busy >= SATURATED_PERCENT else f"{text} ({busy:.0f}% busy)"


def ratios(outcomes: Outcomes, label: str, target: Versus) -> list[float]:
    """The peer's figure over this contender's, within each round."""
    pairs = zip(series(outcomes, target.peer, target.measure),
                series(outcomes, label, target.measure))
    return [theirs / ours for theirs, ours in pairs if ours > 0]


def versus_cells(outcomes: Outcomes, target: Versus) -> list[str]:
    found, floor = ratios(outcomes, "ferry", target), ratios(outcomes, "floor", target)
    ratio = f"{median(found):.2f}x ({min(found):.2f}–{max(found):.2f})" if found else ""
    cells = [target.peer, figure(outcomes, target.peer, target.measure), ratio]
    if target.ratio is None:
        return [*cells, "", ""]
    if not found:
        result = "not measured"
    elif median(found) >= target.ratio:
        result = "met"
    elif floor and median(floor) < target.ratio:
        result = f"**missed**; the floor reaches {median(floor):.2f}x"
    else:
        result = "**missed**"
    return [*cells, f"≥ {target.ratio:.3g}x", result]


def limit_cells(outcomes: Outcomes, target: Limit) -> list[str]:
    if target.most is None:
        return [""] * 5
    found = series(outcomes, "ferry", target.measure)
    met = found and median(found) <= target.most
    result = "met" if met else "**missed**" if found else "not measured"
    return ["", "", "", f"≤ {number(target.most)}", result]


def rows(case: Case, outcomes: Outcomes) -> Iterator[str]:
    for index, target in enumerate(case.targets):
        cells = ["" if index else f"{case.name}: {case.title}", target.measure.value,
                 figure(outcomes, "ferry", target.measure)]
        cells += (versus_cells(outcomes, target) if isinstance(target, Versus)
                  else limit_cells(outcomes, target))
        yield f"| {' | '.join(cells)} |"
