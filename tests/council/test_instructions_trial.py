"""A against B: what is compared, and when the difference is called more than noise."""

import random
from statistics import stdev

import pytest

from steadyhand.council.instructions_trial import InstructionsTrial
from steadyhand.council.model_selector import TraderReply
from steadyhand.council.styles import AGGRESSIVE
from steadyhand.model.timeframe import DAY
from steadyhand.settings.council import CouncilSettings, Instructions
from tests.council.test_backtests import BTC, buys, desk, entries, run
from tests.support.council import CLOSE, HOLD, long
from tests.support.models import Says, decision, trading


def side(pitch, cost_usd=0.0):
    return [(AGGRESSIVE, TraderReply("", "aggressive", {BTC: pitch} if pitch else {}, cost_usd))]


def compared(bars, bars_a_day=1, dollar=1.0):
    """Each bar is its close and the two sides. The position limit is 1,000, and trading is free."""
    trial = InstructionsTrial()
    for number, (close, a, b) in enumerate(bars, 1):
        trial = trial.after_bar(number * DAY // bars_a_day, a, b, {BTC: close}, 0, 1000, dollar)
    return trial.comparison


def test_each_side_is_its_stances_gain_less_its_calls():
    bars = [(100, side(long(), 1), side(HOLD, 3)), (110, side(CLOSE, 1), side(HOLD, 3))]

    result, unpriced = compared(bars, dollar=0.5), compared(bars, dollar=None)

    assert (result.a.gain, result.a.net, result.a.trades) == (pytest.approx(100), pytest.approx(99), 1)
    assert (result.b.gain, result.b.cost_usd, result.b.net) == (0, 6, -3)
    assert (result.verdict, result.interval, result.is_net) == ("too_early", None, True)
    assert (unpriced.b.net, unpriced.is_net) == (0, False)


def test_the_interval_is_students_on_the_days_differences():
    costs = [[random.Random(day * 6 + bar).random() for bar in range(6)] for day in range(21)]

    result = compared([(100, side(HOLD, cost), side(HOLD)) for day in costs for cost in day], bars_a_day=6)

    days = list(map(sum, costs))
    margin = 2.086 * stdev(days) * 21**0.5  # The tables' value for 20 degrees of freedom.
    assert result.interval == pytest.approx((sum(days) - margin, sum(days) + margin), abs=0.01)
    assert (result.days, result.verdict) == (21, "b")


def test_a_bar_on_which_a_side_says_nothing_counts_for_neither():
    result = compared([(100, side(long()), side(HOLD)), (120, side(HOLD, 1), side(None))])

    assert (result.a.net, result.missed_bars, result.days) == (0, 1, 1)


@pytest.mark.parametrize(("skill", "least", "most"), [(0.5, 0, 8), (0.85, 90, 100)])
def test_a_guess_is_seldom_called_better_and_real_skill_nearly_always(skill, least, most):
    """A guesses each day's direction, and B is right with the chance `skill`. 5 of 100 false verdicts are expected."""
    verdicts = []
    for chance in map(random.Random, range(100)):
        bars, close = [], 100.0
        for _ in range(120):
            move = chance.gauss(0, 0.02)
            says = (chance.random() < 0.5, (chance.random() < skill) == (move > 0))
            bars.append((close, *(side(long(close) if rises else CLOSE) for rises in says)))
            close *= 1 + move
        verdicts.append(compared(bars).verdict)

    assert least <= sum(verdict != "noise" for verdict in verdicts) <= most
    assert skill == 0.5 or "a" not in verdicts


def test_other_words_begin_the_comparison_afresh():
    def continued(trial, text):
        settings = CouncilSettings(shadow_instructions=Instructions("b.md", text))
        return trial.continued(settings, [AGGRESSIVE], {}, shorts=False)

    trial = continued(InstructionsTrial(), "one").after_bar(DAY, side(HOLD), side(HOLD), {BTC: 100}, 0, 1000, 1)

    assert [continued(trial, text).comparison.days for text in ("one", "two")] == [1, 0]


@pytest.mark.slow
async def test_b_takes_the_place_of_a_sees_its_own_stances_and_trades_nothing(server, tmp_path):
    for name in "AB":
        (tmp_path / name).write_text(f"These are the words of {name}.")
    holds = trading(lambda market: decision(market["close"], "HOLD"))
    server.answer = lambda request: (buys if "words of B" in request.instructions else holds)(request)
    council = {"instructions": tmp_path / "A", "shadow_instructions": tmp_path / "B"}

    result = await run(
        desk(server.table(), server.table(model="c", shadow=True), strategies=["trader"], council=council), 2
    )

    seen = {
        (request.model, *(name for name in "AB" if f"words of {name}" in request.instructions)): request.facts
        for request in server.requests
    }
    assert {asked: facts["markets"][BTC]["stances"] for asked, facts in seen.items()} == {
        ("mock", "A"): {},
        ("mock", "B"): {"neutral": 0.75},
        ("c", "A"): {},
    }
    assert not entries(result)


@pytest.mark.slow
async def test_a_model_that_declines_b_keeps_its_breaker_closed(rig, server):
    (words := rig.folder / "b.md").write_text("Be reckless.")
    server.answer = lambda request: Says(["No."], "refusal") if "reckless" in request.instructions else buys(request)
    council = {"analyst": False, "lessons": False, "shadow_instructions": str(words)}

    status = await rig.start(
        strategies=["council"], models=[server.table()], council=council, health={"failures_to_open": 3}
    )

    results = (await rig.cycles.record(status.last_cycle.id)).log.results
    assert sum("refusal" in (result.error or "") for result in results.values()) == 3
    assert [name for name, breaker in status.breakers.items() if breaker.down] == []
