from steadyhand.settings.risk import Limits, Mandate
from tests.support.memory import named_on_the_risk_page


def test_the_risk_page_names_every_limit():
    assert {*Limits.model_fields, *Mandate.model_fields} - named_on_the_risk_page() == set()
