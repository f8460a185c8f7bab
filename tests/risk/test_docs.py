from pathlib import Path

from steadyhand.risk.obstacles import KINDS
from steadyhand.settings.risk import Limits, Mandate
from tests.support.memory import named_on_the_risk_page


def test_the_monitoring_page_names_every_obstacle():
    page = (Path(__file__).parents[2] / "docs" / "monitoring.md").read_text()
    assert [code for code in KINDS if f"`{code}`" not in page] == []


def test_the_risk_page_names_every_limit():
    assert {*Limits.model_fields, *Mandate.model_fields} - named_on_the_risk_page() == set()
