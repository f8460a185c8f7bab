"""With `blind`, nothing that a model receives gives away the coin, the date or the price level."""

import json
import sys
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from steadyhand.clock import wall_time
from steadyhand.council.blinding import Blinding, blind_words, blinding_problems, without_coins
from steadyhand.market.folder import write_candles
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.instrument import assets
from steadyhand.research.summary import summarize
from tests.council.test_backtests import BTC, buys, desk, entries, market_of, run
from tests.support.backtests import checked_backtest, write_strategy
from tests.support.council import BAR, NOW, long
from tests.support.models import decision, trading
from tests.support.rig import finish, toml
from tests.support.sight import curious, seeing_desk, take_requests

pytestmark = pytest.mark.slow

BLIND = {"blind": True}
ETH = "ETH/USDT"
BARS = 5


async def in_disguise(server, folder, btc, xrp, cash, factor, days):
    """Runs `thirds` with everything on, on one market under these names, at other prices and so many days earlier."""
    symbols = {BTC: f"{btc}/{cash}", "XRP/USDT": f"{xrp}/{cash}", "XRP/BTC": f"{xrp}/{btc}"}
    (news := folder / "news.csv").write_text(f"timestamp,title\n{NOW - timedelta(days):%FT%TZ},{btc} soars\n")
    settings = seeing_desk(
        folder,
        server.table(model="a"),
        server.table("openai", "b"),
        council=BLIND | {"news": {"file": news}, "styles": {"conservative": {"enabled": False}}},
        symbols=list(symbols.values()),
        currency=cash,
        capital={cash: 10_000},
        rebalancing={"targets": {btc: 1, xrp: 1, cash: 1}},
        steps={name: {"tick": "1e-14", "step": "1e-12", "min_notional": 0} for name in symbols.values()},
    )
    real, candles, rates = market_of(desk(symbols=list(symbols)), BARS), {}, {}
    for symbol, name in symbols.items():
        bars, scale = real.series[symbol], factor if assets(name)[1] == cash else 1
        prices = {column: getattr(bars, column) * scale for column in ("open", "high", "low", "close")}
        candles[name] = replace(bars, time=bars.time - 86_400 * days, volume=bars.volume / factor, **prices)
        rates[name] = replace(real.rates[symbol], time=real.rates[symbol].time - 86_400 * days)
    server.answer, start = curious, NOW - timedelta(days)
    result = await checked_backtest(settings, RecordedMarket(settings, candles, rates), start, start + BARS * BAR)
    assert (result.errors, result.spending.failed) == ({}, 0)
    return result


async def test_the_same_market_under_another_name_and_year_at_100_times_the_price_gives_the_same_requests(
    server, tmp_path
):
    first = await in_disguise(server, tmp_path, "BTC", "XRP", "USDT", 1, 0)
    asked, real = list(server.requests), take_requests(server)
    await in_disguise(server, tmp_path, "ZED", "ABC", "USDC", 100, 1500)

    assert take_requests(server) == real
    assert first.journal.trades
    assert {request.role for request in asked} == {"analyst", "neutral", "aggressive", "reflection"}
    everything = "".join(real)
    assert all(part in everything for part in ("image/png", "other_traders", "volume_to_mean", "pct_of_equity"))
    last = next(request for request in reversed(asked) if request.step)
    assert last.facts["lessons"]
    assert last.results[3]["rows"]
    assert "this market is at 100.0" in str(last.facts["lessons"])
    told = "".join(r.instructions + r.message + json.dumps([r.tools, r.result_texts]) for r in asked)
    assert [word for word in ("BTC", "XRP", "USDT", "2024-", "soars") if word in told] == []


