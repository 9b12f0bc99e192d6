"""Draws each case's ratio to Netty as a bar on a logarithmic axis, in SVG."""
from html import escape
from math import log2
from statistics import median
from typing import Iterator

from .case import Case, Limit, Outcomes
from .report import ratios
from .trials import Measure

WIDTH, TOP, ROW = 880, 92, 17
EVEN_X, DOUBLING, DOUBLINGS = 610, 68, 3  # where 1x lies, and the axis on each side of it
AHEAD, BEHIND = "#2b7bd6", "#e0620d"
# The chart has its own background, since a page's theme need not be the system's.
STYLE = """<style>
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --grid: #d8dee4; font: 12px sans-serif }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --grid: #30363d }
}
text { fill: var(--ink, #000) } tspan { fill: var(--faint, #555) } .bold { font-weight: bold }
.paper { fill: var(--paper, #fff) } .grid { stroke: var(--grid, #ddd) }
.ink { stroke: var(--ink, #000) } .floor { fill: var(--paper, #fff); stroke: var(--ink, #000) }
</style>"""


def place(ratio: float) -> float:
    return round(EVEN_X + DOUBLING * max(-DOUBLINGS, min(DOUBLINGS, log2(ratio))), 1)


def text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' class="bold"' * bold
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}"{weight}>{words}</text>'


def bar(left: float, right: float, y: float, colour: str) -> str:
    return f'<rect x="{left}" y="{y - 5}" width="{right - left:.1f}" height="10" fill="{colour}"/>'


def floor_mark(x: float, y: float) -> str:
    return f'<path class="floor" d="M{x} {y - 5}l5 5-5 5-5-5z"/>'


def charted_measure(case: Case, outcomes: Outcomes) -> Measure | None:
    """The case's first measure that was taken of Netty too."""
    return next((target.measure for target in case.targets if not isinstance(target, Limit)
                 and target.peer == "Netty" and ratios(outcomes, "Netty", target.measure)), None)


def row(case: Case, outcomes: Outcomes, measure: Measure, y: int) -> Iterator[str]:
    ratio = median(ratios(outcomes, "Netty", measure))
    detail = case.title if measure is Measure.CPU else measure.value.split(",")[0]
    yield text(24, y, f"{case.name}: <tspan>{escape(detail.replace('`', ''))}</tspan>")
    left, right = sorted((place(ratio), EVEN_X))
    yield bar(left, right, y, AHEAD if ratio >= 1 else BEHIND)
    if floor := ratios(outcomes, "Netty", measure, "floor"):
        yield floor_mark(place(median(floor)), y)
    yield text(WIDTH - 12, y, f"{ratio:.2f}x", "end", bold=ratio < 1)


def frame(bottom: int) -> Iterator[str]:
    yield text(12, 20, "Netty's cost divided by ferry's", bold=True)
    yield text(12, 38, "<tspan>Server CPU for each operation, unless a row names another measure. "
               "Bars and marks stop at the ends of the axis.</tspan>")
    for left, colour, words in (400, BEHIND, "ferry is behind"), (530, AHEAD, "ferry is ahead"):
        yield bar(left, left + 16, 20, colour) + text(left + 22, 20, words)
    yield floor_mark(668, 20) + text(680, 20, "the floor")
    for power in range(-DOUBLINGS, DOUBLINGS + 1):
        x, label = place(2**power), f"{2**power}x" if power >= 0 else f"1/{2**-power}"
        yield f'<path class="{"grid" if power else "ink"}" d="M{x} {TOP - 16}V{bottom}"/>'
        yield text(x, TOP - 26, label, "middle") + text(x, bottom + 12, label, "middle")


def draw(groups: dict[str, list[Case]], outcomes: dict[str, Outcomes]) -> str:
    marks: list[str] = []
    y = TOP
    for group, cases in groups.items():
        charted = [(case, measure) for case in cases
                   if (measure := charted_measure(case, outcomes[case.name]))]
        if not charted:
            continue
        marks.append(text(12, y, escape(group), bold=True))
        for case, measure in charted:
            y += ROW
            marks += row(case, outcomes[case.name], measure, y)
        y += ROW + 8
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 16}" width="{WIDTH}">',
        "<title>ferry against Netty, case by case</title>", STYLE,
        '<rect class="paper" width="100%" height="100%"/>', *frame(y - 12), *marks, "</svg>\n"])
