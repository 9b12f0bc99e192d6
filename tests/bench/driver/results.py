"""Keeps each case's latest samples in the build folder, and writes the docs from them."""
import json
import re
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from . import chart, report
from .case import Case, Outcomes
from .cases import CASES, GROUPS
from .rig import BUILD, ROOT, Failed, Missing, output
from .trials import Measure

PAGE, CHART = ROOT / "docs/benchmarks.md", ROOT / "docs/images/benchmarks.svg"
IMAGE = "![Netty's cost divided by ferry's, for each case](images/benchmarks.svg)"
BETWEEN_MARKERS = re.compile(r"(?<=<!-- scripts/bench --publish -->\n).*?(?=<!-- end -->)", re.S)


@dataclass(frozen=True)
class Origin:
    """How a case was run. Figures are comparable if theirs are equal."""
    commit: str
    rounds: int
    seconds: float

    def __str__(self) -> str:
        return f"commit `{self.commit}`, {self.rounds} rounds of {self.seconds:g} s"


def commit() -> str:
    """Changes to the docs do not count, since publishing makes some."""
    try:
        changes = output("git", "-C", ROOT, "status", "--porcelain", "--", ":!docs", ":!*.md")
        head = output("git", "-C", ROOT, "rev-parse", "--short", "HEAD").strip()
    except (Failed, FileNotFoundError):
        return "unknown"
    return head + "-dirty" * bool(changes)


def path_of(case: Case) -> Path:
    return BUILD / f"results/{case.name}.json"


def save(case: Case, origin: Origin, outcomes: Outcomes) -> None:
    plain = {label: [{measure.name: value for measure, value in sample.items()}
                     for sample in outcome] if isinstance(outcome, list)
             else {type(outcome).__name__: str(outcome)} for label, outcome in outcomes.items()}
    path_of(case).parent.mkdir(exist_ok=True)
    path_of(case).write_text(json.dumps({"origin": asdict(origin), "outcomes": plain}, indent=1))


def load(case: Case) -> tuple[Origin, Outcomes] | None:
    saved = json.loads(path_of(case).read_text()) if path_of(case).exists() else {}
    if "origin" not in saved:
        return None
    outcomes: Outcomes = {}
    for label, plain in saved["outcomes"].items():
        if isinstance(plain, list):
            outcomes[label] = [{Measure[name]: value for name, value in sample.items()}
                               for sample in plain]
        else:
            outcomes[label] = Missing(plain["Missing"]) if "Missing" in plain else Failed()
    return Origin(**saved["origin"]), outcomes


def provenance(origins: dict[str, Origin]) -> str:
    """Names the commonest origin, and every case that has another."""
    usual, *others = (origin for origin, _ in Counter(origins.values()).most_common())
    exceptions = [", ".join(f"`{name}`" for name in origins if origins[name] == other)
                  + f" at {other}" for other in others]
    return f"Measured at {usual}{'; but ' * bool(others)}{'; '.join(exceptions)}."


def publish() -> None:
    saved = {case.name: found for case in CASES if (found := load(case))}
    if absent := [case.name for case in CASES if case.name not in saved]:
        raise Failed(f"nothing was published, since these have not run: {' '.join(absent)}")
    outcomes = {name: outcome for name, (_, outcome) in saved.items()}
    measured = provenance({name: origin for name, (origin, _) in saved.items()})
    tables = "\n\n".join(
        "\n".join([report.heading(group, cases[0]),
                   *(row for case in cases for row in report.rows(case, outcomes[case.name]))])
        for group, cases in GROUPS.items())
    text = f"{measured}\n\n{IMAGE}\n\n{tables}\n"
    page, markers = BETWEEN_MARKERS.subn(lambda _: text, PAGE.read_text())
    if not markers:
        raise Failed(f"{PAGE} has lost the markers around its tables")
    PAGE.write_text(page)
    CHART.parent.mkdir(exist_ok=True)
    CHART.write_text(chart.draw(GROUPS, outcomes))
    print(measured)
