"""The model's values are frozen dataclasses that can be replaced, pickled and stored."""

import inspect
import pickle
from dataclasses import MISSING, FrozenInstanceError, field, fields, replace
from datetime import UTC, datetime
from decimal import Decimal as D

import pytest

from steadyhand.model.intent import Intent, Proposal
from steadyhand.model.money import told_apart
from steadyhand.model.orders import Fill, Order
from steadyhand.model.position import Position, TrackRecord
from steadyhand.model.records import changed, record
from steadyhand.model.signal import Signal
from steadyhand.store.database import decode, encode

NOW = datetime(2024, 1, 1, tzinfo=UTC)
ORDER = Order("a" * 32, "BTC/USDT", "buy", D("0.10"))
INTENT = Intent(Proposal(ORDER, "entry", "trend", "signal", NOW, D(100)), ORDER)
SIGNAL_FIELDS = (
    *("trend", "BTC/USDT", NOW, D(100), -1, 0.5, 0.6, 0.01, 240.0, 0.7, "risk_on", "a thesis"),
    *(D(110), D(90), 2.0, 0.02, 60.0, "a new high", "neutral"),
)
SIGNAL_FIELDS += ("breakout", 0.1, True, False)
SIGNAL = Signal(*SIGNAL_FIELDS)
POSITION = Position("BTC/USDT", "trend", NOW, ORDER.client_id, D(1), D(100), D(90), D(90))
VALUES = [
    *(SIGNAL, ORDER, INTENT, INTENT.proposal, changed(INTENT, state="open"), TrackRecord(2, 1, D(3))),
    *(POSITION, POSITION.with_changes(fills=2)),
    Fill("1", ORDER.client_id, NOW, "BTC/USDT", "buy", D(1), D(100), D(100), D("0.1"), "USDT", D("0.1")),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_survives_copying_and_storing(value):
    copies = {replace(value), pickle.loads(pickle.dumps(value)), decode(type(value), encode(value))}
    assert copies == {value}


@pytest.mark.parametrize("value", [SIGNAL, POSITION, POSITION.with_changes(fills=2), TrackRecord()])
def test_a_value_that_a_strategy_is_given_is_frozen(value):
    with pytest.raises(FrozenInstanceError):
        setattr(value, fields(value)[0].name, None)


def test_a_signal_takes_each_of_its_fields_in_order_and_with_its_default():
    taken = [
        (p.name, MISSING if p.default is p.empty else p.default) for p in inspect.signature(Signal).parameters.values()
    ]
    assert taken == [(field.name, field.default) for field in fields(Signal)]
    assert tuple(getattr(SIGNAL, field.name) for field in fields(Signal)) == SIGNAL_FIELDS


def test_a_signal_is_checked_when_it_is_replaced_or_loaded():
    with pytest.raises(ValueError, match="between 0 and 1"):
        replace(SIGNAL, exposure=2)
    with pytest.raises(ValueError, match="direction"):
        decode(Signal, encode(SIGNAL).replace('"direction":-1', '"direction":2'))


def test_changing_an_intent_gives_what_replace_gives_and_leaves_the_original():
    assert encode(changed(INTENT, sends=1, state="sending")) == encode(replace(INTENT, sends=1, state="sending"))
    assert (INTENT.sends, INTENT.state) == (0, "recorded")
    with pytest.raises(AttributeError, match="sent"):
        changed(INTENT, sent=1)


def test_changing_a_position_gives_what_replace_gives_and_leaves_the_original():
    assert encode(POSITION.with_changes(fills=2)) == encode(replace(POSITION, fills=2))
    assert POSITION.fills == 1
    with pytest.raises(TypeError, match="no field filled"):
        POSITION.with_changes(filled=1)


def test_a_record_is_compared_and_shown_by_the_fields_that_ask_for_it():
    @record
    class Login:
        name: str
        note: str = field(default="", compare=False)
        secret: str = field(default="", repr=False)

    assert {Login("a", "one"), Login("a", "two")} == {Login("a")}
    assert Login("a") not in (Login("b"), Login("a", secret="s"), ("a", ""), ORDER)
    assert repr(Login("a", "one", "s")).endswith("Login(name='a', note='one')")


@pytest.mark.parametrize(
    ("one", "other", "texts"),
    [
        (0.4, 0.5, ("0.40", "0.50")),
        (0.4996, 0.5, ("0.4996", "0.5000")),
        (0.5, 0.5, ("0.50", "0.50")),
        (-0.001, 0.0, ("-0.001", "0.000")),
        (D("100.000001"), D(100), ("100.000001", "100.000000")),
    ],
)
def test_two_numbers_that_a_message_compares_get_digits_until_they_differ(one, other, texts):
    assert told_apart(one, other) == texts
