"""The buttons: pause, resume, halt and flatten."""

from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from console.dashboard.desk import Desk
from console.session import temporal
from workers.remote import throw_switch

router = APIRouter()


@router.post("/desks/{name}/{switch}")
async def throw(desk: Desk, switch: Literal["pause", "resume", "halt", "flatten"]) -> Response:
    if desk.replay:
        raise HTTPException(409, "A replay runs on its own, so that it gives the backtest's result.")
    told = await throw_switch(temporal, desk.database, desk.stored, switch)
    return RedirectResponse(desk.url if told else f"{desk.url}?stored={switch}", 303)
