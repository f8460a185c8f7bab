"""The commands that change a desk. A close and a reset are tied to the position or the halt that was shown."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable
from functools import partial

from console.dashboard.desk import DeskView
from console.desk_client import DeskClient
from console.telegram.replies import Choice, Reply, printed
from console.telegram.reports import desk_view, find_symbol, for_chat, valuation
from console.views.command_result import Result, reply_to, reply_to_failure
from console.views.positions import show_positions
from steadyhand.errors import UserError
from steadyhand.store.commands import NO_HALT

_MOST_BUTTONS = 20
_LOOK_SECONDS = 3
_pause_order: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
"""A desk's pauses and resumes wait for each other, so that the last one that was typed wins. A halt never waits."""


async def pause(client: DeskClient) -> Reply:
    async with _pause_order[client.name]:
        return await _worded(client, "pause", client.pause())


async def resume(client: DeskClient) -> Reply:
    async with _pause_order[client.name]:
        return await _worded(client, "resume", client.resume())


async def halt(client: DeskClient) -> Reply:
    return await _worded(client, "halt", client.halt())


async def ask_to_flatten(client: DeskClient) -> Reply:
    """Asks even while Postgres is down or frozen, since Temporal can take the flatten."""

    async def flatten(client: DeskClient) -> Reply:
        return await _worded(client, "flatten", client.flatten())

    async def held_now() -> str:
        try:
            async with desk_view(client) as desk:
                return f"Open now: {', '.join(desk.ledger.positions) or 'none'}."
        except UserError as error:
            return f"The positions cannot be read: {str(error).rstrip('.')}."

    looking = asyncio.create_task(held_now())
    await asyncio.wait([looking], timeout=_LOOK_SECONDS)
    held = "Postgres is too slow to list the positions." if looking.cancel() else looking.result()
    question = "Halt this desk, and close at market every position that it has when you press? Core holdings stay."
    return Reply(f"{question}\n{held}", choices=(Choice(f"Flatten {client.name}", (client.name,), flatten),))


async def ask_to_close(client: DeskClient, symbol: str | None = None) -> Reply:
    async with desk_view(client) as desk:
        held = list(desk.ledger.positions)
    if not held:
        return Reply("There is no open position to close.")
    if not symbol and len(held) > 1:
        choices = [Choice(f"/close {each}", (client.name,), partial(ask_to_close, symbol=each)) for each in held]
        text = f"Which position? You can also name it, as in “/close {client.name} {held[-1]}”."
        return Reply(text, choices=tuple(choices[:_MOST_BUTTONS]))
    chosen = find_symbol(symbol, held, "the open positions") if symbol else held[0]
    position_id, shown = desk.ledger.positions[chosen].entry_id, desk.status.positions[held.index(chosen)]

    async def close(client: DeskClient) -> Reply:
        return await _worded(client, f"close {chosen}", client.close(chosen, position_id=position_id))

    return Reply(
        f"Close this position at market? {valuation(desk)}",
        printed(lambda: show_positions([shown], desk.ledger.capital)),
        choices=(Choice(f"Close {chosen}", (client.name,), close),),
    )


async def ask_to_reset(client: DeskClient) -> Reply:
    present = await client.present_halt()
    async with desk_view(client) as shown:
        obstacles = for_chat("\n".join(shown.status.entries.lines()), client.name)

    async def reset(client: DeskClient) -> Reply:
        async with desk_view(client) as desk:
            if _limits_reached(desk) - _limits_reached(shown):
                return Reply("Nothing was reset: the desk has reached a limit since you looked. /reset shows it.")
        return await _worded(client, "reset", client.reset(halt_id=present.id if present else NO_HALT))

    if present:
        question = f"Lift the halt by the {present.by}, of {present.since:%F %H:%M} UTC?"
    else:
        question = "The desk is not halted. Reset it all the same, which ends a close-only state or a cooldown?"
    risk, held = shown.ledger.risk, ", ".join(shown.ledger.positions)
    then = "It stays paused until you resume it" if risk.paused else "It may then open positions again"
    flatten = f" This also ends the flatten, which has not closed {held} yet." if risk.flattening and held else ""
    return Reply(
        f"{question} {then}, and its drawdown is measured from here.{flatten}",
        obstacles,
        choices=(Choice(f"Reset {client.name}", (client.name,), reset),),
    )


def _limits_reached(desk: DeskView) -> set[object]:
    """Returns what a reset would lift, apart from a halt."""
    risk = desk.ledger.risk
    close_only = (marks.close_only_since for marks in (risk.book, *risk.mandates.values()))
    return set(filter(None, (*close_only, risk.cooldown_until, *risk.blocks)))


async def _worded(client: DeskClient, action: str, request: Awaitable[Result]) -> Reply:
    try:
        return Reply(reply_to(await request, reset_with="/reset"))
    except UserError as error:
        return Reply(reply_to_failure(client.name, action, error))
