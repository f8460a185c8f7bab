"""Draws the dashboard's equity curves as a picture for a phone."""

import asyncio
from collections.abc import Mapping
from io import BytesIO
from threading import Lock

from console.dashboard.curves import BENCHMARK, DESK, curves_of
from console.desk_client import DeskClient
from console.telegram.replies import Reply
from console.telegram.reports import desk_view, valuation
from steadyhand.model.money import signed_percent
from steadyhand.research.charts import BLUE, GREY
from steadyhand.research.curve import Curve

_DRAWING = Lock()
"""Matplotlib is not safe for two threads at once."""


async def equity(client: DeskClient) -> Reply:
    async with desk_view(client) as desk:
        curves = await curves_of(desk)
    now = desk.status
    caption = (
        f"Equity {desk.money(now.equity)} {now.currency}, return {signed_percent(desk.return_pct)} since "
        f"{desk.ledger.opened:%F}.\n{valuation(desk)}"
    )
    title = f"{now.desk} ({now.mode}): equity in {now.currency}"
    if desk.ledger.units:
        title += ", without transfers"
    return Reply(caption, picture=await asyncio.to_thread(draw, curves, title))


def draw(curves: Mapping[str, Curve], title: str) -> bytes:
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.figure import Figure

    with _DRAWING:
        figure = Figure(figsize=(6, 4.5), dpi=200, layout="constrained")
        above, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        for name, colour in ((BENCHMARK, GREY), (DESK, BLUE)):
            above.plot(curves[name].time.astype("datetime64[s]"), curves[name].value, color=colour, label=name)
        own = curves[DESK]
        below.fill_between(own.time.astype("datetime64[s]"), -own.drawdown_pct(), color=BLUE, alpha=0.4)
        above.set_title(title, loc="left", parse_math=False)
        above.ticklabel_format(axis="y", style="plain", useOffset=False)
        above.legend(frameon=False, reverse=True)
        below.set_ylabel("Drawdown, %")
        below.set_ylim(top=0)
        below.xaxis.set_major_formatter(ConciseDateFormatter(below.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
        for axes in (above, below):
            axes.grid(alpha=0.25)
        image = BytesIO()
        figure.savefig(image, format="png")
    return image.getvalue()
