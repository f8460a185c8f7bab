from datetime import UTC, datetime, timedelta

from steadyhand.alerts.digest import digest
from steadyhand.model.journal import Event

START = datetime(2026, 3, 1, tzinfo=UTC)


def delivered(events, minutes):
    """The messages of a channel that is looked at every ten seconds, each with the minute in which it left."""
    messages, last_sent, covered = [], {}, 0
    for second in range(0, minutes * 60, 10):
        now = START + timedelta(seconds=second)
        waiting = [event for event in events[covered:] if event.time <= now]
        if message := digest(waiting, [], last_sent, now, timedelta(hours=1), "main"):
            messages.append((second // 60, message))
            last_sent, covered = message.last_sent, covered + message.alerts
    return messages


def at(seconds, kind, message):
    return Event(START + timedelta(seconds=seconds), kind, message, alert=True)


def test_a_problem_that_recurs_every_minute_is_sent_ever_more_rarely_and_counted():
    events = [at(60 * n, "stale_data", f"BTC/USDT has no bar that closed at {n // 60}:{n % 60}") for n in range(152)]
    messages = delivered(events, 160)
    assert [minute for minute, _ in messages] == [0, 1, 6, 31, 91, 151]
    assert sum(message.alerts for _, message in messages) == 152
    assert "60 like this" in messages[-1][1].body


def test_a_new_problem_is_sent_at_once_and_takes_the_waiting_repeats_along():
    events = [at(0, "breaker", "risk is down"), at(10, "breaker", "risk is down"), at(20, "unprotected", "no stop")]
    (_, first), (minute, second) = delivered(events, 5)
    assert (first.alerts, minute, second.alerts, second.subject) == (1, 0, 2, "breaker, unprotected")


def test_a_second_halt_is_never_held_back():
    events = [at(0, "halt", "halted"), at(10, "reset", "reset"), at(20, "halt", "halted")]
    assert [message.subject for _, message in delivered(events, 1)] == ["halt", "reset", "halt"]


def test_a_flapping_breaker_ends_in_its_true_state():
    events = [at(n, "breaker", "risk is up again" if n % 2 else "risk is down") for n in range(1, 9)]
    assert "risk is down" in delivered(events, 5)[-1][1].body.splitlines()[-1]


def test_a_backlog_goes_in_short_messages_and_loses_no_alert():
    names = [f"{first}{second}" for first in "GHIJKLMNOP" for second in "QRSTUVWXYZ"]
    messages = delivered([at(0, "market_down", f"no candles for {name}/USDT") for name in names], 5)
    assert all(len(message.body) < 2000 for _, message in messages)
    assert all(sum(f" {name}/" in message.body for _, message in messages) == 1 for name in names)


def test_many_fills_are_summed_up_and_are_not_urgent():
    message = digest([], [at(n, "fill", f"bought {n}") for n in range(50)], {}, START, timedelta(hours=1), "main")
    assert "bought 49" in message.body and "42 earlier fills" in message.body
    assert not message.urgent