async def test_a_reply_is_mapped_back_to_the_real_coin_and_its_prices(server):
    symbols, stops = [BTC, ETH, "XRP/USDT"], []
    market = market_of(desk(symbols=symbols), 1)
    before, close = (await market.candles(ETH, "4h", NOW, 2)).close

    def buys_eth(shown):
        is_eth = shown["recent_closes"][-2] / shown["close"] == pytest.approx(before / close, rel=1e-5)
        return decision(shown["close"], "LONG" if is_eth else "HOLD")

    server.answer = trading(buys_eth)
    for council in ({}, BLIND):
        result = await run(desk(server.table(), symbols=symbols, council=council), 1)
        stops.append(
            {symbol: (held.quantity, held.stop, held.target) for symbol, held in result.ledger.positions.items()}
        )

    assert list(server.requests[-1].facts["markets"]) == ["MARKET_1", "MARKET_2", "MARKET_3"]
    assert list(stops[1]) == [ETH]
    assert stops[1][ETH] == pytest.approx(stops[0][ETH], rel=Decimal("1e-5"))


def test_a_rationale_gets_the_real_names_and_loses_them_again_for_a_reflection():
    blinding = Blinding({BTC: "MARKET_2", ETH: "MARKET_1"}, {BTC: 600.0, ETH: 30.0})
    said = replace(long(invalid_at=95), rationale="Market 2 leads MARKET_1 above 99, unlike MARKET_12")

    pitch = blinding.real_pitch(BTC, said)

    assert (pitch.stop, pitch.target, pitch.invalid_at) == (54_000, 84_000, 57_000)
    assert pitch.rationale == (
        "BTC/USDT leads ETH/USDT above 99, unlike MARKET_12 (blind: 100 stood for 60000 in BTC/USDT, 3000 in ETH/USDT)"
    )
    assert blind_words(BTC, pitch.rationale) == "this market leads another market above 99, unlike MARKET_12"
    assert blind_words(BTC, "BTC broke 60,000 before the desk was blind") is None


@pytest.mark.parametrize("factor", [1e-7, 0.01, 3, 100, 1e6])
def test_a_price_that_falls_on_an_exact_half_is_shown_alike_at_any_level(factor):
    def shown(scale):
        blinding = Blinding.of({BTC: [0.32 * scale]})
        return [blinding.price(BTC, ticks / 100_000 * scale) for ticks in range(31_900, 32_100)]

    assert shown(factor) == shown(1)


async def test_an_owners_names_lose_their_coins_and_a_large_number_is_withheld_with_a_note(server, tmp_path):
    body = """
    name = "btc_dip"

    def analyze(self, history):
        close = history.candles.close
        return {"BTC_rsi": close * 0 + 40, "eth_rsi": close * 0 + 60, "level": close}

    def propose(self, view):
        return self.signal(view, -1, f"BTC is at {view.close}")
    """
    own, columns = write_strategy(tmp_path, body), dict.fromkeys(("BTC_rsi", "eth_rsi", "level"), "number")
    council = BLIND | {"sees": ["signals"], "columns": {"btc_dip": columns}}
    keys = own | {"strategies": ["trader", *own["strategies"]], "symbols": [BTC, ETH]}

    result = await run(desk(server.table(), council=council, **keys), 1)

    [request] = server.requests
    market = request.facts["markets"]["MARKET_1"]
    assert market["columns"] == {"coin_dip.coin_rsi": 40, "coin_dip.coin_rsi_other": 60, "coin_dip.level": None}
    assert [signal["strategy"] for signal in market["signals"]] == ["coin_dip"]
    assert "btc" not in request.message.lower()
    assert sum("do not see btc_dip.level" in note for note in summarize(result).warnings) == 1


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("bitcoin_dip", "coin_dip"),
        ("nearusdt_trend.NEAR4h", "coin_trend.coin4h"),
        ("mine.NearDip", "mine.coinDip"),
        ("halving2024.1inch", "halvingyear.coin"),
        ("method.nearest_high_200", "method.nearest_high_200"),
    ],
)
def test_a_name_loses_a_coin_or_a_year_however_it_is_joined(name, shown):
    assert without_coins(name, ["NEAR/USDT", "1INCH/USDT"]) == shown


