"""The page of guarantees cites only tests that exist."""
import re

from support.build import ROOT

PAGE = (ROOT / "docs/guarantees.md").read_text()


def test_every_cited_test_exists():
    cited = re.findall(r"`([a-z_]+): (\w+)`", PAGE)
    assert cited
    for file, name in cited:
        assert f"def test_{name}(" in (ROOT / f"tests/system/test_{file}.py").read_text(), name
    for path in re.findall(r"`(tests/[a-z_/.]+)`", PAGE):
        assert (ROOT / path).exists(), path
