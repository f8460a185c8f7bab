"""Renders the templates. Jinja escapes everything that it prints."""

import secrets
from datetime import datetime
from decimal import Decimal
from functools import partial

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from console.dashboard.connections import connections_of
from console.views.model_calls import cost_of
from steadyhand.model.money import plain
from steadyhand.research import tables

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def render(request: Request, template: str, code: int = 200, **values: object) -> HTMLResponse:
    shared = {"request": request, "connections": connections_of(request), "link": partial(_link, request)}
    return HTMLResponse(_templates.get_template(template).render(shared | values), code)


def problem(request: Request, code: int, title: str, why: str) -> HTMLResponse:
    return render(request, "problem.html", code, title=title, why=why)


def duration(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{max(0, seconds) / size:,.0f} {unit}"


def _link(request: Request, **changes: object) -> str:
    """Returns this page's URL with changed query parameters. A value of None removes one."""
    url = request.url.remove_query_params([*changes, "reply"])
    url = url.include_query_params(**{name: value for name, value in changes.items() if value is not None})
    return f"{url.path}?{url.query}" if url.query else url.path


def _when(moment: datetime) -> str:
    return f"{moment:%F %H:%M}"


def _sign(amount: float | Decimal | None) -> str:
    return "" if not amount else "up" if amount > 0 else "down"


def _price(price: Decimal | None) -> str:
    return "–" if price is None else f"{Decimal(tables.price(price)):,f}"


_templates = Environment(
    loader=PackageLoader("console.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["new_request_id"] = partial(secrets.token_hex, 16)
_templates.filters |= {
    "dollars": lambda amount: f"${amount:,.{2 if amount >= 1 else 4}f}",
    "or_dash": lambda value, *form: "–" if value is None else tables.number(value, *form),
    "cost": cost_of,
    "gain": tables.gain,
    "number": tables.number,
    "percent": tables.percent,
    "plain": plain,
    "price": _price,
    "sign": _sign,
    "duration": duration,
    "when": _when,
    "words": lambda name: name.replace("_", " "),
}
