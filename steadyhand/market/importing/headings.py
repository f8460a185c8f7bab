"""What a column's heading says that it holds."""

import re
import unicodedata
from collections.abc import Sequence

PRICES = ("open", "high", "low", "close")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# English first; then German, French, Spanish, Portuguese, Italian, Russian, Chinese and Japanese.
_WORDS = {
    "open": _set("open opening o first eroffnung eroffnungskurs ouv ouverture apertura abertura откр 开盘 开盘价 始値"),
    "high": _set("high highest h hi max hoch haut maximo maxima massimo макс 高 最高 最高价 高値"),
    "low": _set("low lowest l lo min tief bas minimo minima minimo мин 低 最低 最低价 安値"),
    "close": _set(
        "close closing c last schluss schlusskurs zuletzt dernier cloture cierre ultimo fechamento chiusura цена "
        "收盘 收盘价 終値"
    ),
    "volume": _set("volume vol v volumen volumefrom basevolume tickvol qty quantity объем 交易量 成交量 出来高"),
    "rate": _set("rate rates fundingrate funding 资金费率"),
    "time": _set(
        "time timestamp date datetime opentime closetime unix epoch ts t mts dt day start hour "
        "datum zeit heure fecha hora data дата время 日期 时间 日付"
    ),
    "symbol": _set("symbol ticker pair instrument contract contracts"),
}
_DERIVED = _set(
    "change chg prev previous interest ma sma ema avg average next predicted estimated "
    "annualized annualised annual apr apy"
)
_PERCENT = _set("percent pct")
_LOCAL = _set(
    "local est edt cst cdt mst mdt pst pdt cet cest eet eest bst ist jst kst msk sgt hkt eastern central pacific "
    "york chicago london berlin moscow dubai singapore kong beijing shanghai seoul tokyo sydney"
)
_ZONE = _set("timezone tz zone utcoffset gmtoffset tzoffset")
_OTHER_VOLUME = _set("quote taker maker buy sell to ccy turnover notional weighted")
_CLOSING = _set("close closing closetime end")


def words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:200])
    letters = "".join(char for char in unicodedata.normalize("NFD", spaced) if not unicodedata.combining(char))
    return re.findall(r"[^\W\d_]+", letters.lower())


def is_closing_time(heading: str) -> bool:
    return bool(_CLOSING.intersection(words(heading)))


def is_local_time(heading: str) -> bool:
    # "et" is a zone only at the end: in the middle it is French.
    zone = re.search(r"(?i)[\W_][ecmp]t\W*$|\b(america|asia|australia|europe)/", heading)
    return bool(zone or _LOCAL.intersection(words(heading)))


def zone_column(headings: Sequence[str]) -> int | None:
    return next((column for column, heading in enumerate(headings) if "".join(words(heading)) in _ZONE), None)


def is_in_percent(heading: str) -> bool:
    return "%" in heading or bool(_PERCENT.intersection(words(heading)))


def candidates(headings: Sequence[str], role: str, pair: tuple[str, str] = ("", "")) -> list[tuple[int, int]]:
    """Return the rank and position of the columns that may hold `role`, best first. `pair` is the base and quote."""
    ranked = ((_rank(heading, role, *pair), column) for column, heading in enumerate(headings))
    return sorted((rank, column) for rank, column in ranked if rank is not None)


def _rank(heading: str, role: str, base: str, quote: str) -> int | None:
    said = set(words(heading))
    if role == "close" and said == {"price"}:
        return 9
    if len(said) > 1 or re.search(r"\d", heading):
        said = {word for word in said if len(word) > 1 or not word.isascii()}
    if not said & _WORDS[role] or said & _DERIVED or (said & _PERCENT and role != "rate"):
        return None
    others = said - _WORDS[role]
    if role == "time":
        # In Binance's streams "t" is a bar's open and "T" its close.
        return None if said & _set("high low interval zone frame") else int(is_closing_time(heading) or heading == "T")
    if said & _WORDS["time"] or "interval" in said:
        return None
    if role == "volume":
        if base.lower() in said or "base" in said:
            return 0
        if others & _OTHER_VOLUME or quote.lower() in said:
            return None
        return 9 if said & {"tick", "tickvol"} else 1 + len(others) + (heading == "V")
    if role == "rate":
        # Kraken's plain "funding rate" is an amount of money; its relative one is the fraction.
        if said & _set("fee payment amount price"):
            return None
        return 0 if "relative" in said else 1 if {"funding", "rate"} <= said else 2 + len(others)
    return len(others - {"price"}) + (heading in ("L", "C", "O", "H") and role != "symbol")
