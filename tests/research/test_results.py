"""The results page, its command, and what `init` says of a preset."""

import re
from pathlib import Path

import numpy as np
import pytest

from steadyhand.config import amend, load_settings
from steadyhand.cycle.roster import assemble
from steadyhand.market.folder import write_candles
from steadyhand.market.synthetic import synthetic_candles
from steadyhand.model.timeframe import DAY
from steadyhand.research import bootstrap
from steadyhand.research.compare import compare
from steadyhand.research.curve import Curve
from steadyhand.research.tables import gain
from steadyhand.research.variants import BROAD_TRIED, BROAD_VARIANTS, CHOSEN, VARIANTS
from steadyhand.settings.presets import PRESETS, describe_losses
from tests.support.backtests import day

PAGE = Path(__file__).resolve().parents[2] / "docs" / "results.md"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("candles")
    for symbol, last in {"BTC/USDT": 40, "ETH/USDT": 40, "XRP/USDT": 40, "XRP/BTC": 10}.items():
        write_candles(folder, symbol, synthetic_candles(symbol, "4h", day(-60), day(last), 1))
    return folder


def daily(returns):
    return Curve(np.arange(len(returns) + 1) * DAY, np.append(1.0, np.cumprod(1 + returns)))


@pytest.mark.slow
def test_the_page_gives_the_backtests_figures_and_the_command_that_made_it(steadyhand, data, tmp_path, monkeypatch):
    monkeypatch.setattr(bootstrap, "DRAWS", 20)
    options = "--start 2023-01-01 --preset trend --preset thirds --train-days 20 --test-days 20 --candidates 2"
    steadyhand(f"research results --out docs/page.md --jobs 1 {options} --data", data)
    page = (tmp_path / "docs" / "page.md").read_text()
    opening, _, trend, thirds = page.split("\n## ")

    desks = {fee: amend(load_settings(), {"costs": {"fee_pct": fee}}) for fee in ("0.1", "0.8")}
    binance, kraken = (desk.summary for desk in compare(desks, data, day(0), None, jobs=1))
    assert binance.return_pct > kraken.return_pct
    assert f"| Binance's fees | {gain(binance.return_pct)} (" in trend
    assert f"| Kraken's fees | {gain(kraken.return_pct)} (" in trend
    assert f"| 2023 | {gain(binance.return_pct)} (" in trend
    assert ("lost money" in trend) == (kraken.return_pct < 0)
    assert "from 2023-01-01: the best of 2 sets" in trend
    assert f"The {len(VARIANTS)} variants" in trend
    assert "2023-01-01 to 2023-01-10" in thirds
    assert "no walk-forward" in thirds
    assert "`thirds` end early" in opening
    assert "Before that span, from 2022-12-12 to 2022-12-31" in trend
    assert f"steadyhand research results --data DIR --out docs/page.md {options}\n" in opening


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out notes.md", "not a results page"),
        ("--out .", "cannot write"),
        ("--out page.md --preset trends", "did you mean"),
        ("--out page.md --preset trend --universe coins", "chooses its own coins"),
        ("--out page.md --start 2023-02-01", "XRP/BTC have no days in common"),
    ],
)
def test_a_mistake_is_refused_before_any_backtest(steadyhand, data, tmp_path, options, message):
    (tmp_path / "notes.md").write_text("mine")
    error = steadyhand(f"research results {options} --data", data, code=2).err
    assert message in error
    assert "backtests" not in error
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.md", "mine")]


@pytest.mark.slow
def test_a_sharpe_interval_is_as_wide_as_theory_says():
    curve = daily(np.random.default_rng(1).normal(0.001, 0.01, 4 * 365))
    low, high = bootstrap.intervals(curve).sharpe
    assert low < curve.performance().sharpe < high
    # Over four years of independent days its standard error is 1 / √4, and 90% lie within 1.645 of those.
    assert high - low == pytest.approx(1.645, rel=0.2)
    assert bootstrap.intervals(daily(np.zeros(3))) == bootstrap.Intervals((0, 0), (0, 0), (0, 0))


def test_the_variant_marked_as_chosen_is_the_preset():
    preset = load_settings()
    own, chosen = assemble(preset), assemble(amend(preset, CHOSEN.keys))
    assert chosen.strategies[0].values == own.strategies[0].values
    assert (chosen.settings.sizing, chosen.settings.risk) == (preset.sizing, preset.risk)
    assert len(set(VARIANTS)) == len(VARIANTS)


@pytest.mark.parametrize("preset", PRESETS)
def test_init_says_that_a_preset_lost_money_when_the_page_does(steadyhand, preset):
    said = re.search(rf"^\| \[`{preset}`\].* \| (.+) \|$", PAGE.read_text(), re.MULTILINE)[1]
    assert said == describe_losses(PRESETS[preset].lost_at)
    assert (said in steadyhand(f"init --preset {preset}").out) == said.startswith("lost")


@pytest.mark.slow
def test_a_preset_with_a_universe_is_shown_on_each_folder_of_coins(steadyhand, data, tmp_path, monkeypatch):
    monkeypatch.setattr(bootstrap, "DRAWS", 20)
    folders = {tmp_path / "few": (["BTC", "ETH"], 40), tmp_path / "more": (["BTC", "SOL", "XRP"], 30)}
    for folder, (coins, last) in folders.items():
        folder.mkdir()
        for symbol in (f"{coin}/USDT" for coin in coins):
            write_candles(folder, symbol, synthetic_candles(symbol, "1d", day(-150), day(last), 1))
    options = "--start 2023-01-01 --preset broad --universe few --universe more"
    steadyhand(f"research results --out page.md --jobs 1 {options} --data", data)
    opening, broad = (tmp_path / "page.md").read_text().split("\n## broad")
    sections = broad.split("### Among 3 coins")

    desks = {fee: amend(load_settings(None, "broad"), {"costs": {"fee_pct": fee}}) for fee in ("0.1", "0.8")}
    for folder, section in zip(folders, sections, strict=True):
        binance, kraken = (desk.summary for desk in compare(desks, folder, day(0), None, jobs=1))
        assert binance.return_pct > kraken.return_pct
        assert f"| Binance's fees | {gain(binance.return_pct)} " in section
        assert f"| Kraken's fees | {gain(kraken.return_pct)} " in section
    assert "| `broad` among 3 coins | 2023-01-01 to 2023-01-30 |" in opening
    assert "--universe COINS1 --universe COINS2\n" in opening
    assert f"{BROAD_TRIED} variants were tried" in broad
    assert all(f"| {variant} |" in broad for variant in BROAD_VARIANTS)
