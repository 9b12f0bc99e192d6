"""Keeps each case's latest samples in the build folder, and writes the docs from them."""
import json
import re
from pathlib import Path

from . import chart, report
from .case import Case, Outcomes
from .cases import CASES, GROUPS
from .rig import BUILD, ROOT, Failed, Missing
from .trials import Measure

PAGE, CHART = ROOT / "docs/benchmarks.md", ROOT / "docs/images/benchmarks.svg"
IMAGE = "![Netty's cost divided by ferry's, for each case](images/benchmarks.svg)"
BETWEEN_MARKERS = re.compile(r"(?<=<!-- scripts/bench --publish -->\n).*?(?=<!-- end -->)", re.S)


def path_of(case: Case) -> Path:
    return BUILD / f"results/{case.name}.json"


def save(case: Case, outcomes: Outcomes) -> None:
    plain = {label: [{measure.name: value for measure, value in sample.items()}
                     for sample in outcome] if isinstance(outcome, list)
             else {type(outcome).__name__: str(outcome)} for label, outcome in outcomes.items()}
    path_of(case).parent.mkdir(exist_ok=True)
    path_of(case).write_text(json.dumps(plain, indent=1))


def load(case: Case) -> Outcomes:
    outcomes: Outcomes = {}
    for label, plain in json.loads(path_of(case).read_text()).items():
        if isinstance(plain, list):
            outcomes[label] = [{Measure[name]: value for name, value in sample.items()}
                               for sample in plain]
        else:
            outcomes[label] = Missing(plain["Missing"]) if "Missing" in plain else Failed()
    return outcomes


def publish() -> None:
    if absent := [case.name for case in CASES if not path_of(case).exists()]:
        raise Failed(f"nothing was published, since these have not run: {' '.join(absent)}")
    outcomes = {case.name: load(case) for case in CASES}
    tables = "\n\n".join(
        "\n".join([report.heading(group, cases[0]),
                   *(row for case in cases for row in report.rows(case, outcomes[case.name]))])
        for group, cases in GROUPS.items())
    page, found = BETWEEN_MARKERS.subn(lambda _: f"{IMAGE}\n\n{tables}\n", PAGE.read_text())
    if not found:
        raise Failed(f"{PAGE} has lost the markers around its tables")
    PAGE.write_text(page)
    CHART.parent.mkdir(exist_ok=True)
    CHART.write_text(chart.draw(GROUPS, outcomes))
