"""The routes behind the buttons, which send their commands through `DeskClient`."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from console.amounts import amount_of
from console.dashboard.connections import connections_of
from console.dashboard.forms import Form
from console.dashboard.rendering import problem
from console.dashboard.replies import Reply
from console.desk_client import DeskClient
from console.desk_results import CommandResult, NotDelivered, Repeated, RequestRefused, Unconfirmed
from console.views.command_result import Result, action_of, is_done, reply_to, reply_to_failure
from steadyhand.errors import Unavailable, UserError
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.risk.controls import Switch
from steadyhand.store.database import DATABASE_ERRORS, Database, storable
from steadyhand.store.desks import find_desk

REPLAY_REFUSAL = "A replay takes no commands, so that it gives the backtest's result."
_REPLY_SECONDS = 3
"""A command that takes longer goes on in the background, while the page says what it is waiting for."""
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_SYMBOL = re.compile(r"[^\s\0]{1,100}")
_LIFTS_A_HALT = "the button on its page"

router = APIRouter()


@router.post("/desks/{name}/reset")
async def reset(request: Request, name: str, form: Form) -> Response:
    client, request_id, halt_id = _client(request, name), _field(form, "request"), _field(form, "halt")

    async def replies() -> AsyncIterator[Reply]:
        yield Reply("running", f"The desk {name} has not lifted the halt yet. Waiting for its worker to answer.")
        yield _reply(await client.reset(halt_id=halt_id, request_id=request_id))

    return await _run(request, name, request_id, "lift the halt", replies())


@router.post("/desks/{name}/close")
async def close(request: Request, name: str, form: Form) -> Response:
    symbol, position_id = _field(form, "symbol", _SYMBOL), _field(form, "position")
    return await _order(request, name, form, ManualOrder(action="close", symbol=symbol, position_id=position_id))


@router.post("/desks/{name}/move-stop")
async def move_stop(request: Request, name: str, form: Form) -> Response:
    try:
        order = ManualOrder(
            action="move_stop",
            symbol=_field(form, "symbol", _SYMBOL),
            stop=amount_of("The new stop", form.get("price", "")),
            position_id=_field(form, "position"),
            only_tighter="wider" not in form,
        )
    except UserError as error:
        raise HTTPException(400, f"{error}. Nothing was changed.") from None
    return await _order(request, name, form, order)


@router.post("/desks/{name}/{switch}")
async def send_command(
    request: Request, name: str, switch: Literal["pause", "resume", "halt", "flatten"], form: Form
) -> Response:
    client = _client(request, name)
    if "request" not in form:
        return await _answer_a_script(request, client, switch)
    request_id = _field(form, "request")

    async def replies() -> AsyncIterator[Reply]:
        yield Reply("running", f"The {switch} of the desk {name} is on its way. Waiting for Postgres and Temporal.")
        sent = await client.send(switch, request_id)
        if switch == "flatten":
            yield Reply("running", reply_to(sent, _LIFTS_A_HALT))
            sent = await client.wait_until_flat(sent)
        yield _reply(sent)

    return await _run(request, name, request_id, switch, replies())


async def _answer_a_script(request: Request, client: DeskClient, switch: Switch) -> Response:
    """Answers a request that no page made. A script reads the outcome from the status code."""
    try:
        sent = await client.send(switch)
    except NotDelivered as error:
        return problem(request, 502, "Not delivered", reply_to_failure(client.name, switch, error))
    except RequestRefused as refusal:
        return problem(request, 409, "Refused", reply_to_failure(client.name, switch, refusal))
    if sent.stored:
        return RedirectResponse(f"/desks/{quote(client.name)}", 303)
    return problem(request, 202, "Not yet stored", reply_to(sent))


async def _order(request: Request, name: str, form: dict[str, str], order: ManualOrder) -> Response:
    client, request_id, action = _client(request, name), _field(form, "request"), action_of(order)

    async def replies() -> AsyncIterator[Reply]:
        yield Reply("running", f"The desk {name} has not taken the order to {action} yet. Waiting for its worker.")
        saga = await client.start_order(order, request_id)
        yield Reply("running", f"The desk {name} has taken the order to {action}. Waiting for the order to end.")
        if order.action == "move_stop":
            yield _reply(await client.wait_for_stop(saga, order.symbol))
        else:
            yield _reply(await client.wait_for_order(saga))

    return await _run(request, name, request_id, action, replies())


async def _run(request: Request, name: str, request_id: str, action: str, replies: AsyncIterator[Reply]) -> Response:
    """Starts the command, and leads to the desk's page, which shows the reply even while Postgres is down."""

    async def with_failures() -> AsyncIterator[Reply]:
        try:
            async for reply in replies:
                yield reply
        except UserError as error:
            state: Literal["unfinished", "failed"] = (
                "unfinished" if isinstance(error, Repeated | Unconfirmed) else "failed"
            )
            yield Reply(state, reply_to_failure(name, action, error))
        except HTTPException as refusal:
            yield Reply("failed", f"{refusal.detail} Nothing was changed.")

    await request.app.state.replies.run(request_id, with_failures(), _REPLY_SECONDS)
    return RedirectResponse(f"/desks/{quote(name)}?reply={request_id}", 303)


def _reply(result: Result) -> Reply:
    text = reply_to(result, _LIFTS_A_HALT)
    if is_done(result):
        return Reply("done", text)
    return Reply("unfinished" if isinstance(result, CommandResult) else "failed", text)


def _client(request: Request, name: str) -> DeskClient:
    connections = connections_of(request)

    @asynccontextmanager
    async def postgres() -> AsyncIterator[Database]:
        try:
            database = await connections.database()
            if not (desk := await find_desk(database, storable(name))):
                raise HTTPException(404, f"There is no desk named {name}.")
            if desk.kind == "replay":
                raise HTTPException(409, REPLAY_REFUSAL)
            yield database
        except (Unavailable, *DATABASE_ERRORS):
            raise UserError("Postgres does not answer") from None

    return DeskClient(name, postgres, connections.temporal)


def _field(form: dict[str, str], name: str, pattern: re.Pattern[str] = _ID) -> str:
    if not pattern.fullmatch(value := form.get(name, "")):
        raise HTTPException(400, f"The form has no valid “{name}”. Nothing was changed. Open the page again.")
    return value
