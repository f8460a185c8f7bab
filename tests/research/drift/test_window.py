"""Which bars are compared."""

from datetime import timedelta

import pytest

from steadyhand.config import build_settings
from steadyhand.errors import UserError
from steadyhand.research.drift.daily import DAILY_SPAN
from steadyhand.research.drift.window import Span, TooNew, window_of
from tests.support.coins import on

MINUTES = build_settings({"timeframe": "1m", "symbols": ["BTC/USDT", "ETH/USDT", "XRP/USDT"]})
A_YEAR = [on(0.5), *map(on, range(1, 366))]
NOW = on(365.25)


def window(span, checkpoints=A_YEAR):
    found = window_of(span, MINUTES, checkpoints, NOW)
    return found.start, found.end, " ".join(found.notes)


def test_the_window_covers_what_was_asked_for_and_says_where_it_differs():
    assert window(Span()) == (on(335), NOW, "")
    assert window(Span(end=on(20), days=7)) == (on(13), on(20), "")
    assert window(Span(on(3), on(9))) == (on(3), on(9), "")
    start, end, notes = window(Span(on(360.5), on(400)))
    assert (start, end) == (on(360), NOW)
    assert "only once a day" in notes and "the last bar that the desk has stored" in notes
    start, _, notes = window(Span(on(-5), on(2)))
    assert start == on(0.5) and "no earlier state" in notes


def test_a_window_that_begins_while_the_desk_was_down_includes_that_time():
    assert window(Span(on(362)), [on(360), on(364)])[0] == on(360)


def test_the_daily_work_of_a_desk_on_minutes_is_bounded_however_long_it_has_run():
    start, end, notes = window(DAILY_SPAN)
    assert 90_000 < 3 * (end - start) / timedelta(minutes=1) <= DAILY_SPAN.most_candles
    assert "shorter than drift.days" in notes


@pytest.mark.parametrize(
    ("span", "message"),
    [
        (Span(on(1), days=3), "not both"),
        (Span(on(3), on(3)), "must be before"),
        (Span(on(366)), "can be compared from 2023-01-02 12:00 to 2024-01-02 06:00"),
        (Span(end=on(0)), "can be compared from"),
        (Span(on(1)), "too long.*start on 2023-08-17 or later"),
    ],
)
def test_a_span_that_cannot_be_compared_is_refused(span, message):
    with pytest.raises(UserError, match=message):
        window(span)


@pytest.mark.parametrize("checkpoints", [[], [NOW]])
def test_a_desk_needs_two_cycles(checkpoints):
    with pytest.raises(TooNew, match="two cycles"):
        window(Span(), checkpoints)
