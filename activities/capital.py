"""Adds to a desk's capital or removes from it. It runs on the account's queue, since it needs the account's balance."""

from dataclasses import dataclass
from functools import partial

from temporalio import activity

from activities.commands import update_command
from activities.desks import Desks
from activities.heartbeat import heartbeating
from activities.messages import TransferCall
from activities.refusal import refusal
from steadyhand.clock import WallClock, wall_time
from steadyhand.errors import Refused, Unavailable, WrongAccount
from steadyhand.execution.desk import Desk
from steadyhand.execution.identity import require_own_account
from steadyhand.execution.observation import observe
from steadyhand.execution.transfer_request import TransferRequest, TransferResult
from steadyhand.execution.unclaimed import AccountReading
from steadyhand.model.journal import Transfer
from steadyhand.model.money import money_for, plain
from steadyhand.portfolio.book import Book
from steadyhand.portfolio.capital import apply_transfer, check_transfer, describe, removable
from steadyhand.portfolio.ledger import Ledger, credit
from steadyhand.settings.desk import Settings
from steadyhand.store.account_claims import desks_in_account, lock_claims
from steadyhand.store.ledger import PostgresLedger, stored_transfer
from steadyhand.store.paper import PostgresPaper


@dataclass(frozen=True)
class Capital:
    desks: Desks

    @activity.defn
    async def transfer(self, call: TransferCall) -> TransferResult:
        if not await update_command(self.desks.database, "capital", call.update_id):
            raise refusal("this transfer was sent before the desk's workflow was reset, and is not carried out again")
        with heartbeating():
            opened = await self.desks.open(call.desk)
            try:
                return await make_transfer(opened.at(WallClock()), opened.ledger, call.request)
            except (Refused, Unavailable, WrongAccount) as error:
                raise refusal(error) from None


async def make_transfer(desk: Desk, store: PostgresLedger, request: TransferRequest) -> TransferResult:
    """Makes the transfer at current prices, unless its id is in the journal already."""
    settings, database, amount = desk.settings, store.database, request.signed_amount
    asset, reading = request.asset or settings.currency, None
    if earlier := await stored_transfer(database, store.ledger_id, request.id):
        return _repeated(earlier, request, await store.read(), settings)
    await _book_and_value(desk, asset)
    if settings.mode == "live" and amount > 0:
        # Reading the account takes seconds, which a transfer that is refused anyway need not wait for.
        check_transfer(ledger := await store.read(), settings, asset, amount)
        reading = await AccountReading.take(desk.venue, ledger, asset, partial(desks_in_account, database, ledger.id))
        await _book_and_value(desk, asset)
    async with store.transaction() as (ledger, connection):
        if earlier := await stored_transfer(connection, ledger.id, request.id):
            return _repeated(earlier, request, ledger, settings)
        if request.valid_until and wall_time() > request.valid_until:
            raise Refused("the request waited too long for a worker")
        if reading:
            await lock_claims(connection)
            reading.require(amount, await desks_in_account(connection, ledger.id))
        transfer = apply_transfer(ledger, settings, request.id, asset, amount, wall_time())
        if settings.mode == "paper":
            # In the ledger's transaction, so that a crash leaves both changed or neither.
            async with PostgresPaper(database, ledger.id).edit_within(connection) as account:
                credit(account.balances, asset, amount)
        return _result(transfer, ledger, settings, repeated=False)


async def _book_and_value(desk: Desk, asset: str) -> None:
    """At old prices, a loss that the desk has yet to see would be shared with the new money, and so look smaller."""
    await require_own_account(desk)
    problems, ledger = await observe(desk), await desk.store.read()
    held = {asset, *(coin for coin, amount in ledger.holdings().items() if amount > 0)} - {ledger.currency}
    for problem in problems:
        instrument = ledger.instruments.get(problem.subject)
        if not instrument or problem.subject in ledger.positions or held & {instrument.base, instrument.quote}:
            raise Unavailable(f"the desk cannot be valued now ({problem})")


def _repeated(earlier: Transfer, request: TransferRequest, ledger: Ledger, settings: Settings) -> TransferResult:
    if (earlier.asset, earlier.amount) != (request.asset or settings.currency, request.signed_amount):
        raise Refused(f"the id {request.id} belongs to a transfer that {describe(earlier, ledger)}")
    return _result(earlier, ledger, settings, repeated=True)


def _result(transfer: Transfer, ledger: Ledger, settings: Settings, *, repeated: bool) -> TransferResult:
    currency, asset, done = ledger.currency, transfer.asset, describe(transfer, ledger)
    money = money_for(ledger.capital)
    if repeated:
        lines = [f"Already done at {transfer.time:%F %T} UTC on the desk {settings.name!r}: {done}."]
    else:
        lines = [f"On the desk {settings.name!r}: {done}.", *_consequences(transfer, ledger, settings)]
    free = removable(ledger, settings, asset)
    lines.append(
        f"Its equity is {money(ledger.equity())} {currency}, with {money(ledger.put_in())} put in, "
        f"and {plain(free)} {asset} is free."
    )
    return TransferResult(
        id=transfer.id,
        time=transfer.time,
        asset=asset,
        amount=transfer.amount,
        value=transfer.value,
        currency=currency,
        equity=ledger.equity(),
        put_in=ledger.put_in(),
        free=free,
        repeated=repeated,
        message="\n".join(lines),
    )


def _consequences(transfer: Transfer, ledger: Ledger, settings: Settings) -> list[str]:
    lines, is_coin = [], transfer.asset != ledger.currency
    if transfer.amount > 0 and is_coin and settings.rebalancing.capital_pct:
        lines.append("The coins join the core holdings, and the rebalancer may trade them.")
    elif transfer.amount > 0 and is_coin:
        lines.append("The coins count towards equity and the loss limits. They are no position, and have no stop.")
    elif transfer.amount < 0 and settings.mode == "live":
        lines.append("It is still at the exchange, for you to withdraw.")
    if transfer.amount > 0 and settings.sizing.stake:
        lines.append("The config has a fixed sizing.stake, so orders keep their size.")
    if transfer.amount < 0 and (book := Book(ledger, settings)).holdings:
        values, limits = [book.value(symbol, held.quantity) for symbol, held in book.holdings.items()], settings.risk
        largest, whole = max(map(abs, values)), sum(map(abs, values))
        if largest * 100 > book.equity * limits.max_position_pct or whole * 100 > book.equity * limits.max_exposure_pct:
            lines.append(
                f"The open positions, worth {money_for(ledger.capital)(whole)} {ledger.currency}, are more than the "
                "limits would now let it open. They stay open, and a smaller move reaches the loss limits."
            )
    return lines
