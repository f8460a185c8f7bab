"""What the commands in `control` do."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import NoReturn

import typer
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError
from temporalio.service import RPCError

from console.options import settings_of
from console.session import named_desk, postgres, run_async, stored_desk, temporal
from console.terminal import note, print_json
from console.views.status import show_status
from steadyhand.clock import wall_time
from steadyhand.errors import UserError
from steadyhand.isolation.loading import load_roster
from steadyhand.model.money import plain
from steadyhand.risk.controls import Switch
from steadyhand.store.ledger import PostgresLedger
from workers.launch import DeskHandle, handle_of
from workers.remote import current_status, live_status
from workers.switching import send_switch
from workflows.desk import DeskWorkflow, OrderRequest, ResetRequest
from workflows.labels import reason

_ORDER_VALID_FOR = timedelta(seconds=60)
_FLATTEN_SECONDS = 60
_SWITCHED = {
    "pause": "Paused: no new entries.",
    "resume": "Resumed.",
    "halt": "Halted: no new entries until `steadyhand reset`. The stops stay.",
    "flatten": "Halted, and closing every position.",
}


def status(config: Path | None, name: str | None, as_json: bool) -> None:
    async def command() -> None:
        async with stored_desk(config, name) as (database, desk):
            client = None
            try:
                client = await temporal()
            except UserError as error:
                note(str(error))
            answer = await current_status(client, database, desk)
        show_status(answer, as_json)
        if answer.stale:
            raise typer.Exit(1)

    run_async(command())


def switch(which: Switch, config: Path | None, name: str | None, as_json: bool) -> None:
    async def command() -> None:
        desk_name = named_desk(config, name)
        sent = await send_switch(temporal, postgres, desk_name, which)
        if not (sent.stored or sent.signalled):
            raise UserError(f"the {which} was not delivered: {sent.problems}")
        if not sent.stored:
            note(sent.problems)
            message = f"Temporal has the {which}, which the desk stores and carries out once Postgres answers."
            if which == "flatten":
                message += " Until then no position is closed."
            _say(message, as_json, paused=None, halted=None, signalled=True, stored=False)
            if which == "flatten":
                raise typer.Exit(1)
            return
        async with stored_desk(None, desk_name) as (database, desk):
            store = PostgresLedger(database, desk.ledger_id)
            if not sent.signalled:
                note("Temporal has no running desk to tell. This is stored, and holds when the desk runs again.")
            elif which == "flatten" and await live_status(handle_of(await temporal(), desk_name)):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_FLATTEN_SECONDS):
                        while (await store.read()).positions:
                            await asyncio.sleep(0.2)
            ledger = await store.read()
        risk, message = ledger.risk, _SWITCHED[which]
        if which == "resume" and risk.halt:
            message += " The desk is still halted; `steadyhand reset` lifts that."
        if which == "flatten":
            left = ", ".join(ledger.positions)
            message = f"{message} Still open, until a worker closes them: {left}." if left else "Halted, and flat."
        _say(message, as_json, paused=risk.paused, halted=bool(risk.halt), signalled=sent.signalled, stored=True)
        if which == "flatten" and ledger.positions:
            raise typer.Exit(1)

    run_async(command())


def reset(agent: str | None, config: Path | None, name: str | None, as_json: bool) -> None:
    async def command() -> None:
        async with stored_desk(config, name) as (_, desk), _answering(desk.settings.name, as_json, 2) as handle:
            await handle.execute_update(DeskWorkflow.reset, ResetRequest(agent=agent))
        _say(f"{agent} starts afresh." if agent else "Reset: drawdown is measured from here.", as_json)

    run_async(command())


def reconfigure(config: Path | None, preset: str | None, as_json: bool) -> None:
    settings = run_async(load_roster(settings_of(config, preset))).settings

    async def command() -> None:
        async with stored_desk(None, settings.name), _answering(settings.name, as_json, 2) as handle:
            changes = await handle.execute_update(DeskWorkflow.reconfigure, settings)
        _say("\n".join(["Applied:", *changes]) if changes else "No key has changed.", as_json, changes=changes)

    run_async(command())


def order(fields: Mapping[str, object], config: Path | None, name: str | None, as_json: bool) -> None:
    async def command() -> None:
        async with stored_desk(config, name) as (database, desk):
            if fields["symbol"] not in desk.settings.symbols:
                raise UserError(
                    f"{fields['symbol']} is not one of this desk's symbols: {', '.join(desk.settings.symbols)}"
                )
            async with _answering(desk.settings.name, as_json, 1) as handle:
                request = OrderRequest.model_validate({**fields, "valid_until": wall_time() + _ORDER_VALID_FOR})
                saga = await handle.execute_update(DeskWorkflow.order, request)
            note(f"Waiting for {saga}. Ctrl-C leaves it running.")
            failure = await _ending(saga)
            client_id = saga.removeprefix("order-")
            ledger = await PostgresLedger(database, desk.ledger_id).read(client_id)
        intent, held = ledger.intents.get(client_id), request.symbol in ledger.positions
        if intent is None:
            _refused(failure or "the order was not recorded", as_json, 1)
        detail = failure or intent.note
        message = f"{intent.proposal}: {intent.state}, {plain(intent.filled)} filled{f': {detail}' if detail else ''}"
        done = not held if request.action == "close" else bool(intent.filled) and not failure
        _say(message, as_json, saga=saga, state=intent.state, filled=intent.filled, refused=not done)
        if not done:
            raise typer.Exit(1)

    run_async(command())


async def _ending(saga: str) -> str | None:
    """Why the saga failed, if it did. A restart of Temporal is waited out."""
    handle = (await temporal()).get_workflow_handle(saga)
    for attempts_left in reversed(range(30)):
        try:
            await handle.result()
            break
        except WorkflowFailureError as error:
            return reason(error.cause)
        except RPCError:
            if not attempts_left:
                raise
            await asyncio.sleep(1)
    return None


@asynccontextmanager
async def _answering(name: str, as_json: bool, exit_if_refused: int) -> AsyncIterator[DeskHandle]:
    handle = handle_of(await temporal(), name)
    if await live_status(handle, patience=timedelta(seconds=20)) is None:
        raise UserError(f"no worker answers for the desk {name!r}; start one with `steadyhand run`")
    try:
        yield handle
    except WorkflowUpdateFailedError as error:
        _refused(reason(error.cause), as_json, exit_if_refused)


def _refused(why: str, as_json: bool, code: int) -> NoReturn:
    if code == 2:
        raise UserError(why)
    _say(f"Refused: {why}", as_json, refused=True)
    raise typer.Exit(code)


def _say(message: str, as_json: bool, **facts: object) -> None:
    if as_json:
        print_json({"message": message, **facts})
    else:
        print(message)
