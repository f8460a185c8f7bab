"""The routes of the HTML pages and the CSV downloads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar, get_args

from fastapi import APIRouter, HTTPException, Query, Request, Response

from console import csv_export
from console.dashboard import agents, council
from console.dashboard.charts import BARS, Days, Instant
from console.dashboard.connections import Postgres, connections_of
from console.dashboard.curves import BENCHMARK, DESK, curves_of, sparkline
from console.dashboard.decision import symbol_decision, symbol_decisions
from console.dashboard.desk import Desk, DeskView
from console.dashboard.drift import drift_card
from console.dashboard.limits import desk_limits, mandate_limits, model_budget
from console.dashboard.rendering import render
from console.dashboard.trades import last_stop, newest_first, orders_of, statement_of, with_fills
from console.views.conversation import aliases_of, lookups_of
from console.views.model_calls import call_groups
from steadyhand.cycle.log import CycleOutcome
from steadyhand.model.instrument import assets
from steadyhand.model.money import money_for
from steadyhand.model.timeframe import epoch
from steadyhand.portfolio.surplus import surplus_sentences
from steadyhand.portfolio.universe import traded_symbols, universe_status
from steadyhand.store.council import CouncilStore
from steadyhand.store.council_history import chart_png, trades_of_lessons
from steadyhand.store.cycles import CycleStore, find_cycle
from steadyhand.store.database import storable
from steadyhand.store.desks import all_desks, desk_of_ledger
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.llm_calls import PostgresCallLog

T = TypeVar("T")
PER_PAGE = 50
_LATEST_ROWS = 6
_BARS_AROUND_A_TRADE = 24

PageNumber = Annotated[int, Query(alias="page", ge=1, le=10**7)]
FillsPage = Annotated[int, Query(ge=1, le=10**7)]

router = APIRouter()


@dataclass(frozen=True)
class Page(Generic[T]):
    number: int
    fetched: Sequence[T]
    """The page's rows, plus one more if there is a next page."""

    @property
    def rows(self) -> Sequence[T]:
        return self.fetched[:PER_PAGE]

    @property
    def has_next(self) -> bool:
        return len(self.fetched) > PER_PAGE


def page_window(number: int) -> tuple[int, int]:
    return (number - 1) * PER_PAGE, PER_PAGE + 1


@router.get("/")
async def home(request: Request, database: Postgres, number: PageNumber = 1) -> Response:
    stored = await all_desks(database)
    desks = [await DeskView.of(database, each, connections_of(request)) for each in stored if each.kind != "replay"]
    skip, count = page_window(number)
    replays = [each for each in stored if each.kind == "replay"][skip : skip + count]
    return render(
        request,
        "home.html",
        desks=[(desk, await sparkline(desk)) for desk in sorted(desks, key=lambda desk: desk.settings.name)],
        replays=Page(number, [await DeskView.of(database, each) for each in replays]),
    )


@router.get("/desks/{name}")
async def overview(
    request: Request, desk: Desk, days: Days = None, symbol: str = "", until: Instant = None
) -> Response:
    curves, settings = await curves_of(desk), desk.settings
    symbols = settings.symbols or traded_symbols(desk.ledger, settings)
    return render(
        request,
        "overview.html",
        desk=desk,
        own=curves[DESK].performance(),
        benchmark=curves[BENCHMARK].performance(),
        age=desk.valued_at - desk.ledger.opened,
        days=days,
        totals=await desk.history.trade_totals(),
        limits=[*desk_limits(desk), *await model_budget(desk)],
        mandates=list(mandate_limits(desk)),
        symbols=symbols,
        symbol=symbol if symbol in symbols else next(iter((*desk.ledger.positions, *symbols)), None),
        transfers=await PostgresLedger(desk.database, desk.ledger.id).transfers(),
        surpluses=surplus_sentences(desk.status.surplus, settings.name),
        universe=universe_status(desk.ledger, settings),
        drift=await drift_card(desk),
        until=until,
        now=epoch(desk.valued_at),
        opened=epoch(desk.ledger.opened),
        step=BARS * settings.bar_seconds * 3 // 4,
        cycles=await desk.history.cycles(None, 0, _LATEST_ROWS),
        events=await desk.history.events(False, 0, _LATEST_ROWS),
    )


@router.get("/desks/{name}/trades")
async def trades(request: Request, desk: Desk, number: PageNumber = 1) -> Response:
    closed = Page(number, await desk.history.trades(*page_window(number)))
    return render(request, "trades.html", desk=desk, trades=closed, totals=await desk.history.trade_totals())


