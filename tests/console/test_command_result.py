"""The sentences that say what became of a command."""

from dataclasses import replace
from decimal import Decimal

import pytest

from console.desk_results import CommandResult, StopResult
from console.views.command_result import is_done, reply_to

HALT = CommandResult("second", "halt", True, True, paused=False, halted=True, open_symbols=["BTC/USDT"])
FLATTEN = replace(HALT, command="flatten")
MOVE = StopResult("second", "BTC/USDT", True, None, Decimal(98), Decimal(98))


@pytest.mark.parametrize(
    ("result", "done", "words"),
    [
        (HALT, True, "`steadyhand reset --desk second`"),
        (replace(HALT, signalled=False), True, "is stored and holds"),
        (replace(HALT, resting_entries=["ETH/USDT"]), False, "ETH/USDT can fill until a worker has cancelled it"),
        (replace(HALT, halted=False), False, "has had a later command, so this halt has no effect"),
        (replace(HALT, command="resume"), True, "but still halted"),
        (CommandResult("second", "flatten", False, True), False, "Until then no position is closed"),
        (replace(FLATTEN, worker_answers=False), False, "still holds BTC/USDT. No worker answers"),
        (replace(FLATTEN, open_symbols=[]), True, "halted, and flat"),
        (MOVE, True, "now rests at 98"),
        (replace(MOVE, resting=Decimal(95)), False, "rests at 95 until the guard can place the new one"),
        (replace(MOVE, stop=None, resting=None), False, "the position has closed"),
    ],
)
def test_a_reply_names_its_desk_and_claims_no_more_than_has_happened(result, done, words):
    assert "desk second" in reply_to(result)
    assert (is_done(result), words in reply_to(result)) == (done, True), reply_to(result)