@pytest.mark.parametrize(
    ("words", "told"),
    [("Never short Bitcoin, as in 2021.", "2021, Bitcoin"), ("Prefer NEAR.", "NEAR"), ("Buy near support.", None)],
)
def test_the_owner_is_told_if_their_own_words_name_a_coin_or_a_year(server, tmp_path, words, told):
    (file := tmp_path / "words.md").write_text(words)
    settings = desk(server.table(), council=BLIND | {"instructions": file})

    problems = [message for _, message in blinding_problems(settings, [BTC, "NEAR/USDT"])]

    assert [message.partition("words.md tells them of ")[2] for message in problems] == [told] * bool(told)


async def test_news_is_left_out_and_the_report_says_so(server, tmp_path):
    (news := tmp_path / "news.csv").write_text(f"timestamp,title\n{NOW:%FT%TZ},All is calm\n")

    result = await run(desk(server.table(), council=BLIND | {"news": {"file": news}, "tools": True}), 1)

    assert {("headlines" in request.facts, *request.tools) for request in server.requests} == {
        (False, "candles", "lessons")
    }
    assert "The traders are blind, so council.news is not read." in summarize(result).warnings


@pytest.mark.parametrize(("blind", "kind"), [(True, "This run was blind"), (False, "This run was not blind")])
async def test_the_summary_says_which_kind_of_run_it_was(server, blind, kind):
    server.answer = buys

    result = await run(desk(server.table(), council={"blind": blind}), 1)

    summary = summarize(result)
    [line] = (line for line in summary.assumptions if line.startswith(kind))
    assert "reduces what a model can recall and cannot rule it out" in line
    assert (summary.blind, len(entries(result))) == (blind, 1)


@pytest.mark.slow
async def test_the_terminal_the_page_and_the_json_all_say_that_the_run_was_blind(server, tmp_path):
    write_candles(tmp_path, BTC, market_of(desk(), 2).series[BTC])
    keys = {"preset": "council", "symbols": [BTC], "models": [server.table()], "council": BLIND}
    (config := tmp_path / "desk.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in keys.items()))
    given = ("--data", tmp_path, "--start", f"{NOW:%F}", "--config", config, "--yes")
    console = (sys.executable, "-m", "console")

    shown = await finish(*console, "backtest", *given, "--report", tmp_path / "report.html")
    printed = (await finish(*console, "backtest", *given, "--json")).json
    compared = await finish(*console, "research", "compare", *given, "--fee-pct", "0,0.1")

    assert printed["blind"] is True
    for text in (shown.out, (tmp_path / "report.html").read_text(), str(printed["assumptions"]), compared.out):
        assert "This run was blind" in " ".join(text.split())
        assert "cannot rule it out" in " ".join(text.split())


@pytest.mark.slow
async def test_a_cycle_that_runs_again_on_other_candles_uses_no_reply_about_another_coin(rig, server):
    server.answer = trading(lambda market: decision(market["close"], "HOLD"))
    council = BLIND | {"analyst": False}
    await rig.open(symbols=[BTC, ETH], strategies=["trader"], models=[server.table()], council=council)
    await rig.start_worker()
    assert (await rig.cycle()).outputs.briefing.symbols
    assert (await rig.cycle()).outputs.analyses["trader"].voices[BTC]["neutral"].startswith("HOLD")

    await rig.stop_worker()
    candles = rig.exchange.candles[BTC]
    corrected = candles.count_closed(wall_time()) - 1
    candles.close[corrected] = candles.high[corrected]
    await rig.start_worker()
    again = await rig.cycle()

    assert again.outputs.analyses["trader"].voices == {BTC: {"neutral": "abstains"}, ETH: {"neutral": "abstains"}}
    assert "have changed since they were asked" in (await rig.events("council_facts"))[0].message
    assert len(server.requests) == 1
