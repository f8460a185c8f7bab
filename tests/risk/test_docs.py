import re
from pathlib import Path

from steadyhand.settings.risk import Limits, Mandate

ROOT = Path(__file__).resolve().parents[2]


def test_the_risk_page_names_every_reason_and_every_limit():
    source = "".join(path.read_text() for path in (ROOT / "steadyhand/risk").glob("*.py"))
    codes = set(re.findall(r'(?:Denial|_over)\(\s*"(\w+)"', source))
    named = set(re.findall(r"(\w+)`", (ROOT / "docs/risk.md").read_text()))
    assert len(codes) > 30
    assert {*codes, *Limits.model_fields, *Mandate.model_fields} - named == set()
