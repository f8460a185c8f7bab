from decimal import Decimal

import pytest

from steadyhand.council.panel import Council
from steadyhand.council.stances import SymbolState, update_stances
from steadyhand.council.styles import STYLES
from steadyhand.model.position import Position
from tests.support.council import CLOSE, HOLD, NOW, long, short, view


def said(*bars, held=None):
    """The direction and exposure of the last bar's signal. `held` is the exposure of a long position."""
    symbol_state = SymbolState.empty(100, 3)
    for proposals in bars:
        symbol_state = SymbolState(100, update_stances(symbol_state, STYLES, proposals, 100, 0), symbol_state.weights)
    position = held and Position("BTC/USDT", "council", NOW, "e", *map(Decimal, (1, 100, 90, 90)), exposure=held)
    signal = Council("4h").blended_signal(view(position=position), symbol_state, by_rule=False)
    return signal and (signal.direction, signal.exposure)


def test_the_exposure_is_the_weighted_sum_of_the_styles():
    assert said([long()] * 3) == (1, 0.75)
    assert said([long(), CLOSE, short()]) == (-1, pytest.approx(-(0.5 - 1) / 3, abs=1e-6))


@pytest.mark.parametrize("silence", [[HOLD] * 3, [None, None, HOLD], [None, None, CLOSE]])
def test_a_kept_stance_neither_opens_a_position_nor_adds_to_one(silence):
    assert said([long()] * 3, silence) is None
    assert said([long()] * 3, silence, held=0.2) == (1, 0.2)


def test_a_kept_stance_on_the_other_side_closes_and_does_not_reverse():
    assert said([short(), short(), long()], [HOLD, HOLD, CLOSE], held=0.2) == (0, 0)


def test_when_all_abstain_there_is_no_signal_and_when_all_close_it_is_flat():
    assert said([long()] * 3, [None] * 3, held=0.75) is None
    assert said([long()] * 3, [CLOSE] * 3, held=0.75) == (0, 0)
