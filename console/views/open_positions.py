"""Describes the positions and orders that stay open when a worker or the services stop."""

from contextlib import suppress

from steadyhand.errors import UserError
from steadyhand.execution.stop_loss import is_protected
from steadyhand.model.money import plain
from steadyhand.store.database import DATABASE_ERRORS, Database, open_database
from steadyhand.store.desks import StoredDesk, all_desks
from steadyhand.store.ledger import PostgresLedger


async def describe_open_positions(database: Database, desk: StoredDesk) -> str:
    if desk.retired:
        return f"{desk.settings.name} is retired."
    ledger, name = await PostgresLedger(database, desk.ledger_id).read(), desk.settings.name
    held = [
        f"{plain(p.quantity)} {p.symbol} ({f'stop {plain(p.stop)}' if is_protected(ledger, p) else 'WITH NO STOP'})"
        for p in ledger.positions.values()
    ]
    stops = "Placed stops rest at the exchange" if desk.kind == "live" else "Paper stops are settled when it runs again"
    sentences = [
        f"{name} still holds {', '.join(held)}. {stops}, but without a worker nothing takes targets, "
        "trails stops, follows exit signals or checks the loss limits."
        if held
        else f"{name} has no open position."
    ]
    if orders := [str(intent.proposal) for intent in ledger.intents.values() if intent.proposal.role != "stop"]:
        sentences.append(f"Unfinished, and with no stop for what fills until a worker is back: {'; '.join(orders)}.")
    if core := [f"{plain(n)} {asset}" for asset, n in ledger.core.items() if n and asset != ledger.currency]:
        sentences.append(f"Its core holdings, {', '.join(core)}, have no stops and are not rebalanced meanwhile.")
    return " ".join(sentences)


async def describe_all_desks(database_url: str) -> list[str]:
    """Describes each desk that can trade, or none if Postgres is down, which must not keep `down` from working."""
    with suppress(UserError, ValueError, *DATABASE_ERRORS):
        async with open_database(database_url) as database:
            return [
                await describe_open_positions(database, desk)
                for desk in await all_desks(database)
                if desk.kind != "replay" and not desk.retired
            ]
    return []
