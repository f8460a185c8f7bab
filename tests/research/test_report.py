from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from steadyhand.config import build_settings
from steadyhand.errors import UserError
from steadyhand.research.charts import equity_chart
from steadyhand.research.curve import Curve
from steadyhand.research.report import write_report
from steadyhand.research.report.offline_page import check_destination
from steadyhand.research.summary import summarize
from tests.support.backtests import run_backtest, synthetic_market

HOSTILE = '</script><img src="pixel.png" onerror="document.title=1">{{ 7 * 7 }}'


@pytest.fixture(scope="module")
def run():
    settings = build_settings({})
    run = run_backtest(settings, synthetic_market(settings))
    after_the_drawdown = replace(min(run.journal.trades, key=lambda trade: trade.pnl), opened=run.end, closed=run.end)
    journal = replace(
        run.journal,
        trades=[replace(trade, strategy=HOSTILE) for trade in (*run.journal.trades, after_the_drawdown)],
        bookings=[replace(booking, strategy=HOSTILE) for booking in run.journal.bookings],
    )
    return replace(run, journal=journal, errors={"trend": HOSTILE})


def test_the_report_works_offline_on_a_desktop_and_a_phone_and_text_stays_text(run, chromium, tmp_path):
    summary, path, complaints, requests = summarize(run), tmp_path / "report.html", [], []
    write_report(run, summary, path)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(offline=True, timezone_id="Asia/Tokyo", viewport={"width": 1280, "height": 900})
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")

        assert f"{summary.return_pct:+.2f}%" in page.inner_text(".figures")
        assert page.locator(".months .gain, .months .loss, .months .flat").count() == 4
        assert page.locator("#trades tbody tr").count() == summary.trades > 0
        assert page.locator("#equity .scatterlayer .trace").count() == 2
        page.get_by_text("Desk alone").click()
        expect(page.locator("#equity .scatterlayer .trace")).to_have_count(1, timeout=60_000)

        worst = summary.worst_drawdown
        assert f"ran from {worst.peak:%F %H:%M} to {worst.low:%F %H:%M}" in page.inner_text("main")
        page.get_by_role("button", name="Worst drawdown").click()
        during = [trade for trade in run.journal.trades if trade.closed >= worst.peak and trade.opened < worst.low]
        assert page.locator("#trades tbody tr:visible").count() == len(during) < summary.trades
        assert f"{sum(round(trade.pnl, 2) for trade in during):+,.2f}" in page.inner_text("#chosen")
        since, until = page.evaluate("equity.layout.xaxis.range")
        assert f"{summary.start:%FT%T}" < since <= f"{worst.peak:%FT%T}" < f"{worst.low:%FT%T}" <= until
        page.get_by_role("button", name="Show all").click()

        for cells in page.locator("#trades tbody tr").all_inner_texts():
            profit, gross, fees = (float(cells.split("\t")[at].replace(",", "")) for at in (1, 9, 10))
            assert gross + fees == pytest.approx(profit, abs=0.016)

        page.get_by_role("button", name="Profit").click()
        best = max(run.journal.trades, key=lambda trade: trade.pnl)
        page.locator("#trades tbody td").first.click()
        assert page.inner_text("#symbols [aria-pressed=true]") == best.symbol
        chart = page.evaluate("({data: candles.data, range: candles.layout.xaxis.range})")
        traces, opened = {trace["name"]: trace for trace in chart["data"]}, f"{best.opened:%FT%H:%M}"
        assert chart["range"][0] <= opened <= chart["range"][1]
        assert opened in traces["Entry"]["x"] and opened in traces["Stop"]["x"] and traces["Price"]["close"]

        assert HOSTILE in page.inner_text("[role=alert]") and HOSTILE in page.inner_text("#trades")
        assert "<" not in "".join(traces["Entry"]["text"])
        assert page.locator("img").count() == 0

        page.set_viewport_size({"width": 375, "height": 800})
        expect(page.locator("html")).to_have_js_property("scrollWidth", 375, timeout=60_000)
    assert (complaints, set(requests)) == ([], {path.as_uri()})


@pytest.mark.slow
def test_a_span_counts_no_bar_outside_it_and_says_that_older_trades_are_not_listed(
    chromium, tmp_path, monkeypatch, run
):
    monkeypatch.setattr("steadyhand.research.report.MAX_TRADES", 1)
    summary, path = summarize(run), tmp_path / "report.html"
    write_report(run, summary, path)
    edges = [f"{time:%FT%H:%M}" for time in (summary.worst_drawdown.peak, summary.worst_drawdown.low)]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")

        page.evaluate("([a, b]) => void Plotly.relayout('equity', {'xaxis.range[0]': a, 'xaxis.range[1]': b})", edges)

        expect(page.locator("#chosen")).to_contain_text("0 listed trades open", timeout=60_000)
        assert page.evaluate("[equity.data[1].x[0], equity.data[1].x.at(-1)]") == edges


@pytest.mark.parametrize(
    ("growth", "axis", "name"), [(1.5, None, "Buy and hold"), (30, "y2", "Buy and hold +2,900.0% (right scale)")]
)
def test_buy_and_hold_gets_its_own_scale_only_if_it_would_flatten_the_desk(growth, axis, name):
    time = np.array([0, 86_400])
    curves = {"Desk": Curve(time, np.array([100, 120.0])), "Buy and hold": Curve(time, np.array([100, 100.0 * growth]))}
    hold, desk = equity_chart(curves, "USDT").data
    assert (hold.yaxis, desk.yaxis, hold.name) == (axis, None, name)


@pytest.mark.parametrize("name", [".", "steadyhand.toml", "steadyhand.toml/report.html"])
def test_a_report_replaces_nothing_but_a_report(tmp_path, name):
    (tmp_path / "steadyhand.toml").write_text("kept")
    with pytest.raises(UserError, match="report"):
        check_destination(tmp_path / name)
