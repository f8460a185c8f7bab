"""The pages that ask before a position is closed, its stop is moved or a halt is lifted.

They do not update themselves, and their forms name the position or the halt that they show.
"""

from decimal import Decimal

from fastapi import APIRouter, HTTPException, Request, Response

from console.amounts import amount_of
from console.dashboard.buttons import REPLAY_REFUSAL
from console.dashboard.desk import Desk, DeskView
from console.dashboard.rendering import render
from steadyhand.errors import UserError
from steadyhand.model.money import plain
from steadyhand.model.position import Position
from steadyhand.portfolio.stops import on_tick
from steadyhand.store.commands import halt_id

router = APIRouter()


@router.get("/desks/{name}/reset")
async def ask_to_reset(request: Request, desk: Desk) -> Response:
    _refuse_a_replay(desk)
    if (shown := await halt_id(desk.database, desk.ledger)) is None:
        raise HTTPException(409, f"The desk {desk.settings.name} is not halted.")
    return render(request, "ask_reset.html", desk=desk, halt=desk.ledger.risk.halt, halt_id=shown)


@router.get("/desks/{name}/close")
async def ask_to_close(request: Request, desk: Desk, position: str) -> Response:
    return render(request, "ask_close.html", desk=desk, held=_open_position(desk, position))


@router.get("/desks/{name}/move-stop")
async def ask_to_move_stop(request: Request, desk: Desk, position: str, price: str | None = None) -> Response:
    """Asks for the new stop, and then shows what it would mean and asks again."""
    held, stop, mistake = _open_position(desk, position), None, None
    try:
        stop = None if price is None else _new_stop(desk, held, price)
    except UserError as error:
        mistake = f"{error}."
    return render(request, "ask_move_stop.html", desk=desk, held=held, typed=price or "", stop=stop, mistake=mistake)


def _new_stop(desk: DeskView, held: Position, typed: str) -> Decimal:
    stop = on_tick(amount_of("The new stop", typed), held.direction, desk.ledger.instruments[held.symbol])
    if (desk.ledger.marks[held.symbol] - stop) * held.direction <= 0:
        side = "below" if held.direction > 0 else "above"
        raise UserError(f"A stop at {plain(stop)} would close the position at once. It has to be {side} the price")
    return stop


def _open_position(desk: DeskView, entry_id: str) -> Position:
    _refuse_a_replay(desk)
    if held := next((each for each in desk.ledger.positions.values() if each.entry_id == entry_id), None):
        return held
    raise HTTPException(409, f"That position of the desk {desk.settings.name} is not open any more.")


def _refuse_a_replay(desk: DeskView) -> None:
    if desk.is_replay:
        raise HTTPException(409, REPLAY_REFUSAL)
