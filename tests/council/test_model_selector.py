import pytest

from steadyhand.council.model_selector import BarScore, Scorecard, TraderReply, choose_leader, record_bar, score
from steadyhand.council.styles import AGGRESSIVE
from tests.support.council import CLOSE, HOLD, long, short

BAR = 14_400


def played(steps):
    card = Scorecard()
    for bar, (close, pitch) in enumerate(steps):
        answer = TraderReply("m", "aggressive", {"X": pitch} if pitch else {})
        card = record_bar(card, bar * BAR, [(AGGRESSIVE, answer)], {"X": close}, 0.001)
    return card


def test_a_paper_trade_earns_the_market_less_its_costs():
    card = played([(100, long(confidence=0.8)), (110, HOLD), (121, short(121)), (121, CLOSE)])

    assert [trade for each in card.marks for trade in each.closed] == [
        pytest.approx((0.198, 0.8)),
        pytest.approx((-0.002, 0.9)),
    ]
    assert sum(each.gain for each in card.marks) == pytest.approx(0.196)


def test_the_score_adds_its_eight_terms():
    marks = (BarScore(0, 0.03, ((0.03, 0.9),), 1, 0.5, 0.2), BarScore(BAR, -0.02, ((-0.02, 0.7),), 0.5, 0.5, 0.4))

    terms = [0.25, 0.15 * 1.5 / 3, 0.10 * 0.5, 0.15 * 0.9, 0.10 * 0.75, 0.10 * 20 / 100, 0.05 * 0.7, 0.10 * 0.6]
    assert score(Scorecard(marks=marks), BAR, 2000) == pytest.approx(sum(terms))


def test_only_the_last_seven_days_count():
    card = played([(100, long()), (91, CLOSE), *[(91, HOLD)] * 42])

    assert score(card, BAR, 2000) == score(played([(91, HOLD)]), BAR, 2000) > score(played([(91, None)]), BAR, 2000)
    assert card.trades == 1


@pytest.mark.parametrize(("lead", "trades", "expected"), [(0.10, 20, "b"), (0.09, 20, "a"), (0.5, 19, "a")])
def test_a_challenger_needs_a_lead_and_twenty_trades(lead, trades, expected):
    assert (
        choose_leader("a", {"a": 0.4, "b": 0.4 + lead}, {"a": Scorecard(), "b": Scorecard(trades=trades)}) == expected
    )
