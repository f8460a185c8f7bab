"""What the look-ahead check finds by restarting a strategy, and what it lets pass."""

import asyncio
import sys
from textwrap import dedent, indent

import pytest

from steadyhand.config import build_settings
from steadyhand.research.lookahead import lookahead
from tests.support.backtests import FIRST, day, synthetic_market

pytestmark = pytest.mark.slow

FILE = """\
import functools, itertools, logging, os, random
import numpy as np
from steadyhand import Strategy, Target
{top}

class Swing(Strategy):
    name, lookback = "mine", 10

    def analyze(self, history):
        return {{"up": history.candles.frame().close.diff(3)}}

    def swing(self, view, allowed=True):
        return self.signal(view, int(bool(allowed and view.reading["up"] > 0)), "the swing")

class Mine(Swing):
{body}
"""
PLAIN = "def propose(self, view):\n    return self.swing(view)\n"
STASH = """
def analyze(self, history):
    CLOSES[history.symbol] = history.candles.frame().close
    return super().analyze(history)
"""


def check(folder, top, body, **keys):
    (folder / "mine.py").write_text(FILE.format(top=dedent(top), body=indent(dedent(body), "    ")))
    desk = {"symbols": ["BTC/USDT", "ETH/USDT"], "context": [], "sizing": {"stop_pct": 5}}
    settings = build_settings(desk | {"strategies": ["mine:Mine"], "strategy_folder": str(folder)} | keys)
    return asyncio.run(lookahead(settings, synthetic_market(settings, 15), FIRST, day(15), 3))[-1]


def allowed_if(condition, arguments=""):
    return f"def propose(self, view{arguments}):\n    return self.swing(view, {condition})\n"


STATE = {
    "the global BARS of mine.py": (
        "BARS = 0",
        "def propose(self, view):\n    global BARS\n    BARS += 1\n    return self.swing(view, BARS % 7 > 2)",
    ),
    "the global TICKS of mine.py": ("TICKS = itertools.count()", allowed_if("next(TICKS) % 7 > 2")),
    "the global CHANCE of mine.py": ("CHANCE = np.random.default_rng(1)", allowed_if("CHANCE.random() > 0.5")),
    "the variable count in the closure of tick": (
        """
        def counter():
            count = 0
            def tick():
                nonlocal count
                return (count := count + 1)
            return tick
        tick = counter()
        """,
        allowed_if("tick() % 7 > 2"),
    ),
    "the default argument first of propose": (
        "",
        allowed_if("first.setdefault(view.symbol, view.close) != view.close", ", first={}"),
    ),
    "the cache of first_close": (
        "@functools.cache\ndef first_close(symbol):\n    return []",
        allowed_if("first_close(view.symbol).append(1) or len(first_close(view.symbol)) > 1"),
    ),
    "the global SEEN of helper.py": ("import helper", allowed_if("helper.seen(view) > 1")),
    "the global SEEN of rules/__init__.py": (
        "",
        "def propose(self, view):\n    import rules\n    return self.swing(view, rules.seen(view) > 1)",
    ),
    "Shared.bars": (
        "class Shared:\n    bars = 0",
        "def propose(self, view):\n    Shared.bars += 1\n    return self.swing(view, Shared.bars > 9)",
    ),
    "the global BEST of mine.py": (
        "BEST = {}",
        """
        def propose(self, view):
            if not view.position:
                return self.signal(view, 1, "always in")
            key = view.position.entry_id
            BEST[key] = max(BEST.get(key, 0), view.close)
            return self.adjust(view, "trailing", stop=0.97 * BEST[key])
        """,
    ),
    "the global CHOSEN of mine.py": (
        "CHOSEN = []",
        """
        def targets(self, views):
            if not CHOSEN or views["BTC/USDT"].time.day % 3 == 0:
                CHOSEN[:] = [max(views, key=lambda s: views[s].reading["up"] / views[s].close)]
            return {CHOSEN[0]: Target(0.1)}
        """,
    ),
    "the global MEANS of mine.py": (
        "MEANS = {}",
        PLAIN
        + "def analyze(self, history):\n    close = history.candles.close\n"
        + "    return {'up': close - MEANS.setdefault(history.symbol, close[-5:].mean())}",
    ),
    "the global COLUMNS of mine.py": (
        "COLUMNS = {}",
        PLAIN + "def analyze(self, history):\n    return COLUMNS.setdefault(history.symbol, super().analyze(history))",
    ),
    "the global UPS of mine.py": (
        "UPS = []",
        PLAIN + "warmup = 5\ndef remember(self, previous, row):\n    UPS.append(1)\n    return row | {'n': len(UPS)}",
    ),
    "the global LAST of mine.py": ("LAST = {}", "def propose(self, view):\n    LAST[view.symbol] = view.close"),
}


@pytest.mark.parametrize("place", STATE)
def test_state_is_found_and_its_place_is_named(tmp_path, place):
    (tmp_path / "rules").mkdir()
    for file in ("helper.py", "rules/__init__.py"):
        (tmp_path / file).write_text("SEEN = []\ndef seen(view):\n    SEEN.append(view.time)\n    return len(SEEN)")
    (finding,) = check(tmp_path, *STATE[place]).findings
    assert finding.kind == "state" and f"it changes {place}" in finding.message and "remember" in finding.remedy
    assert not {"helper", "rules"} & sys.modules.keys()


