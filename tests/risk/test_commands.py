from datetime import UTC, datetime, timedelta

import pytest

from steadyhand.model.risk_state import Halt, RiskState, Watermarks
from steadyhand.risk.commands import Command, overruled_by


def at(seconds):
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def given(name, earliest, latest=None):
    return Command("id", name, at(earliest), at(earliest if latest is None else latest))


def verdict(command, risk=None, **others):
    return overruled_by(command, {name: at(time) for name, time in others.items()}, risk or RiskState(), at(100))


@pytest.mark.parametrize(
    ("name", "other"),
    [
        *(("pause", "resume"), ("resume", "pause"), ("halt", "reset"), ("flatten", "reset"), ("reset", "halt")),
        *(("reset", "flatten"), ("order", "flatten"), ("reconfigure", "reconfigure"), ("resume", "restore")),
    ],
)
def test_the_later_of_two_opposed_commands_wins(name, other):
    assert verdict(given(name, 10), **{other: 11}) == other
    assert verdict(given(name, 10), **{other: 9}) is None


@pytest.mark.parametrize(("name", "other"), [("pause", "reset"), ("halt", "resume"), ("flatten", "halt")])
def test_a_later_command_about_something_else_overrules_nothing(name, other):
    assert verdict(given(name, 10), **{other: 11}) is None


@pytest.mark.parametrize(("cautious", "bold"), [("pause", "resume"), ("halt", "reset")])
def test_the_cautious_command_wins_where_the_order_is_unknown(cautious, bold):
    assert verdict(given(cautious, 10, 20), **{bold: 15}) is None
    assert verdict(given(bold, 10, 20), **{cautious: 15}) == cautious


@pytest.mark.parametrize(
    "risk", [RiskState(halt=Halt("drawdown", at(11))), RiskState(Watermarks(close_only_since=at(11)))]
)
def test_a_reset_lifts_only_a_loss_limit_that_was_reached_before_it(risk):
    assert verdict(given("reset", 10), risk) == "loss limit"
    assert verdict(given("reset", 12), risk) is None


def test_a_time_from_a_clock_that_runs_ahead_does_not_lock_the_operator_out():
    assert verdict(given("reset", 99), RiskState(halt=Halt("drawdown", at(3600)))) is None
    assert verdict(given("halt", 99), reset=3600) is None


def test_a_signal_is_ordered_by_the_databases_clock_however_wrong_temporals_is():
    an_hour_behind = timedelta(seconds=3599), timedelta(seconds=3601)
    assert verdict(given("resume", 20 - 3600).shifted(*an_hour_behind), pause=15) is None
    assert verdict(given("resume", 10 - 3600).shifted(*an_hour_behind), pause=15) == "pause"
    assert given("resume", 10).shifted(timedelta(seconds=-1), timedelta(seconds=1)) == given("resume", 10)