@router.get("/desks/{name}/trades/{entry_id}")
async def trade(request: Request, desk: Desk, entry_id: str, number: PageNumber = 1, fills: FillsPage = 1) -> Response:
    """Shows a trade or an open position, which keeps this address once it has closed."""
    held = next((each for each in desk.ledger.positions.values() if each.entry_id == entry_id), None)
    closed = None if held else await desk.history.trade(storable(entry_id))
    if not (subject := held or closed):
        raise HTTPException(404, "This desk has no such trade.")
    orders = await orders_of(desk, subject.symbol, entry_id, closed)
    filled, (skip, count) = [intent for intent in orders if intent.filled], page_window(number)
    ends = {"opened": filled[0]} if filled else {}
    if closed and filled and filled[-1].proposal.reason == closed.exit_reason and filled[-1].proposal.reduces:
        ends["closed"] = filled[-1]
    cycles, reasons = CycleStore(desk.database, desk.ledger.id), {}
    for end, intent in ends.items():
        cycle = intent.proposal.cycle
        if intent.proposal.role != "stop" and cycle and (record := await cycles.record(cycle)):
            reasons[end] = (record.log, symbol_decision(record, desk.stored.setup.lineup, subject.symbol))
    statement, (first_fill, _) = await statement_of(desk, subject), page_window(fills)
    margin = _BARS_AROUND_A_TRADE * desk.settings.bar_seconds
    return render(
        request,
        "trade.html",
        desk=desk,
        subject=subject,
        trade=closed,
        position=next((view for view in desk.status.positions if held and view.symbol == held.symbol), None),
        orders=Page(number, await with_fills(desk, orders[::-1][skip : skip + count])),
        reasons=reasons,
        statement=statement,
        entries=Page(fills, newest_first(statement)[first_fill : first_fill + count]),
        quote=assets(subject.symbol)[1],
        in_quote=money_for(desk.ledger.capital / statement.rate, more_decimals=2),
        last_stop=last_stop(orders),
        span={"since": epoch(subject.opened) - margin, "opened": epoch(subject.opened)}
        | ({"until": epoch(closed.closed) + margin, "closed": epoch(closed.closed)} if closed else {}),
    )


@router.get("/desks/{name}/cycles")
async def cycles(request: Request, desk: Desk, outcome: CycleOutcome | None = None, number: PageNumber = 1) -> Response:
    counts = await desk.history.outcomes()
    return render(
        request,
        "cycles.html",
        desk=desk,
        outcome=outcome,
        counts={name: counts[name] for name in get_args(CycleOutcome) if name in counts},
        cycles=Page(number, await desk.history.cycles(outcome, *page_window(number))),
    )


@router.get("/cycles/{wanted}")
async def cycle(request: Request, database: Postgres, wanted: str) -> Response:
    """Shows the cycle that has this id or made the order with it, as `explain` does."""
    found = await find_cycle(database, wanted)
    if not (found and (record := await CycleStore(database, found[0]).record(found[1]))):
        raise HTTPException(404, f"No cycle has the id {wanted}, or made an order with it.")
    desk = await DeskView.of(database, await desk_of_ledger(database, found[0]), connections_of(request))
    recalled = record.outputs.briefing.recall.lessons if record.outputs.briefing else ()
    return render(
        request,
        "cycle.html",
        desk=desk,
        record=record,
        decisions=symbol_decisions(record, desk.stored.setup.lineup),
        orders=await with_fills(desk, record.intents),
        around=await desk.history.cycles_around(record.log.time),
        aliases=aliases_of(record),
        lookups=lookups_of(record.calls),
        calls=call_groups(record),
        charts=await PostgresCallLog(database, desk.ledger.id).charts(record.log.time),
        trades=await trades_of_lessons(database, desk.ledger.id, [lesson.time for lesson in recalled]),
    )


@router.get("/cycles/{cycle}/charts/{digest}.png")
async def analyst_chart(database: Postgres, cycle: str, digest: str) -> Response:
    if not (png := await chart_png(database, cycle, digest)):
        raise HTTPException(404, "No such chart is stored for this cycle.")
    return Response(png, media_type="image/png", headers={"Cache-Control": "private, max-age=86400"})


@router.get("/desks/{name}/agents")
async def agents_page(request: Request, desk: Desk) -> Response:
    logs = await CycleStore(desk.database, desk.ledger.id).logs(agents.RECENT_CYCLES)
    since = logs[-1].time if logs else desk.valued_at
    ranking = await CouncilStore(desk.database, desk.ledger.id).ranking()
    return render(
        request,
        "agents.html",
        desk=desk,
        recent=len(logs),
        performances=await agents.performances(desk, since),
        models=await council.models(desk, ranking, since),
        instructions=council.instructions(desk, ranking),
        healths=list(agents.healths(desk, logs)),
    )


@router.get("/desks/{name}/lessons")
async def lessons(
    request: Request, desk: Desk, order: Literal["recalls"] | None = None, number: PageNumber = 1
) -> Response:
    lines, briefings = await council.lessons(desk)
    if order:
        lines.sort(key=lambda line: -line.recalls)
    skip, count = page_window(number)
    found = Page(number, lines[skip : skip + count])
    trades = await trades_of_lessons(desk.database, desk.ledger.id, [line.lesson.time for line in found.rows])
    return render(
        request,
        "lessons.html",
        desk=desk,
        order=order,
        total=len(lines),
        briefings=briefings,
        lessons=found,
        trades=trades,
    )


@router.get("/desks/{name}/events")
async def events(
    request: Request, desk: Desk, only: Literal["alerts"] | None = None, number: PageNumber = 1
) -> Response:
    found = Page(number, await desk.history.events(bool(only), *page_window(number)))
    return render(request, "events.html", desk=desk, only=only, events=found)


@router.get("/desks/{name}/{what}.csv")
async def download(desk: Desk, what: csv_export.RecordKind) -> Response:
    text = csv_export.as_csv(await csv_export.read_table(desk.database, desk.stored, what))
    disposition = f'attachment; filename="{desk.settings.name}-{what}.csv"'
    return Response(text, media_type="text/csv", headers={"Content-Disposition": disposition})
