from decimal import Decimal

import pytest
from pydantic import TypeAdapter, ValidationError

from steadyhand.settings.council import Models, ModelSettings

CLAUDE = {"protocol": "anthropic", "model": "claude-sonnet-5-6"}


def test_a_listed_model_and_a_local_one_need_no_price():
    assert ModelSettings(**CLAUDE).prices == (Decimal(2), Decimal(10))
    assert ModelSettings(protocol="openai", model="any", base_url="http://localhost:8080/v1").prices == (0, 0)


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ([CLAUDE | {"model": "unheard-of"}], "needs the price"),
        ([CLAUDE | {"input_usd_per_million": 1}], "set both"),
        ([CLAUDE | {"api_key_env": "sk-ant-123"}], "not a key"),
        ([CLAUDE | {"base_url": "http://me:secret@localhost"}], "no credentials"),
        ([CLAUDE | {"base_url": "http://localhost?key=secret"}], "no query"),
        ([CLAUDE, CLAUDE], "two models are called"),
        ([CLAUDE | {"shadow": True}], "every model is a shadow"),
    ],
)
def test_models_that_cannot_work_are_refused_with_the_cause(tables, cause):
    with pytest.raises(ValidationError, match=cause):
        TypeAdapter(Models).validate_python(tables)
