import json
import tomllib
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from steadyhand.config import build_settings
from steadyhand.market.folder import write_candles
from steadyhand.research.luck.returns import ReturnStats
from steadyhand.research.search import Goal
from steadyhand.research.study.plan import StudyPlan
from steadyhand.research.study.python_api import Study
from steadyhand.research.study.report.charts import MOST_POINTS, charted_trials
from steadyhand.research.study.result import WinnersBacktests, conclude
from steadyhand.research.study.runner import TrialRunner, failed_trial
from steadyhand.research.study.space import Dimension, Space
from steadyhand.research.study.trial import Trial
from tests.support.backtests import day, synthetic_market

HOSTILE = "</script><img src=pixel.png onerror=document.title=1><b>{{ 7 * 7 }}"


def large_study():
    """5,000 made-up trials, of which every tenth failed, around real backtests of a winner."""
    settings, random = build_settings({}), Random(0)
    keys = (
        Dimension("parameters", "trend", "window", 200, 10),
        Dimension("parameters", "trend", HOSTILE, 2, choices=(HOSTILE, "b")),
    )
    plan = StudyPlan(settings, Space(keys), Goal(HOSTILE), (day(0), day(40)), (day(40), day(60)), 5000, 0, 16)
    backtests = WinnersBacktests.run(plan, {}, TrialRunner(settings, synthetic_market(settings), plan.space, plan.goal))
    returns, trials = ReturnStats.of(np.linspace(-0.01, 0.02, 40)), []
    for number in range(plan.trials):
        window, choice = random.randrange(200), random.randrange(2)
        values, score = (
            plan.space.values_at((window, choice)),
            random.gauss(2 - abs(window - 80) / 50 - choice / 2, 0.1),
        )
        scored = Trial(number, values, "scored", score, None, 30, 10 * score, score, 5.0, returns)
        trials.append(scored if number % 10 else failed_trial(number, values, HOSTILE))
    result = conclude(plan, trials, backtests, "")
    return replace(result, holdout=replace(result.holdout, errors={"trend": HOSTILE}))


@pytest.mark.slow
def test_five_thousand_trials_work_offline_on_a_desktop_and_a_phone_and_text_stays_text(chromium, tmp_path):
    result, complaints, requests = large_study(), [], []
    path = Study(result).report(tmp_path / "new" / "study.html")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(offline=True, viewport={"width": 1280, "height": 900})
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")

        assert page.inner_text("#verdict") == result.luck.verdict
        assert f"{result.holdout.return_pct:+.2f}%" in page.inner_text("#winner")
        assert result.plateau.finding in page.inner_text("#landscape")
        assert f"{result.importance['trend.window']:.0%}" in page.inner_text("#landscape tbody tr")
        assert page.locator("#progress .scatterlayer .point").count() == 4500 + 1

        first_cell = page.locator("#trials tbody td").first
        assert (first_cell.inner_text(), page.inner_text("#shown")) == (str(result.best.number), "1 to 100 of 5,000")
        page.locator("#trials th", has_text="Score").click()
        worst = min((trial for trial in result.trials if trial.score is not None), key=lambda trial: trial.score)
        assert first_cell.inner_text() == str(worst.number)
        page.get_by_role("button", name="500 failed").click()
        page.get_by_role("button", name="Next page").click()
        assert page.inner_text("#shown") == "101 to 200 of 500"
        assert page.locator("#trials .problem").all_inner_texts() == [f"failed: {HOSTILE}"] * 100

        page.locator("#keys button").last.click()
        expect(page.locator("#scores .xtick text")).to_have_text([f'"{HOSTILE}"', '"b"'], timeout=60_000)
        assert HOSTILE in page.inner_text("[role=alert]") and HOSTILE in page.inner_text("header")
        assert page.locator("img").count() == 0

        assert page.inner_text("body").rstrip().endswith(result.toml)
        page.get_by_role("button", name="Select").click()
        assert tomllib.loads(page.evaluate("getSelection().toString()")) == {"parameters": result.best.parameters}

        page.set_viewport_size({"width": 375, "height": 800})
        expect(page.locator("html")).to_have_js_property("scrollWidth", 375, timeout=60_000)
    assert (complaints, set(requests)) == ([], {path.as_uri()})


def test_more_trials_than_a_browser_can_draw_keep_their_best_and_their_worst():
    ranked = [Trial(number, {}, "scored", -number) for number in range(12_000)]
    charted = charted_trials([*ranked, failed_trial(12_000, {}, "broken")])

    assert (len(charted), charted[0], charted[-1]) == (MOST_POINTS, ranked[0], ranked[-1])


@pytest.fixture
def optimize(steadyhand, tmp_path):
    for symbol, candles in synthetic_market(build_settings({})).series.items():
        write_candles(tmp_path / "data", symbol, candles)
    return lambda words, code=0: steadyhand(f"research optimize --data data --start 2023-04-01 {words}", code=code)


@pytest.mark.slow
def test_the_command_reports_one_trial_without_a_holdout(optimize, tmp_path):
    printed = optimize("--trials 1 --min-trades 0 --holdout-days 0 --report study.html --json")
    study, page = json.loads(printed.out), (tmp_path / "study.html").read_text()

    assert (study["importance"], study["plateau"]["shape"]) == ({}, "unknown")
    assert "Nothing can be told about luck" in page and "There is no holdout" in page and study["toml"] in page


def test_the_reports_path_is_checked_before_any_trial(optimize, tmp_path):
    (tmp_path / "notes.txt").write_text("kept")
    printed = optimize("--report notes.txt", code=2)

    assert "not an HTML file" in printed.err and "Trials" not in printed.err
    assert (tmp_path / "notes.txt").read_text() == "kept"
