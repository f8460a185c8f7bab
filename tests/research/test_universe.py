"""A universe, late listings and delistings in a backtest."""

from decimal import Decimal

import numpy as np
import pytest

from steadyhand.errors import UserError
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import checked_span, read_market
from steadyhand.research.caveats import warnings
from tests.support.coins import coin, data_folder, desk, events, on, run

RULE = {"top": 2, "volume_days": 7, "min_age_days": 7}
A, B, C = "AAA/USDT", "BBB/USDT", "CCC/USDT"


def overtaking(**others):
    """C overtakes B in the week from day 14."""
    rising = np.where(np.arange(35) < 14, 1e6, 9e6)
    return {A: coin([10] * 35, turnover=5e6), B: coin([20] * 35, turnover=2e6), C: coin([30] * 35, turnover=rising)} | {
        f"{base}/USDT": bars for base, bars in others.items()
    }


def members(result):
    return [((each.time - on(0)).days, each.members) for each in result.memberships]


def test_members_are_chosen_on_mondays_from_the_days_before(tmp_path):
    result = run(desk(tmp_path, universe=RULE), overtaking())
    assert members(result) == [(0, ()), (7, (A, B)), (21, (C, A))]
    assert {s: p.opened for s, p in result.ledger.positions.items()} == {A: on(7), B: on(7), C: on(21)}
    assert events(result, "universe")[-1].message.endswith(
        "joined: CCC/USDT (rank 1); left: BBB/USDT (rank 3; still held)"
    )
    assert "The universe had no member until 2023-01-09" in " ".join(warnings(result))


def test_the_choice_does_not_depend_on_when_the_run_began(tmp_path):
    # By day 19, C has overtaken B, and the choice of day 14 still holds.
    assert members(run(desk(tmp_path, universe=RULE), overtaking(), on(19))) == [(19, (A, B)), (21, (C, A))]


def test_stablecoins_leveraged_tokens_young_and_excluded_coins_stay_out(tmp_path):
    huge = {base: coin([1] * 35, turnover=1e9) for base in ("USDC", "EUR", "BTCUP", "DOGE")}
    coins = overtaking(NEW=coin([1] * 25, first=10, turnover=1e9), **huge) | {"ETH/BTC": huge["DOGE"]}
    result = run(desk(tmp_path, universe=RULE | {"exclude": ["DOGE"]}), coins)
    assert members(result)[1:] == [(7, (A, B)), (21, ("NEW/USDT", C))]


def test_a_held_coin_that_leaves_is_still_seen_keeps_its_stop_and_takes_no_entry(tmp_path):
    strategy = """
    def propose(self, view):
        if view.in_universe:
            return None if view.position else self.signal(view, 1, "joined", exposure=0.5, stop=view.close / 2)
        return self.signal(view, 1, "wants more")
    """
    coins = overtaking() | {B: coin([20] * 25 + [9] * 10, turnover=2e6)}
    result = run(desk(tmp_path, strategy, universe=RULE, sizing={"stop_pct": 50}), coins)
    assert [b.fill.side for b in result.journal.bookings if b.fill.symbol == B] == ["buy", "sell"]
    assert [(t.symbol, t.closed, t.exit_reason) for t in result.journal.trades] == [(B, on(25), "stop")]
    assert sum(result.skips.values()) == 5  # days 21 to 25, and none once it is sold


def test_five_hundred_candidates_cost_no_history_unless_chosen(tmp_path):
    coins = {f"C{n}X/USDT": coin([1] * 16, turnover=1e6 + n) for n in range(500)}
    result = run(desk(tmp_path, universe=RULE), coins)
    assert result.symbols == list(result.ledger.instruments) == ["C499X/USDT", "C498X/USDT"]


@pytest.mark.parametrize("chosen", [{"symbols": [A, B]}, {"universe": RULE}])
@pytest.mark.parametrize("exchange", ["binance", "binanceusdm"])
def test_a_delisted_coin_is_closed_at_its_last_price_and_never_asked_about_again(tmp_path, chosen, exchange):
    coins = {A: coin([10] * 30), B: coin([20] * 10 + [16] * 2)}
    result = run(desk(tmp_path, exchange={"id": exchange}, **chosen), coins)
    [trade] = result.journal.trades
    assert (trade.closed, trade.exit_price, trade.pnl, trade.exit_reason) == (on(12), 16, Decimal(-200), "delisted")
    assert not (result.vetoes or result.skips)
    assert len(events(result, "delisted")) == 1
    assert "counts as a delisting" in " ".join(warnings(result))
    assert "survivors" not in " ".join(warnings(result))


def test_data_in_which_nothing_ends_is_called_survivors_only(tmp_path):
    assert "The data holds survivors only" in warnings(run(desk(tmp_path, universe=RULE), overtaking()))[0]


def test_a_listed_symbol_may_begin_late_or_after_the_end(tmp_path):
    coins = {A: coin([10] * 30), B: coin([20] * 20, first=10), C: coin([30] * 5, first=25)}
    result = run(desk(tmp_path, symbols=[A, B, C]), coins, end=on(20))
    assert {s: p.opened for s, p in result.ledger.positions.items()} == {A: on(1), B: on(11)}
    assert "CCC/USDT: no bars in this span." in warnings(result)


def test_a_folder_without_candidates_is_refused(tmp_path):
    settings = desk(tmp_path, universe=RULE)
    with pytest.raises(UserError, match="no candidate for the universe"):
        checked_span(read_market(data_folder(tmp_path, {"USDC/USDT": coin([1] * 9)}), settings), None, None)


def test_a_day_on_which_the_whole_exchange_was_down_empties_nothing(tmp_path):
    closes = [10] * 13 + [None] + [10] * 5
    market = RecordedMarket(desk(tmp_path, universe=RULE), {A: coin(closes), B: coin(closes)}, {})
    assert market.selection(on(14)).members == [A, B]


@pytest.mark.parametrize(
    ("body", "keys", "said"),
    [
        ("", {}, "had readings, and none of them asked for a position"),
        ("", {"universe": RULE | {"min_age_days": 90}}, "never had a member (of the candidates at the end, 1 younger"),
        ("def analyze(self, h): return {'x': h.candles.frame().close.rolling(99).mean()}", {}, "than the 20 bars"),
        ("def propose(self, view): return 1 / 0", {}, "mine failed (ZeroDivisionError"),
        ("def propose(self, view): return self.signal(view, -1, 'short it')", {}, "skipped (short_on_spot 19×)"),
        ("def propose(self, view): return self.signal(view, 1, 'buy it', stop=11)", {}, "(stop_wrong_side 19×"),
        ("", {"strategies": []}, "the desk has no strategy"),
    ],
)
def test_a_run_without_trades_names_the_cause(tmp_path, body, keys, said):
    result = run(desk(tmp_path, body, **keys), {"BTC/USDT": coin([10] * 20)})
    [note] = [line for line in warnings(result) if line.startswith("Nothing was traded")]
    assert said in note
