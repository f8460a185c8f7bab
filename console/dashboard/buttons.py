"""The route behind the Pause, Resume, Halt and Flatten buttons."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from console.dashboard.connections import connections_of
from console.dashboard.rendering import problem
from console.desk_client import DeskClient
from console.desk_results import NotDelivered
from steadyhand.store.database import Database, storable
from steadyhand.store.desks import find_desk

router = APIRouter()


@router.post("/desks/{name}/{switch}")
async def send_command(request: Request, name: str, switch: Literal["pause", "resume", "halt", "flatten"]) -> Response:
    @asynccontextmanager
    async def postgres() -> AsyncIterator[Database]:
        database = await connections_of(request).database()
        if not (desk := await find_desk(database, storable(name))):
            raise HTTPException(404, f"There is no desk named {name}.")
        if desk.kind == "replay":
            raise HTTPException(409, "A replay takes no commands, so that it gives the backtest's result.")
        yield database

    try:
        sent = await DeskClient(name, postgres).send(switch)
    except NotDelivered as error:
        return problem(request, 502, f"The {switch} was not delivered", error.problems)
    if sent.stored:
        return RedirectResponse(f"/desks/{name}" if sent.signalled else f"/desks/{name}?stored={switch}", 303)
    why = f"Postgres does not answer. Temporal has the {switch}, and the desk carries it out when Postgres is back."
    return problem(request, 202, f"The {switch} is sent, and not yet stored", why)