def test_state_outside_its_code_is_found_by_asking_again(tmp_path, monkeypatch):
    monkeypatch.setenv("HAS_BOUGHT", "")
    body = """
        def propose(self, view):
            if not os.environ["HAS_BOUGHT"]:
                os.environ["HAS_BOUGHT"] = "yes"
                return self.signal(view, 1, "only once")
    """
    (finding,) = check(tmp_path, "", body).findings
    assert finding.kind == "state" and "outside its own code" in finding.message


@pytest.mark.parametrize(
    "body",
    [
        "def propose(self, view):\n    return self.signal(view, 1, 'by chance', exposure=random.random())",
        PLAIN + "def analyze(self, history):\n    return {'up': history.candles.close * random.random()}",
    ],
)
def test_chance_is_told_from_state(tmp_path, body):
    (finding,) = check(tmp_path, "", body).findings
    assert finding.kind == "random" and "random numbers" in finding.message


@pytest.mark.parametrize(
    "decides",
    [
        allowed_if("(CLOSES[view.symbol][view.time :].head(1) > view.close).any()"),
        allowed_if("view.close < CLOSES[view.symbol].mean()"),
        allowed_if("CLOSES[view.symbol].get(view.time, 0) > view.close"),
        """
def propose(self, view):
    if view.position and view.position.bars_held > 2 and (CLOSES[view.symbol][view.time :].head(1) < view.close).any():
        return self.adjust(view, "before the fall", exposure=0)
    return None if view.position else self.swing(view)
""",
        "def targets(self, views):\n    return {s: Target(0.1) for s in views if CLOSES[s].iloc[-1] != views[s].close}",
    ],
)
def test_history_that_analyze_stored_is_a_peek(tmp_path, decides):
    *_, finding = check(tmp_path, "CLOSES = {}", STASH + decides).findings
    assert finding.kind == "peeks" and "analyze stored (the global CLOSES of mine.py)" in finding.message


@pytest.mark.parametrize(
    ("column", "peeks"),
    [
        ("other.candles.frame().close.diff(3)", False),
        ("history.align(other.higher['1d'].close_time, other.higher['1d'].close)", False),
        ("other.candles.frame().close.diff(-1).fillna(0)", True),
        ("history.align(other.higher['1d'].time, other.higher['1d'].close)", True),
    ],
)
def test_a_peek_through_a_reference_names_it(tmp_path, column, peeks):
    body = "references, higher = ('ETH/USDT',), {'1d': 3}\ndef analyze(self, history):\n"
    body += f"    other = history.references['ETH/USDT']\n    return {{'up': {column}}}\n{PLAIN}"
    found = [(f.kind, "history.references['ETH/USDT']" in f.message) for f in check(tmp_path, "", body).findings]
    assert found == [("peeks", True)] * peeks


def test_an_error_that_needs_an_open_position_is_found(tmp_path):
    body = "def propose(self, view):\n    return view.position.best_price * 0.9 if view.position else self.swing(view)"
    (finding,) = check(tmp_path, "", body).findings
    assert finding.kind == "error" and "TypeError" in finding.message and "mine.py, line 17" in finding.message


HARMLESS = {
    "constants and a logger": (
        "log, STEPS, TABLE = logging.getLogger('mine'), {1: [0.1]}, np.arange(3)",
        allowed_if("log.debug('asked') or TABLE[1] in STEPS"),
    ),
    "a function's cache": ("@functools.lru_cache\ndef half(x):\n    return x / 2", allowed_if("half(view.close)")),
    "a dict as a cache": ("HALVES = {}", allowed_if("HALVES.setdefault(view.close, view.close / 2)")),
    "a cache on self": (
        "",
        "@functools.cached_property\ndef table(self):\n    return [1]\n" + allowed_if("self.table"),
    ),
    "a cache of analyses": (
        "COLUMNS = {}",
        PLAIN
        + "def analyze(self, history):\n"
        + "    return COLUMNS.setdefault(history.candles.close.tobytes(), super().analyze(history))",
    ),
    "a lazy constant": (
        "TABLE = None",
        "def propose(self, view):\n    global TABLE\n    TABLE = TABLE or [1, 2]\n    return self.swing(view, TABLE)",
    ),
    "the position's own fields": (
        "",
        """
        def propose(self, view):
            if (held := view.position) and held.bars_held > 1 and held.fills == 1:
                return self.adjust(view, "trailing", stop=0.98 * float(held.best_price), tag="trail")
            return None if held else self.swing(view)
        """,
    ),
    "targets": (
        "",
        "def targets(self, views):\n    return {s: Target(0.1) for s in views if views[s].reading['up'] > 0}",
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_changes_no_answer_passes(tmp_path, name):
    result = check(tmp_path, *HARMLESS[name])
    assert (result.findings, result.notes) == ([], []) and result.bars and result.decisions


@pytest.mark.parametrize(
    ("top", "body", "note"),
    [
        ("ASKED = []", allowed_if("not ASKED.append(view.time)"), "the global ASKED of mine.py"),
        ("", allowed_if("False"), "held no position"),
        ("os.mkdir(os.path.dirname(__file__) + '/once')", PLAIN, "cannot be loaded twice"),
    ],
)
def test_a_doubt_is_a_note(tmp_path, top, body, note):
    result = check(tmp_path, top, body)
    assert not result.findings and note in "".join(result.notes)
