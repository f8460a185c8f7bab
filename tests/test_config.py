from decimal import Decimal

import pytest

from steadyhand.config import MAX_CHARACTERS, amend, build_settings, describe_differences, differences, load_settings
from steadyhand.errors import UserError
from steadyhand.settings.presets import PRESETS

CLEAN = '# Mein Büro\nname = "desk"\nsymbols = ["BTC/USDT"]\n\n[risk]\ndaily_loss_pct = 2.5\n'


@pytest.fixture
def load(tmp_path):
    def load(text, preset=None):
        (tmp_path / "desk.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(tmp_path / "desk.toml", preset)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n\n\t"),
        CLEAN.rstrip(),
        CLEAN.replace('"', "'"),
        CLEAN.replace("2.5", '"2.5"'),
    ],
)
def test_a_file_as_an_editor_saves_it_reads_like_a_clean_one(load, saved):
    assert load(saved) == load(CLEAN)


def test_a_file_overrides_its_preset_key_by_key_and_numbers_stay_exact(load):
    settings = load("[risk]\ndaily_loss_pct = 2.1")
    assert (settings.risk.daily_loss_pct, settings.risk.limit_correlation) == (Decimal("2.1"), False)
    assert load('preset = "swarm"', "thirds").strategies == ("trader",)


def test_capital_and_targets_replace_the_presets_whole(load):
    settings = load('preset = "thirds"\ncapital = { BTC = 1 }\n[rebalancing]\ntargets = { BTC = 1, USDT = 1 }')
    assert (settings.capital, list(settings.rebalancing.targets)) == ({"BTC": 1}, ["BTC", "USDT"])


def test_a_strategy_that_is_left_out_takes_its_mandate_with_it(load):
    assert list(load('preset = "arbitrated"\nstrategies = ["trend"]').mandates) == ["trend"]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_survives_being_stored_and_amended(preset):
    settings = build_settings({"preset": preset})
    assert type(settings).model_validate_json(settings.model_dump_json()) == settings
    assert differences(settings, amend(settings, {"risk": {"daily_loss_pct": 2}})) == {"risk.daily_loss_pct": (3, 2)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('symbol = ["BTC/USDT"]', "unknown key symbol (did you mean symbols?)"),
        ("[risk]\nmax_drawdown = 10", "unknown key risk.max_drawdown (did you mean max_drawdown_pct?)"),
        ("[Risk]\nleverage = 1", "did you mean risk?"),
        ("[mandates.trend]\nwieght = 1", "did you mean weight?"),
        ('[risk]\ntimeframe = "1h"', "it belongs at the top of the file"),
        ("fee_pct = 0.1", "it belongs under [costs]"),
        ('preset = "thrids"', "did you mean thirds?"),
        ("[risk]\nmax_drawdown_pct = 0.1", "if 0.1 is a fraction, write 10"),
        ("[risk]\nmax_drawdown_pct = 1000", "less than or equal to 100"),
        ('[risk]\nmax_drawdown_pct = "10%"', "risk.max_drawdown_pct: must be a plain number"),
        ("[risk]\nmax_drawdown_pct = nan", "finite"),
        ("[risk]\nleverage = 2", "needs perpetuals"),
        ("capital = 10000", "capital = { USDT = 10000 }"),
        ("capital = { USDT = -1 }", "capital.USDT"),
        ("capital = { DOGE = 1 }", "DOGE cannot be valued in USDT"),
        ("risk = 1", "risk: must be a [table]"),
        ('symbols = "BTC/USDT"', "symbols: must be a list"),
        ('symbols = ["btcusdt"]', "item 1 must look like BTC/USDT"),
        ('symbols = ["BTC/USDT", "BTC/USDT"]', "names BTC/USDT twice"),
        ('symbols = ["BTC/USDT", "BTC/USDT:USDT"]', "mixes spot pairs and perpetuals"),
        ('symbols = ["BTC/USDT", "ETH/USDT:USDT"]', "mixes spot pairs and perpetuals"),
        ("symbols = []", "symbols: needs at least 1"),
        ('timeframe = "4H"', "'4h'"),
        ('name = "my desk"', "name: may have only letters"),
        ('strategy_folder = "a\\u0000"', "strategy_folder"),
        ("name = “desk”", "line 1"),
        ("[risk]\n[risk]", "line 2"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        pytest.param("a = " + "[" * 100_000, "not valid TOML", id="deep"),
        pytest.param("#" * (MAX_CHARACTERS + 1), "longer than", id="long"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(UserError) as refusal:
        load(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize("line", ['secret = "hunter2"', 'base_url = "https://me:hunter2@host"', 'id = "hunter2!"'])
def test_a_secret_in_the_wrong_place_is_not_repeated(load, line):
    with pytest.raises(UserError) as refusal:
        load(f"[exchange]\n{line}")
    assert "hunter2" not in str(refusal.value)


def test_changes_are_described_as_a_config_writes_them():
    old = build_settings({"symbols": ["BTC/USDT"]})
    new = amend(old, {"symbols": ["BTC/USDT", "ETH/USDT"], "sizing": {"stop_pct": 2.5}, "alerts": {"fills": False}})
    assert describe_differences(differences(old, new)) == [
        'symbols: ["BTC/USDT"] -> ["BTC/USDT", "ETH/USDT"]',
        "sizing.stop_pct: unset -> 2.5",
        "alerts.fills: true -> false",
    ]
